//! Copies a whole checkpoint to another format, shard size or dtype.

use std::path::{Path, PathBuf};

use super::plan::Plan;
use super::{file, folder, target};
use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::sink::options::WriteOptions;

/// Writes the tensors and the metadata of `source` to `target`, as a [`CheckpointWriter`](crate::CheckpointWriter) would,
/// and returns the path that opens the result.
///
/// Every tensor is checked against the target's format before the first is copied, and against its digest as it
/// is copied. If a file of `source` is written over meanwhile, the conversion fails and leaves `target` as it was.
///
/// A quantised weight stays together with its parts and its settings. A cast leaves those as they are, unless it would turn
/// the codes into floats: then the [dequantised](Checkpoint::dequantized) checkpoint is written instead.
///
/// `target` is a folder if it is one already, ends in a slash, or does not end as weights do. It is created if need be, and
/// gets standard safetensors shards and every other file of the model, with the config made true of the new weights.
///
/// A model with a config.json that is written to a .gguf file gets the names, the settings and the tokenizer that llama.cpp
/// needs, or is refused. Such a file converts back to a folder with the names and the config of transformers.
///
/// With [`WriteOptions::overwrite`], `target` may be the source's own path; `source` and its mappings then go on
/// showing the old bytes.
pub fn convert(source: &Checkpoint, target: impl AsRef<Path>, options: &WriteOptions) -> Result<PathBuf> {
    Ok(run_conversion(source, target.as_ref(), options)?.path)
}

/// Opens `source` and [`convert`]s it. If the same conversion was killed while it replaced its own source, this finishes
/// that one instead.
pub fn convert_path(
    source: impl AsRef<Path>,
    target: impl AsRef<Path>,
    options: &WriteOptions,
) -> Result<PathBuf> {
    match resume_conversion(source.as_ref(), false, target.as_ref(), options)? {
        Some(finished) => Ok(finished.path),
        None => convert(&Checkpoint::open(source)?, target, options),
    }
}

/// What a conversion has done.
pub struct Conversion {
    /// The path that opens the result.
    pub path: PathBuf,
    /// How many tensors the result has.
    pub tensor_count: usize,
    /// Whether the cast made it dequantise its source.
    pub is_dequantized_by_cast: bool,
}

impl Conversion {
    /// Of a result that an earlier run wrote.
    pub(super) fn found_at(path: &Path) -> Result<Self> {
        let result = Checkpoint::open(path)?;
        let tensor_count = result.tensors()?.len();
        Ok(Self { path: result.path().to_owned(), tensor_count, is_dequantized_by_cast: false })
    }
}

/// [`convert`], with an account of what it did.
pub fn run_conversion(source: &Checkpoint, target: &Path, options: &WriteOptions) -> Result<Conversion> {
    let convert_to = if target::is_folder(target) { folder::convert } else { file::convert };
    let plan = Plan::new(source, options, target)?;
    let path = convert_to(&plan, target).map_err(|error| error.in_file(target))?;
    Ok(Conversion {
        path,
        tensor_count: plan.tensors.len(),
        is_dequantized_by_cast: plan.is_dequantized_by_cast(),
    })
}

/// Finishes a conversion in place that was killed when its source was already gone. It comes before opening `source`, and
/// gives `None` if there is no such conversion. It fails, after finishing it, if that one was asked to do something else.
pub fn resume_conversion(
    source: &Path,
    is_dequantized: bool,
    target: &Path,
    options: &WriteOptions,
) -> Result<Option<Conversion>> {
    let resume = if target::is_folder(target) { folder::resume } else { file::resume };
    resume(source, is_dequantized, target, options).map_err(|error| error.in_file(target))
}
