//! The parts of a checkpoint to warm or evict.

use super::Checkpoint;
use crate::error::Result;
use crate::warm::Selection;

impl Selection {
    /// Every shard that is present, headers included. This reads nothing.
    pub fn all(checkpoint: &Checkpoint) -> Self {
        let remote_files =
            checkpoint.files.origins().filter_map(|origin| origin.source.clone()?.remote()).collect();
        Self::of_files(checkpoint.files(), checkpoint.settings().warm).with_remote_files(remote_files)
    }

    /// Like [`all`](Self::all), but only the tensors of a scope, for which it reads every header.
    #[doc(hidden)]
    pub fn whole(checkpoint: &Checkpoint) -> Result<Self> {
        if checkpoint.prefix.is_none() {
            return Ok(Self::all(checkpoint));
        }
        Self::named(checkpoint, checkpoint.tensors()?.iter().map(|info| info.name()))
    }

    /// The named tensors. This reads the headers of their shards, and fails as [`Checkpoint::info`] does.
    pub fn named(checkpoint: &Checkpoint, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let tensors = names.into_iter().map(|name| checkpoint.unused_tensor(name.as_ref()));
        Ok(Self::of(tensors.collect::<Result<Vec<_>>>()?))
    }
}
