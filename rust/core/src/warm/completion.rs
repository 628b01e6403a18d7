//! The end of a warming: its line in the log, and the news for those who wait.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use super::extents::Extents;
use super::{WarmProgress, Warming};
use crate::error::{Error, ErrorKind, Result};

/// Dropping it ends the warming. Its owner declares it last, so that the files are let go before anyone is told.
pub(super) struct Completion {
    pub warming: Warming,
    /// What the log calls the warming.
    pub name: String,
    started: Instant,
}

impl Completion {
    /// `extents` is not empty.
    pub(super) fn new(warming: Warming, extents: &[Extents]) -> Self {
        let first = extents[0].file.path().display();
        let name = match extents.len() - 1 {
            0 => first.to_string(),
            more => format!("{first} and {more} more files"),
        };
        Self::named(warming, name)
    }

    pub(super) fn named(warming: Warming, name: String) -> Self {
        Self { warming, name, started: Instant::now() }
    }

    /// Runs a part of the warming. An error or a panic stops the whole, and the first is kept for those who wait.
    pub(super) fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let error = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(value)) => return Some(value),
            Ok(Err(error)) => error,
            Err(_) => Error::new(ErrorKind::Io, "warming panicked, which is a bug in tensormap"),
        };
        let mut state = self.warming.0.state.lock();
        if error.kind() == ErrorKind::Closed {
            state.progress.is_cancelled = true;
        } else {
            state.failure.get_or_insert(error);
        }
        None
    }

    fn log(&self) {
        let state = self.warming.0.state.lock();
        let progress = state.progress;
        let failure = state.failure.as_ref().map(Error::to_string);
        drop(state);

        let name = &self.name;
        let WarmProgress { total_bytes, bytes_read, bytes_already_resident, .. } = progress;
        let counts = format!(
            "of {total_bytes} bytes, {bytes_read} were read and {bytes_already_resident} were resident"
        );
        if let Some(failure) = failure {
            log::warn!("warming {name} failed: {failure}");
        } else if progress.is_limited_by_memory {
            log::warn!(
                "warming {name} stopped, since the rest does not fit in the available memory: {counts}"
            );
        } else if progress.is_cancelled {
            log::debug!("warming {name} was cancelled: {counts}");
        } else {
            log::debug!("warmed {name} in {:.3?}: {counts}", self.started.elapsed());
        }
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        // A logger that panics must not leave anyone waiting.
        let _ = catch_unwind(AssertUnwindSafe(|| self.log()));
        self.warming.0.state.lock().progress.is_done = true;
        self.warming.0.ended.notify_all();
    }
}
