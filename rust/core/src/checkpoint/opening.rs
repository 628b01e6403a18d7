//! From a path to the shards of a checkpoint.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::discovery::{self, Candidate, Files};
use super::files::Files as Opened;
use super::index::Index;
use super::naming::Numbering;
use super::observed::Observed;
use super::shards::Shards;
use super::side_files::SideFiles;
use crate::catalog::Split;
use crate::error::{Error, ErrorKind, Result};
use crate::shard::{LazyShard, Origin, Shared, check_present, distributed, paths};
use crate::sink::{replacement, staging};
use crate::store::Kind;
use crate::{formats, limits};

/// How long to wait for the second rename of a replacement on Windows.
const GAP_PAUSE: Duration = Duration::from_millis(10);

/// `path` is a folder, an index or a weights file.
pub(super) fn open(path: PathBuf, shared: Arc<Shared>) -> Result<Opened> {
    let open_at = |path: &PathBuf| {
        open_undisturbed(path.clone(), Arc::clone(&shared), |attempt| attempt.open(path.clone()))
    };
    open_at(&path).or_else(|error| match formats::gguf::writer::interim_index(&path) {
        // The parts of a GGUF checkpoint are absent while a writer replaces them, and are back once its index is gone.
        Some(index) if error.kind() == ErrorKind::MissingFile && shared.store.is_local() => {
            open_at(&index).or_else(|_| open_at(&path))
        }
        _ => Err(error),
    })
}

/// Opens `files`, whatever else lies beside them now. `path` is the folder that they were chosen in, or else the first.
pub(super) fn open_chosen(path: PathBuf, files: &[PathBuf], shared: Arc<Shared>) -> Result<Opened> {
    open_undisturbed(path, shared, |attempt| {
        let candidate = discovery::of_files(files, &mut attempt.observed);
        attempt.open_candidate(candidate)
    })
}

/// Starts afresh if a writer gets in between the `steps`. `path` is what the caller named.
fn open_undisturbed(
    path: PathBuf,
    shared: Arc<Shared>,
    steps: impl Fn(&mut Attempt) -> Result<Shards>,
) -> Result<Opened> {
    let mut failure = None;
    for _ in 0..limits::OPEN_ATTEMPTS {
        let mut attempt = Attempt { shared: &shared, observed: Observed::new(&shared) };
        let outcome = steps(&mut attempt).map(|shards| opened_at(&path, shards));
        if shared.store.is_local() {
            replacement::check_settled(outcome.as_ref().map_or(&path, |opened| &opened.shards.path))?;
        }
        // A name that comes or goes can cause a false error, but cannot mix two checkpoints.
        let observed = attempt.observed;
        let was_disturbed = observed.files_changed() || outcome.is_err() && observed.listing_changed();
        let met_gap = cfg!(windows)
            && shared.store.is_local()
            && outcome.as_ref().is_err_and(|error| met_gap(&path, error));
        if met_gap {
            thread::sleep(GAP_PAUSE);
        } else if !was_disturbed {
            return outcome;
        }
        failure = outcome.err();
    }
    let message = format!("its files changed during each of {} attempts to open it", limits::OPEN_ATTEMPTS);
    Err(failure.unwrap_or_else(|| Error::new(ErrorKind::Io, message).in_file(&path)))
}

fn opened_at(path: &Path, shards: Shards) -> Opened {
    let mut opened = Opened::new(shards);
    opened.is_whole_folder = opened.shards.path != path;
    let Shards { path: weights, shared, .. } = &opened.shards;
    // A config may name weights in a subfolder, and is still theirs.
    if weights.parent().is_some_and(|folder| folder != path && folder.starts_with(path)) {
        opened.side_files = SideFiles::beside(&path.join("config.json"), &*shared.store);
    }
    opened
}

/// Windows replaces a file that is in use with two renames. This tells whether `error` may come from between them.
fn met_gap(path: &Path, error: &Error) -> bool {
    let has_reappeared =
        || error.kind() == ErrorKind::MissingFile && error.paths().iter().any(|path| path.is_file());
    staging::is_between_renames(path) || has_reappeared()
}

/// The files that [`open`] would use, starting with the one that opens them. It reads a header only where that may name
/// other files.
pub(super) fn files_of(path: PathBuf, shared: Arc<Shared>) -> Result<Vec<PathBuf>> {
    let store = &*shared.store;
    let mut observed = Observed::new(&shared);
    let candidate = match store.kind(&path) {
        Some(Kind::Folder) => discovery::choose(&path, &mut observed)?,
        Some(Kind::File) => discovery::containing(path, &mut observed)?,
        None => return Err(Origin::open(path, store)?.source().err().expect("nothing is there")),
    };
    let mut files = match candidate.files {
        Files::Index(index) => index?.members(&candidate.path, store),
        Files::Numbered(members) => members?,
        Files::Ranks(members) => members,
        Files::Single if formats::may_name_other_files(&candidate.path) => {
            let opened = open(candidate.path.clone(), Arc::clone(&shared))?;
            opened.origins().map(|origin| origin.path.clone()).collect()
        }
        Files::Single => Vec::new(),
    };
    let missing: Vec<_> = files.iter().filter(|file| store.kind(file).is_none()).cloned().collect();
    if !missing.is_empty() {
        return Err(paths::missing(&candidate.path, missing, store));
    }
    files.retain(|file| *file != candidate.path);
    files.insert(0, candidate.path);
    Ok(files)
}

struct Attempt<'a> {
    shared: &'a Arc<Shared>,
    observed: Observed<'a>,
}

impl Attempt<'_> {
    fn open(&mut self, path: PathBuf) -> Result<Shards> {
        if self.shared.store.kind(&path) != Some(Kind::Folder) {
            return self.open_file(path);
        }
        let candidate = discovery::choose(&path, &mut self.observed)?;
        self.open_candidate(candidate)
    }

    fn open_candidate(&mut self, candidate: Candidate) -> Result<Shards> {
        match candidate.files {
            Files::Index(index) => self.open_index(candidate.path, index?),
            Files::Numbered(members) => self.open_set(candidate.path, members?),
            Files::Ranks(members) => self.open_ranks(candidate.path, members),
            Files::Single => self.open_file(candidate.path),
        }
    }

    /// Content decides what the file is.
    fn open_file(&mut self, path: PathBuf) -> Result<Shards> {
        let store = &*self.shared.store;
        let origin = self.observed.open(path.clone())?;
        let head = origin.head()?;
        if Index::recognises(&head) && origin.recognise(&head).is_none() {
            let index = Index::read(&origin, self.shared.settings.threads)?;
            if !store.has_folders() {
                return Err(Error::unsupported("an index opens only from its folder").in_file(&path));
            }
            return self.open_index(path, index);
        }
        let shard = LazyShard::new(origin);
        match shard.open(self.shared, &|_| false)?.catalog.split {
            Some(split) if split.count > 1 && store.has_folders() => {
                let members = members_of_split(&path, split).map_err(|error| error.in_file(&path))?;
                self.open_set(path, members)
            }
            _ => Shards::new(path, vec![shard], None, Arc::clone(self.shared)),
        }
    }

    /// The index vouches for its shards, so they need no second look.
    fn open_index(&self, path: PathBuf, index: Index) -> Result<Shards> {
        let store = &*self.shared.store;
        let origins = index.members(&path, store).into_iter().map(|member| Origin::open(member, store));
        self.assemble(path, origins.collect::<Result<_>>()?, Some(index))
    }

    fn open_set(&mut self, path: PathBuf, members: Vec<PathBuf>) -> Result<Shards> {
        let origins = members.into_iter().map(|member| self.observed.open(member)).collect::<Result<_>>()?;
        self.assemble(path, origins, None)
    }

    fn open_ranks(&mut self, path: PathBuf, members: Vec<PathBuf>) -> Result<Shards> {
        if members.len() > limits::SHARDS {
            return Err(Error::limit("the number of shards", members.len(), limits::SHARDS).in_file(&path));
        }
        let origins = members.into_iter().map(|member| self.observed.open(member)).collect::<Result<_>>()?;
        let joined = distributed::join(path.parent().unwrap_or(&path), origins, self.shared)?;
        Shards::new(path, vec![LazyShard::opened(joined)], None, Arc::clone(self.shared))
    }

    fn assemble(&self, path: PathBuf, origins: Vec<Origin>, index: Option<Index>) -> Result<Shards> {
        check_present(&path, origins.iter(), self.shared)?;
        Shards::new(path, origins.into_iter().map(LazyShard::new).collect(), index, Arc::clone(self.shared))
    }
}

fn members_of_split(path: &Path, Split { number, count, .. }: Split) -> Result<Vec<PathBuf>> {
    if count > limits::SHARDS {
        return Err(Error::limit("the number of shards", count, limits::SHARDS));
    }
    let number = number + 1;
    match path.file_name().and_then(Numbering::of) {
        Some(name) if (name.number, name.count) == (number, count) => {
            Ok((1..=count).map(|number| path.with_file_name(name.name_of(number))).collect())
        }
        _ => Err(Error::malformed(format!(
            "it is part {number} of {count} of a split model, but its name lacks '-{number:05}-of-{count:05}', so \
             the other parts cannot be found; keep the parts under their own names, and do not join them with cat"
        ))),
    }
}
