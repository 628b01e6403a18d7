//! The choices that can be made when a checkpoint is opened.

use crate::parallel;

/// How to open a checkpoint. The defaults suit a complete one.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    pub(crate) allow_missing_shards: bool,
    pub(crate) verify_on_load: bool,
    threads: usize,
}

impl OpenOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens a partly downloaded checkpoint. The tensors of absent shards are left out of the listing, and
    /// [`Checkpoint::missing_shards`](crate::Checkpoint::missing_shards) names those shards.
    #[must_use]
    pub fn allow_missing_shards(mut self, allow: bool) -> Self {
        self.allow_missing_shards = allow;
        self
    }

    /// Has [`Checkpoint::tensor`](crate::Checkpoint::tensor) verify each tensor until it has passed once.
    #[must_use]
    pub fn verify_on_load(mut self, verify: bool) -> Self {
        self.verify_on_load = verify;
        self
    }

    /// The most threads that one large read or listing uses, the caller's included. Zero, the default, is one for
    /// each core.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Threads for work that the CPU bounds.
    pub(crate) fn thread_count(&self) -> usize {
        if self.threads == 0 { parallel::cores() } else { self.threads }
    }
}
