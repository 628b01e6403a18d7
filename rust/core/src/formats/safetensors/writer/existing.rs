//! What a folder holds under a checkpoint's names: the old checkpoint, and what killed writers left.

use std::collections::{BTreeSet, HashSet};
use std::fs;

use super::index;
use super::names::{ENDING, Names};
use crate::error::{ErrorKind, Result};
use crate::formats;
use crate::sink::staging::{HIDDEN_PREFIX, Staging};
use crate::sink::target::ReadIndex;
use crate::sys::Identity;

/// The files that a new checkpoint replaces.
#[derive(Default)]
pub(super) struct Existing {
    /// In either spelling.
    pub indexes: Vec<String>,
    /// The files that have the checkpoint's names, and those that its indexes name.
    pub weights: Vec<String>,
    /// The files that other indexes in the folder name. They are never removed.
    pub shared: HashSet<String>,
    /// The files that `indexes` name. `None` if one of those cannot be read.
    in_use: Option<HashSet<String>>,
    /// Whether one of `indexes` is an interim one, with all of its shards.
    has_interim_index: bool,
}

impl Existing {
    /// Fails unless the files may be replaced.
    pub(super) fn find(staging: &mut Staging, names: &Names, read_index: ReadIndex) -> Result<Self> {
        let found =
            staging.find(|name| name == names.single || names.is_index(name) || names.is_shard(name))?;
        // In reverse, so that an error names the index or the single file before any shard.
        for name in found.iter().rev() {
            staging.check_replaceable(name)?;
        }
        let (indexes, mut weights): (BTreeSet<_>, BTreeSet<_>) =
            found.into_iter().partition(|name| names.is_index(name));

        let mut existing = Self { in_use: Some(HashSet::new()), ..Self::default() };
        let mut named = Vec::new();
        for name in &indexes {
            let path = staging.path(name);
            let Ok(shards) = shards_of(name, staging, read_index) else {
                existing.in_use = None;
                continue;
            };
            if is_interim(staging, &shards) {
                existing.has_interim_index = true;
                named.extend(index::replaced_files(&path));
            }
            if let Some(in_use) = &mut existing.in_use {
                in_use.extend(shards.iter().cloned());
            }
            named.extend(shards);
        }
        existing.indexes = indexes.into_iter().collect();

        let is_folder_clear =
            weights.is_empty() && named.is_empty() && staging.find_hidden(ENDING)?.is_empty();
        if !is_folder_clear {
            existing.read_other_indexes(staging, read_index)?;
            weights.extend(named.into_iter().filter(|name| is_weights_in_folder(staging, name)));
        }
        // The single file is the target itself, so it is replaced whoever names it.
        weights.retain(|name| *name == names.single || !existing.shared.contains(name));
        existing.weights = weights.into_iter().collect();
        Ok(existing)
    }

    /// Fills `shared`.
    fn read_other_indexes(&mut self, staging: &Staging, read_index: ReadIndex) -> Result<()> {
        let resolve = |name: &String| fs::canonicalize(staging.path(name)).ok();
        let own: Vec<_> = self.indexes.iter().map(resolve).collect();
        for name in staging.find(is_named_like_an_index)? {
            // A link to this checkpoint's index is no other checkpoint.
            if own.contains(&resolve(&name)) {
                continue;
            }
            match shards_of(&name, staging, read_index) {
                Ok(shards) => self.shared.extend(shards),
                Err(error) if error.kind() == ErrorKind::Io => {
                    return Err(error.with_note("this index may name shards that the write would replace"));
                }
                // Other things are called indexes too.
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Removes the files that a killed replacement left and that no index names, to make room for a new attempt.
    pub(super) fn remove_orphans(&self, staging: &Staging) -> Result<()> {
        let Some(in_use) = self.in_use.as_ref().filter(|_| staging.is_only_writer()) else { return Ok(()) };
        let mut orphans = staging.find_hidden(ENDING)?;
        if self.has_interim_index {
            // The new checkpoint was in place, so the other files are old. Links to its shards take no room.
            let identity = |name: &String| Identity::at(&staging.path(name)).ok();
            let live: HashSet<_> = in_use.iter().map(identity).collect();
            orphans.extend(self.weights.iter().filter(|name| !live.contains(&identity(name))).cloned());
        }
        orphans.retain(|name| !in_use.contains(name) && !self.shared.contains(name));
        staging.remove_all(&orphans)
    }
}

/// Lets a first write that was killed while it renamed its shards be tried again, without the overwrite option.
pub(super) fn recover_first_write(staging: &mut Staging, names: &Names) -> Result<()> {
    let mut leftovers = staging.leftovers()?;
    leftovers.names.retain(|name| !name.starts_with(HIDDEN_PREFIX));
    if leftovers.names.is_empty() || !staging.find(|name| names.is_index(name))?.is_empty() {
        return staging.remove_journal();
    }
    if !leftovers.are_complete {
        staging.remove_all(&leftovers.names)?;
        return staging.remove_journal();
    }
    // All the shards open even without their index, so they stay until the new checkpoint is whole.
    if staging.find(|name| name == names.single || names.is_shard(name))? == leftovers.names {
        staging.allow_overwrite();
    }
    Ok(())
}

fn shards_of(index: &str, staging: &Staging, read_index: ReadIndex) -> Result<Vec<String>> {
    Ok(read_index(&staging.path(index))?.into_iter().map(|name| staging.respell(name)).collect())
}

fn is_interim(staging: &Staging, shards: &[String]) -> bool {
    !shards.is_empty()
        && shards.iter().all(|name| name.starts_with(HIDDEN_PREFIX) && staging.path(name).exists())
}

fn is_named_like_an_index(name: &str) -> bool {
    name == "index.json" || name.contains(".index.") && name.ends_with(".json")
}

/// An index can name any file. Only weights are removed on its word, and none that a link leads to outside the folder.
fn is_weights_in_folder(staging: &Staging, name: &str) -> bool {
    let path = staging.path(name);
    let is_inside = || {
        let parent = fs::canonicalize(path.parent()?).ok()?;
        Some(parent.starts_with(fs::canonicalize(staging.folder()).ok()?))
    };
    formats::by_extension(&path).is_some()
        && fs::symlink_metadata(&path).is_ok_and(|metadata| !metadata.is_dir())
        && is_inside() == Some(true)
}
