//! Starts the writer of the format that a path names.

use std::path::Path;

use crate::checkpoint::{Checkpoint, OpenOptions};
use crate::error::{Error, Result};
use crate::formats;
use crate::sink::options::WriteOptions;
use crate::sink::replacement;
use crate::sink::target::{Target, TargetFormat, split_index_variant};

pub(super) fn create_target(
    path: &Path,
    options: &WriteOptions,
) -> Result<(&'static TargetFormat, Box<dyn Target>)> {
    let format = format_of(path)?;
    options.validate()?;
    let of_conversions = [
        (options.dropped_prefix.is_some(), "drop a prefix"),
        (options.filter.is_some(), "take a filter"),
        (options.progress.is_some(), "report its progress"),
    ];
    if let Some((_, action)) = of_conversions.iter().find(|(is_set, _)| *is_set) {
        return Err(Error::invalid_argument(format!("only a conversion can {action}")));
    }
    if options.recipe.is_some() && ![".gguf", ".zt"].contains(&format.endings[0]) {
        return Err(Error::invalid_argument(
            "only a .gguf or .zt file can hold the types of a recipe (--quantize)",
        ));
    }
    if options.tenso_protocol.is_some() && !is_tenso(format) {
        return Err(Error::invalid_argument("only a .tenso file has a Tenso protocol"));
    }
    // Finishing the killed conversion would remove this file again.
    replacement::check_settled(path)?;
    Ok((format, (format.create)(path, options, read_index)?))
}

pub(super) fn format_of(path: &Path) -> Result<&'static TargetFormat> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    formats::writer_for(split_index_variant(&name).map_or(path, |(weights, _)| Path::new(weights)))
}

pub(super) fn is_tenso(format: &TargetFormat) -> bool {
    std::ptr::eq(format, &formats::tenso::writer::TARGET)
}

pub(super) fn is_gguf(target: &Path) -> bool {
    format_of(target).is_ok_and(|format| std::ptr::eq(format, &formats::gguf::writer::TARGET))
}

/// Whether a conversion takes `target` for a folder, which need not exist yet.
pub(super) fn is_folder(target: &Path) -> bool {
    let is_named_like_weights = format_of(target).is_ok() || formats::by_extension(target).is_some();
    target.is_dir()
        || target.as_os_str().to_string_lossy().ends_with(std::path::is_separator)
        || !is_named_like_weights && !target.exists() && target.file_name().is_some()
}

/// Opens the index as a reader would, so that both agree on which files it names.
pub(super) fn read_index(path: &Path) -> Result<Vec<String>> {
    let checkpoint = Checkpoint::open_with(path, &OpenOptions::new().allow_missing_shards(true))?;
    let folder = path.parent().unwrap_or(path);
    let relative = |shard: &Path| Some(shard.strip_prefix(folder).ok()?.to_str()?.to_owned());
    Ok(checkpoint.shards().into_iter().filter_map(relative).collect())
}
