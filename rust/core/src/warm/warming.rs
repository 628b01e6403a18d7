//! The caller's handle on a warming.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::queue;
use crate::error::{Error, Result};

/// A warming that runs in the background. Threads may share it. Dropping it lets the warming go on; closing the
/// checkpoint cancels it.
#[derive(Clone)]
pub struct Warming(pub(super) Arc<Status>);

pub(super) struct Status {
    pub state: Mutex<State>,
    pub ended: Condvar,
    /// Ends the check of its digests.
    pub is_cancelled: Arc<AtomicBool>,
}

pub(super) struct State {
    pub progress: WarmProgress,
    pub failure: Option<Error>,
}

/// How far a [`Warming`] has come. If it ran to its end, the bytes read and those already resident make the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WarmProgress {
    pub(super) total_bytes: u64,
    pub(super) bytes_read: u64,
    pub(super) bytes_already_resident: u64,
    pub(super) is_done: bool,
    pub(super) is_cancelled: bool,
    pub(super) is_limited_by_memory: bool,
}

impl WarmProgress {
    /// The size of the selection, as stored.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// The selected bytes that this warming has brought in from storage.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// The selected bytes that it found cached, which includes those that another process has just read.
    pub fn bytes_already_resident(&self) -> u64 {
        self.bytes_already_resident
    }

    /// Whether it has ended, for any reason, and has no read in flight.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether it was cancelled, or its checkpoint closed, before it was done.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    /// Whether it stopped because the rest would not fit in the available memory.
    pub fn is_limited_by_memory(&self) -> bool {
        self.is_limited_by_memory
    }
}

impl Warming {
    pub(super) fn new(total_bytes: u64) -> Self {
        let progress = WarmProgress { total_bytes, is_done: total_bytes == 0, ..WarmProgress::default() };
        let state = Mutex::new(State { progress, failure: None });
        Self(Arc::new(Status { state, ended: Condvar::new(), is_cancelled: Arc::default() }))
    }

    /// Waits until it is done, and returns the first failure if there was one. Being cancelled or running out of
    /// memory is no failure: the result tells of those.
    pub fn wait(&self) -> Result<WarmProgress> {
        let mut state = self.0.state.lock();
        self.0.ended.wait_while(&mut state, |state| !state.progress.is_done);
        state.outcome()
    }

    /// Like [`wait`](Self::wait), but after `limit` it returns a progress that is not yet
    /// [done](WarmProgress::is_done), and the warming goes on.
    pub fn wait_timeout(&self, limit: Duration) -> Result<WarmProgress> {
        let mut state = self.0.state.lock();
        self.0.ended.wait_while_for(&mut state, |state| !state.progress.is_done, limit);
        state.outcome()
    }

    /// How far it has come. This does not wait.
    pub fn progress(&self) -> WarmProgress {
        self.0.state.lock().progress
    }

    /// Starts no further read, and returns at once. What was read stays cached.
    pub fn cancel(&self) {
        let mut state = self.0.state.lock();
        if state.progress.is_done {
            return;
        }
        state.progress.is_cancelled = true;
        self.0.is_cancelled.store(true, Ordering::Relaxed);
        drop(state);
        queue::withdraw(self);
    }
}

impl State {
    /// Whether no further read may start.
    pub(super) fn is_stopped(&self) -> bool {
        self.failure.is_some() || self.progress.is_cancelled || self.progress.is_limited_by_memory
    }

    fn outcome(&self) -> Result<WarmProgress> {
        match &self.failure {
            Some(failure) if self.progress.is_done => Err(failure.duplicate()),
            _ => Ok(self.progress),
        }
    }
}

impl fmt::Debug for Warming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Warming").field(&self.progress()).finish()
    }
}
