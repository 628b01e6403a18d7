//! Gives finished safetensors files their names, so that the old or the new checkpoint opens at every moment.
//!
//! New shards often need the names of the old ones, and renaming them one by one would mix the two. So a
//! replacement goes by way of hidden names:
//!
//! 1. The index is replaced by an interim one, which names the new shards under hidden names. They now open.
//! 2. The old files are removed: first an index of the other spelling, and then the shards.
//! 3. The new shards get their real names as well.
//! 4. The index is replaced by the real one, or removed if there is only one file.
//! 5. The hidden names are removed.
//!
//! No file changes while an index that names it is in place. A reader who opens the shards, and then finds the index
//! unchanged, therefore has the old set or the new one.

use std::path::PathBuf;

use tempfile::TempPath;

use super::existing::Existing;
use super::index;
use super::names::{ENDING, Names};
use super::shard::Finished;
use crate::error::{Error, Result};
use crate::sink::staging::Staging;

/// Returns the path that opens the new checkpoint.
pub(super) fn publish(
    staging: &Staging,
    names: &Names,
    old: &Existing,
    shards: Vec<Finished>,
    is_indexed: bool,
) -> Result<PathBuf> {
    let new = names.shards(shards.len(), |name| old.shared.contains(name));
    let index = if is_indexed { Some(staging.create_with(&index::encode(&shards, &new))?) } else { None };

    let replaces_only_itself = !is_indexed && old.weights == new;
    if old.indexes.is_empty() && (old.weights.is_empty() || replaces_only_itself) {
        let mut files = with_names(shards, &new);
        files.extend(index.map(|index| (index, names.index.clone())));
        let (root, root_name) = files.pop().expect("a checkpoint has at least one shard");
        staging.publish(files, root, &root_name)?;
    } else {
        let hidden: Vec<_> = shards.iter().map(hidden_name).collect();
        let interim = staging.create_with(&index::encode_interim(&shards, &hidden, &old.weights))?;
        staging.publish(with_names(shards, &hidden), interim, &names.index)?;
        let finish = || {
            remove_old(staging, names, old)?;
            staging.link_all(&hidden, &new)?;
            replace_interim_index(staging, names, index)
        };
        finish().map_err(|error| {
            let message =
                format!("the new checkpoint is in place and opens, but naming its files failed: {error}");
            Error::new(error.kind(), message)
        })?;
    }
    staging.remove_all(staging.find_hidden(ENDING)?.iter().filter(|name| !old.shared.contains(*name)))?;
    Ok(staging.path(if is_indexed { &names.index } else { &names.single }))
}

fn with_names(shards: Vec<Finished>, names: &[String]) -> Vec<(TempPath, String)> {
    shards.into_iter().map(|shard| shard.file).zip(names.iter().cloned()).collect()
}

/// The name of its partial file, with another ending.
fn hidden_name(shard: &Finished) -> String {
    format!("{}{ENDING}", shard.file.file_stem().unwrap_or_default().to_string_lossy())
}

/// Step 2.
fn remove_old(staging: &Staging, names: &Names, old: &Existing) -> Result<()> {
    staging.remove_all(old.indexes.iter().filter(|name| **name != names.index))?;
    staging.remove_all(&old.weights)?;
    staging.sync()
}

/// Step 4.
fn replace_interim_index(staging: &Staging, names: &Names, index: Option<TempPath>) -> Result<()> {
    match index {
        Some(index) => staging.rename(index, &names.index)?,
        None => staging.remove(&names.index)?,
    }
    staging.sync()
}
