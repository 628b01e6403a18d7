//! A conversion whose target is a folder. It gets standard safetensors shards, and the other files of the model.

mod contents;
mod old_model;

use std::fs;
use std::path::{Path, PathBuf};

use self::contents::Contents;
use super::convert::Conversion;
use super::copying::{Copying, Progress};
use super::plan::Plan;
use super::request::{self, Request};
use super::target::read_index;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::safetensors;
use crate::sink::options::WriteOptions;
use crate::sink::replacement::{self, Replacement};
use crate::sink::staging::Staging;

/// The lock on this name is the lock on the folder.
const STANDARD_WEIGHTS: &str = "model.safetensors";

pub(super) fn convert(plan: &Plan, folder: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(folder)?;
    let created: Vec<_> = absolute.ancestors().take_while(|path| !path.exists()).collect();
    let outcome = fs::create_dir_all(folder).map_err(Error::from).and_then(|()| fill(plan, &absolute));
    if outcome.is_err() {
        for path in created {
            // One that is not empty is not this conversion's alone.
            let _ = fs::remove_dir(path);
        }
    }
    outcome
}

/// See [`resume_conversion`](super::resume_conversion).
pub(super) fn resume(
    source: &Path,
    is_dequantized: bool,
    folder: &Path,
    options: &WriteOptions,
) -> Result<Option<Conversion>> {
    let is_unsettled = folder.is_dir() && replacement::check_settled(folder).is_err();
    let Some(request) = Request::in_place(source, is_dequantized, folder, options).filter(|_| is_unsettled)
    else {
        return Ok(None);
    };
    let staging = Staging::lock(&folder.join(STANDARD_WEIGHTS), true)?;
    // The record is the last thing to go, so without one the conversion lacked only its very last step.
    let is_same = replacement::record(&staging).map_or(Ok(true), |record| request.matches(&record))?;
    replacement::finish(&staging)?;
    if !is_same {
        return Err(request::finished_another());
    }
    Conversion::found_at(folder).map(Some)
}

fn fill(plan: &Plan, folder: &Path) -> Result<PathBuf> {
    let request = Request::of(plan, folder);
    let mut staging = Staging::lock(&folder.join(STANDARD_WEIGHTS), plan.options.overwrite)?;
    // What a killed run of this same conversion has left is its own to replace.
    if replacement::record(&staging).map_or(Ok(false), |record| request.matches(&record))? {
        staging.allow_overwrite();
    }
    replacement::finish(&staging)?;

    let contents = Contents::of(plan, folder)?;
    let weights = format!("{}.safetensors", contents.stem);
    let old_weights = if weights == STANDARD_WEIGHTS {
        safetensors::replaceable_files(&mut staging, read_index)?
    } else {
        let mut other = Staging::lock(&folder.join(&weights), staging.may_overwrite())?;
        safetensors::replaceable_files(&mut other, read_index)?
    };
    let mut old_files = old_model::files_to_remove(plan, &contents, folder, old_weights)?;
    let replacement = Replacement::start(&staging)?;
    old_files
        .iter()
        .map(String::as_str)
        .chain(contents.names())
        .try_for_each(|name| replacement.check_free(name))?;

    let shard_size = plan.options.shard_size_in_bytes.or(contents.default_shard_size());
    let copying =
        Copying::start(plan, &replacement.folder().join(&weights), contents.metadata(plan)?, shard_size)?;
    let total_bytes = copying.source_bytes.saturating_add(contents.copied_bytes()?);
    let mut progress = Progress::start(plan.options, total_bytes)?;
    let root = copying.run(&mut progress)?.commit()?;
    contents.check_library_reads(&root)?;
    let root = folder.join(root.file_name().unwrap_or_default());

    // Private weights stay private, whatever the new files are called.
    let predecessors = old_model::predecessors(plan, &contents, &old_files);
    for name in replacement.new_files()? {
        check_not_anothers(folder, &name, &old_files)?;
        replacement.take_permissions(&name, &predecessors)?;
        old_files.push(name);
    }
    contents.write(&replacement, &mut progress)?;
    old_files.extend(contents.names().map(String::from));
    old_files.iter().try_for_each(|name| replacement.check_free(name))?;
    replacement.publish(&old_files, &request.record(plan))?;
    contents.warn_if_unloadable(plan, &root);
    Ok(root)
}

fn check_not_anothers(folder: &Path, shard: &String, old_files: &[String]) -> Result<()> {
    let path = folder.join(shard);
    if path.exists() && !old_files.contains(shard) {
        let message = "a new shard needs this name, but the file belongs to another checkpoint";
        return Err(Error::new(ErrorKind::AlreadyExists, message).in_file(&path).with_paths(vec![path]));
    }
    Ok(())
}
