//! What verification has established about a shard.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::catalog::Check;
use crate::support::verdict::Verdict;

/// The verdicts of one shard's jobs, so that a later call need not repeat them.
#[derive(Default)]
pub(crate) struct VerifiedJobs(Mutex<HashMap<JobKey, Arc<Verdict>>>);

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum JobKey {
    /// Tensors that share a blob share this.
    Digest(Check),
    /// Of the subject of any other work, inside the shard.
    Address(usize),
}

impl VerifiedJobs {
    pub(crate) fn verdict(&self, key: JobKey) -> Arc<Verdict> {
        Arc::clone(self.0.lock().entry(key).or_default())
    }
}
