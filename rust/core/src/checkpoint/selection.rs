//! The parts of a checkpoint to warm or evict.

use std::sync::Arc;

use super::Checkpoint;
use super::files::Files;
use crate::error::Result;
use crate::tensor::Tensor;
use crate::warm::Selection;

impl Selection {
    /// Every shard that is present, headers included. This reads nothing.
    pub fn all(checkpoint: &Checkpoint) -> Self {
        let remote_files =
            checkpoint.files.origins().filter_map(|origin| origin.source.clone()?.remote()).collect();
        let settings = checkpoint.settings().warm;
        let files = Arc::clone(&checkpoint.files);
        Self::of_files(checkpoint.files(), settings)
            .with_remote_files(remote_files)
            .with_read_ahead(files.first_use.read_ahead(settings))
            .with_tensors_in_files(Arc::new(move || unchecked_tensors(&files)))
    }

    /// Every shard, or only the tensors of a scope or of a checkpoint that was put together. For those it reads every header.
    #[doc(hidden)]
    pub fn whole(checkpoint: &Checkpoint) -> Result<Self> {
        if checkpoint.prefix.is_none() && !checkpoint.is_put_together() {
            return Ok(Self::all(checkpoint));
        }
        checkpoint.all_unused_tensors().map(Self::of)
    }

    /// The named tensors. This reads the headers of their shards, and fails as [`Checkpoint::info`] does.
    pub fn named(checkpoint: &Checkpoint, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let tensors = names.into_iter().map(|name| checkpoint.unused_tensor(name.as_ref()));
        Ok(Self::of(tensors.collect::<Result<Vec<_>>>()?))
    }
}

/// The tensors with a digest that is left to check. One that cannot be opened fails the call that loads it.
fn unchecked_tensors(files: &Files) -> Vec<Tensor> {
    let shards = &files.shards;
    if shards.shared.settings.verify_on_load == Some(false) {
        return Vec::new();
    }
    let opened =
        shards.all.iter().filter(|shard| shard.is_present()).filter_map(|shard| shards.open(shard).ok());
    opened.flat_map(Tensor::unchecked_in).collect()
}
