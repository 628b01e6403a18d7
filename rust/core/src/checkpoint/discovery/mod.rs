//! Chooses the checkpoint in a folder, by the rules in `docs/opening.md`.

mod keras;
mod named_by_config;
mod no_candidate;
mod precedence;

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::index::Index;
use super::naming::{Family, Numbering};
use super::observed::Observed;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::safetensors::replaced_files;
use crate::limits;
use crate::shard::{Origin, distributed, paths};
use crate::sink::staging::HIDDEN_PREFIX;
use crate::store::{Kind, Store};
use crate::support::text::{excerpt, listed};

/// The files of one checkpoint.
pub(super) enum Files {
    Index(Result<Index>),
    /// Every member of a numbered set, present or not.
    Numbered(Result<Vec<PathBuf>>),
    /// The files of two or more ranks of a distributed save.
    Ranks(Vec<PathBuf>),
    Single,
}

pub(super) struct Candidate {
    /// The index, the single file, or the first member of the set that is present.
    pub path: PathBuf,
    pub files: Files,
    family: Family,
}

impl Candidate {
    fn single(path: PathBuf) -> Self {
        Self { path, files: Files::Single, family: Family::of("") }
    }

    fn members(&self, store: &dyn Store) -> Vec<PathBuf> {
        match &self.files {
            Files::Index(Ok(index)) => index.members(&self.path, store),
            Files::Numbered(Ok(members)) | Files::Ranks(members) => members.clone(),
            _ => vec![self.path.clone()],
        }
    }

    fn is_complete(&self, store: &dyn Store) -> bool {
        !matches!(self.files, Files::Index(Err(_)) | Files::Numbered(Err(_)))
            && self.members(store).iter().all(|path| store.kind(path).is_some())
    }

    fn is_stale_index(&self, store: &dyn Store) -> bool {
        matches!(self.files, Files::Index(Ok(_)))
            && !self.members(store).iter().any(|path| store.kind(path).is_some())
    }

    /// Whether this is the index that a writer keeps in place while it replaces the other files of the family.
    fn is_interim_index(&self, store: &dyn Store) -> bool {
        let is_hidden = |index: &Index| index.shards().iter().any(|name| name.starts_with(HIDDEN_PREFIX));
        matches!(&self.files, Files::Index(Ok(index)) if is_hidden(index)) && self.is_complete(store)
    }

    fn describe(&self, folder: &Path, store: &dyn Store) -> String {
        let missing: Vec<_> =
            self.members(store).into_iter().filter(|path| store.kind(path).is_none()).collect();
        let name = paths::from_folder(folder, &self.path);
        match &self.files {
            Files::Index(Err(error)) | Files::Numbered(Err(error)) => format!("{name} (damaged: {error})"),
            _ if !missing.is_empty() => {
                let missing =
                    missing.iter().map(|path| excerpt(&paths::from_folder(folder, path)).to_owned());
                format!("{name} (missing {})", listed(missing))
            }
            _ => name,
        }
    }
}

/// The sorted names in a folder that do not start with a dot.
struct Listing {
    files: Vec<OsString>,
    folders: Vec<OsString>,
}

impl Listing {
    fn of(sorted_entries: &[(OsString, Kind)]) -> Self {
        let names = |wanted: Kind| {
            let visible =
                sorted_entries.iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"."));
            visible.filter(|(_, kind)| *kind == wanted).map(|(name, _)| name.clone()).collect()
        };
        Self { files: names(Kind::File), folders: names(Kind::Folder) }
    }

    /// Whether all its weights files belong to `candidate`.
    fn has_only(&self, candidate: &Candidate, store: &dyn Store) -> bool {
        let weights = self.files.iter().filter(|name| Family::of_weights(name).is_some());
        weights.count() <= candidate.members(store).len()
    }
}

/// The one checkpoint that `folder` holds.
pub(super) fn choose(folder: &Path, observed: &mut Observed) -> Result<Candidate> {
    let store = observed.store;
    let listing = Listing::of(observed.list(folder)?);
    let mut candidates = best_candidates(folder, &listing.files, observed);
    if listing.files.iter().any(|name| name == named_by_config::CONFIG) {
        let config = folder.join(named_by_config::CONFIG);
        let text = match named_by_config::read(&config, observed) {
            // With no other weights that it could name, the failure concerns only those who ask for the config.
            Err(_) if candidates.len() == 1 && listing.has_only(&candidates[0], store) => Vec::new(),
            outcome => outcome?,
        };
        if let Some(named) = named_by_config::weights(&config, text, observed)? {
            return containing(named, observed);
        }
    }
    match candidates.len() {
        0 => Err(no_candidate::explain(folder, &listing, store)),
        1 => Ok(candidates.remove(0)),
        count => {
            let choices = listed(candidates.iter().map(|candidate| candidate.describe(folder, store)));
            let message =
                format!("the folder holds {count} checkpoints; open one by its own path: {choices}");
            let paths = candidates.into_iter().map(|candidate| candidate.path).collect();
            Err(Error::new(ErrorKind::Ambiguous, message).in_file(folder).with_paths(paths))
        }
    }
}

/// The checkpoint that the file at `path` is the index of, a numbered part of, or all of.
pub(super) fn containing(path: PathBuf, observed: &mut Observed) -> Result<Candidate> {
    let name = path.file_name().unwrap_or_default();
    let folder = path.parent().unwrap_or(&path);
    let mut names = Listing::of(observed.list(folder)?).files;
    names.retain(|other| group_of(other) == group_of(name));
    let found = candidates(folder, &names, observed).pop();
    Ok(found.unwrap_or_else(|| Candidate::single(path)))
}

/// The checkpoint that `files` are, of which the first opens it. Whatever else lies beside them plays no part.
pub(super) fn of_files(files: &[PathBuf], observed: &mut Observed) -> Candidate {
    let folder = files[0].parent().unwrap_or(&files[0]);
    let beside = files.iter().filter(|file| file.parent() == Some(folder));
    let mut names: Vec<_> = beside.filter_map(|file| Some(file.file_name()?.to_owned())).collect();
    names.sort_unstable();
    let found = candidates(folder, &names, observed).into_iter().find(|candidate| candidate.path == files[0]);
    found.unwrap_or_else(|| Candidate::single(files[0].clone()))
}

/// The candidates that no other beats.
fn best_candidates(folder: &Path, names: &[OsString], observed: &mut Observed) -> Vec<Candidate> {
    let store = observed.store;
    let mut candidates = candidates(folder, names, observed);
    candidates.retain(|candidate| !candidate.family.is_data_shard());
    let keras_archives: Vec<_> =
        candidates.extract_if(.., |candidate| candidate.family.extension == "keras").collect();
    if candidates.len() > 1 {
        drop_what_is_replaced(&mut candidates, store);
    }
    if precedence::prefer(&mut candidates, Family::is_standard) {
        return candidates;
    }
    drop_what_is_not_a_checkpoint(&mut candidates, store);
    let keras_indexes = keras::gather_shards(folder, names, &mut candidates, observed);
    precedence::break_tie(&mut candidates);
    [candidates, keras_archives, keras_indexes].into_iter().find(|tier| !tier.is_empty()).unwrap_or_default()
}

/// Drops the files that a writer is replacing, and a stale index that has a complete successor.
fn drop_what_is_replaced(candidates: &mut Vec<Candidate>, store: &dyn Store) {
    let interim = candidates.iter().filter(|candidate| candidate.is_interim_index(store));
    let replaced: Vec<_> = interim.map(|index| (index.family.clone(), replaced_files(&index.path))).collect();
    let is_replaced = |candidate: &Candidate| {
        replaced.iter().any(|(family, names)| {
            *family == candidate.family || names.iter().any(|name| candidate.path.ends_with(name))
        })
    };
    candidates.retain(|candidate| !is_replaced(candidate) || candidate.is_interim_index(store));
    let gives_way = |index: &Candidate| {
        let replaces = |other: &Candidate| {
            other.path != index.path && other.family.stem == index.family.stem && other.is_complete(store)
        };
        index.is_stale_index(store) && candidates.iter().any(replaces)
    };
    let mut dropped = candidates.iter().map(gives_way).collect::<Vec<_>>().into_iter();
    candidates.retain(|_| dropped.next() == Some(false));
}

fn read_index(path: &Path, observed: &mut Observed) -> Result<Index> {
    Index::read(&observed.open(path.to_owned())?, observed.threads)
}

/// The name under which a file and the rest of its numbered set are grouped.
fn group_of(name: &OsStr) -> OsString {
    Numbering::of(name).map_or_else(|| name.to_owned(), |numbering| numbering.set().into())
}

fn candidates(folder: &Path, names: &[OsString], observed: &mut Observed) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    let mut indexed = HashSet::new();
    let mut damaged = Vec::new();
    for (name, family) in names.iter().filter_map(|name| Some((name, Family::of_index(name)?))) {
        let path = folder.join(name);
        let index = read_index(&path, observed);
        match &index {
            Ok(index) => {
                let members = index.members(&path, observed.store);
                let below = members.iter().filter_map(|member| member.strip_prefix(folder).ok());
                indexed.extend(below.map(|name| group_of(name.as_os_str())));
            }
            // Other things are called indexes too.
            Err(_) if family.extension.is_empty() => continue,
            Err(_) => damaged.push(family.clone()),
        }
        candidates.push(Candidate { path, files: Files::Index(index), family });
    }

    let ranks = files_of_ranks(folder, names);
    let is_joined = |name: &OsStr| ranks.is_some() && distributed::rank_of(name).is_some();
    let mut groups = BTreeMap::<OsString, Vec<&OsString>>::new();
    for name in names.iter().filter(|name| !is_joined(name)) {
        groups.entry(group_of(name)).or_default().push(name);
    }
    candidates.extend(ranks);
    for (group, members) in groups {
        // A damaged index may well name the files of its own family.
        let Some(family) = Family::of_weights(members[0]) else { continue };
        if !indexed.contains(&group) && !damaged.contains(&family) {
            let path = folder.join(members[0]);
            let mut numbered: Vec<_> = members.iter().filter_map(|name| Numbering::of(name)).collect();
            numbered.sort_by_key(|numbering| numbering.number);
            let files = if numbered.is_empty() {
                Files::Single
            } else {
                Files::Numbered(whole_set(&path, &numbered))
            };
            candidates.push(Candidate { path, files, family });
        }
    }
    candidates.sort_by(|a, b| a.path.cmp(&b.path));
    candidates
}

/// The files of a distributed save, if they are of several ranks.
fn files_of_ranks(folder: &Path, names: &[OsString]) -> Option<Candidate> {
    let (ranks, members): (HashSet<_>, Vec<_>) =
        names.iter().filter_map(|name| Some((distributed::rank_of(name)?, folder.join(name)))).unzip();
    let path = members.first().filter(|_| ranks.len() > 1)?.clone();
    Some(Candidate { path, files: Files::Ranks(members), family: Family::of("shard-model.safetensors") })
}

/// Every member of the set in which `present`, sorted by number, lie beside `path`. Some sets count from zero.
fn whole_set(path: &Path, present: &[Numbering]) -> Result<Vec<PathBuf>> {
    let lowest = &present[0];
    let highest = present[present.len() - 1].number;
    let first = lowest.number.min(1);
    let last = highest.max(lowest.count.saturating_sub(1 - first));
    if last - first >= limits::SHARDS {
        return Err(Error::limit("the number of shards", last, limits::SHARDS).in_file(path));
    }
    // A member that is present keeps its own spelling, and one that is there in two spellings counts twice.
    let mut names: Vec<_> =
        present.iter().map(|member| (member.number, member.name_of(member.number))).collect();
    let is_absent = |number: &usize| present.binary_search_by_key(number, |member| member.number).is_err();
    names.extend((first..=last).filter(is_absent).map(|number| (number, lowest.name_of(number))));
    names.sort_unstable();
    Ok(names.into_iter().map(|(_, name)| path.with_file_name(name)).collect())
}

/// Drops trainer state, files that only end like weights, and files that are part of another candidate.
fn drop_what_is_not_a_checkpoint(candidates: &mut Vec<Candidate>, store: &dyn Store) {
    let open = |candidate: &Candidate| Origin::open(candidate.path.clone(), store).ok();
    let is_recognised = |origin: Origin| origin.head().is_ok_and(|head| origin.recognise(&head).is_some());
    candidates.retain(|candidate| {
        let is_doubtful = matches!(candidate.files, Files::Single) && candidate.family.is_doubtful();
        !candidate.family.is_trainer_state() && (!is_doubtful || open(candidate).is_some_and(is_recognised))
    });

    let stem =
        |candidate: &Candidate| candidate.path.file_stem().unwrap_or_default().as_encoded_bytes().to_owned();
    let stems: Vec<_> = candidates.iter().map(stem).collect();
    let mut parts = HashSet::new();
    for (candidate, own) in candidates.iter().zip(&stems) {
        if stems.iter().any(|other| other.strip_prefix(&own[..]).is_some_and(|rest| rest.starts_with(b"-")))
            && let Some(Ok((_, catalog))) = open(candidate).map(|origin| origin.describe())
        {
            parts.extend(
                catalog
                    .files
                    .iter()
                    .filter_map(|file| paths::resolve(&candidate.path, &file.name, store).ok()),
            );
        }
    }
    candidates.retain(|candidate| !parts.contains(&candidate.path));
}
