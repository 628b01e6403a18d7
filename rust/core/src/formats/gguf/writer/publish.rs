//! Gives finished GGUF files their names, so that the old or the new checkpoint opens at every moment.
//!
//! One file replaces another in one rename. Split files have no root that could switch from the old set to the new one, so
//! replacing them goes by way of an index:
//!
//! 1. The new files get hidden names, and the interim index `<stem>.gguf.index.json` names them. They now open.
//! 2. The old files are removed, and then the new ones get their real names as well.
//! 3. The index is removed, and then the hidden names.
//!
//! The next writer repeats steps 2 and 3 after a kill. Until then llama.cpp may miss a part, but never finds a mixture.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::error::{Error, ErrorKind, Result};
use crate::sink::description::Description;
use crate::sink::staging::{HIDDEN_PREFIX, Staging};
use crate::sink::target::ReadIndex;

const ENDING: &str = ".gguf";

/// The names that the files of one checkpoint can have.
pub(super) struct Names {
    stem: String,
    /// As the caller spelt it.
    ending: String,
    pub single: String,
}

impl Names {
    /// `name` ends in `.gguf`, and may be that of a part.
    pub(super) fn new(name: &str) -> Self {
        let (base, ending) = name.split_at(name.len() - ENDING.len());
        let stem = without_numbering(base).unwrap_or(base);
        Self { stem: stem.to_owned(), ending: ending.to_owned(), single: [stem, ending].concat() }
    }

    fn of_files(&self, count: usize) -> Vec<String> {
        match count {
            1 => vec![self.single.clone()],
            _ => (1..=count).map(|number| numbered(&self.stem, number, count, &self.ending)).collect(),
        }
    }

    fn is_own(&self, name: &str) -> bool {
        name == self.single || name.strip_suffix(&self.ending).and_then(without_numbering) == Some(&self.stem)
    }

    fn index(&self) -> String {
        format!("{}.index.json", self.single)
    }
}

fn numbered(stem: &str, number: usize, count: usize, ending: &str) -> String {
    format!("{stem}-{number:05}-of-{count:05}{ending}")
}

fn without_numbering(base: &str) -> Option<&str> {
    let (rest, count) = base.rsplit_once("-of-")?;
    let (stem, number) = rest.rsplit_once('-')?;
    let is_number = |text: &str| text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_digit());
    (!stem.is_empty() && is_number(number) && is_number(count)).then_some(stem)
}

/// Where the index lies while the checkpoint of the GGUF file `path` is being replaced.
pub(crate) fn interim_index(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    name.to_ascii_lowercase().ends_with(ENDING).then(|| path.with_file_name(Names::new(name).index()))
}

/// The files that the new ones replace. It fails unless they may be replaced.
pub(super) fn old_files(staging: &mut Staging, names: &Names) -> Result<Vec<String>> {
    let old = staging.find(|name| names.is_own(name))?;
    old.iter().try_for_each(|name| staging.check_replaceable(name))?;
    Ok(old)
}

/// Finishes the replacement that a killed writer had made certain, or removes what it had renamed.
pub(super) fn recover(staging: &Staging, names: &Names, read_index: ReadIndex) -> Result<()> {
    let index = staging.path(&names.index());
    if index.exists() {
        let mut hidden = read_index(&index)?;
        if hidden.is_empty()
            || !hidden.iter().all(|name| name.starts_with(HIDDEN_PREFIX) && !name.contains('/'))
        {
            let message = "the writer needs this name, but the file is not its own; move it away";
            return Err(Error::new(ErrorKind::AlreadyExists, message).in_file(&index));
        }
        hidden.sort_unstable();
        take_real_names(staging, names, &hidden)?;
    } else {
        // The first part is renamed last, so with it the set is whole.
        let leftovers = staging.leftovers()?.names;
        let is_whole = staging.path(&names.of_files(leftovers.len() + 1)[0]).exists();
        if !is_whole {
            staging.remove_all(&leftovers)?;
        }
    }
    if staging.is_only_writer() {
        staging.remove_all(&staging.find_hidden(ENDING)?)?;
    }
    staging.remove_journal()
}

/// Returns the path of the first file. `tensors` are those of each of the `files`.
pub(super) fn publish(
    staging: &Staging,
    names: &Names,
    old: &[String],
    files: Vec<TempPath>,
    tensors: &[Vec<Description>],
) -> Result<PathBuf> {
    let new = names.of_files(files.len());
    if old.is_empty() || new.len() == 1 && old == new {
        let mut files: Vec<_> = files.into_iter().zip(new).collect();
        let (first, first_name) = files.remove(0);
        return staging.publish(files, first, &first_name);
    }

    let stem = files[0].file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let hidden: Vec<_> = (1..=new.len()).map(|number| numbered(&stem, number, new.len(), ENDING)).collect();
    let mut weight_map = BTreeMap::new();
    for (tensors, file) in tensors.iter().zip(&hidden) {
        weight_map.extend(tensors.iter().map(|tensor| (&tensor.name, file)));
    }
    if weight_map.is_empty() {
        // An index cannot name a file without tensors.
        let path =
            staging.publish(Vec::new(), files.into_iter().next().expect("there is one file"), &new[0])?;
        staging.remove_all(old.iter().filter(|name| **name != new[0]))?;
        return Ok(path);
    }
    let index =
        staging.create_with(serde_json::json!({ "weight_map": weight_map }).to_string().as_bytes())?;
    staging.publish(files.into_iter().zip(hidden.clone()).collect(), index, &names.index())?;
    take_real_names(staging, names, &hidden).map_err(|error| {
        let message =
            format!("the new checkpoint is in place and opens, but naming its files failed: {error}");
        Error::new(error.kind(), message)
    })?;
    Ok(staging.path(&new[0]))
}

/// Steps 2 and 3.
fn take_real_names(staging: &Staging, names: &Names, hidden: &[String]) -> Result<()> {
    staging.remove_all(&staging.find(|name| names.is_own(name))?)?;
    staging.sync()?;
    staging.link_all(hidden, &names.of_files(hidden.len()))?;
    staging.remove(&names.index())?;
    staging.sync()?;
    staging.remove_all(hidden)
}
