//! The end of a warming: the digests that it checks, its line in the log, and the news for those who wait.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use super::extents::Extents;
use super::{WarmProgress, Warming};
use crate::error::{Error, ErrorKind, Result};
use crate::support::{interrupt, parallel};
use crate::tensor::Tensor;

/// Finds the tensors whose digests a warming checks. It may read headers.
pub(crate) type FindTensors = Arc<dyn Fn() -> Vec<Tensor> + Send + Sync>;

/// Why a warming runs.
pub(super) enum Reason {
    /// The program or its options asked for it. It ends by checking the digests of any tensors that are given.
    Asked(Option<FindTensors>),
    /// It reads ahead of the program, to which its failure would be no news.
    Ahead,
}

/// Dropping it ends the warming. Its owner declares it last, so that the files are let go before anyone is told.
pub(super) struct Completion {
    pub warming: Warming,
    /// What the log calls the warming.
    pub name: String,
    pub reason: Reason,
    started: Instant,
}

impl Completion {
    /// `extents` is not empty.
    pub(super) fn new(warming: Warming, extents: &[Extents], reason: Reason) -> Self {
        let first = extents[0].file.path().display();
        let name = match extents.len() - 1 {
            0 => first.to_string(),
            more => format!("{first} and {more} more files"),
        };
        Self { warming, name, reason, started: Instant::now() }
    }

    pub(super) fn named(warming: Warming, name: String) -> Self {
        Self { warming, name, reason: Reason::Asked(None), started: Instant::now() }
    }

    /// Runs a part of the warming. An error or a panic stops the whole, and the first is kept for those who wait.
    pub(super) fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let error = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(value)) => return Some(value),
            Ok(Err(error)) => error,
            Err(_) => Error::new(ErrorKind::Io, "warming panicked, which is a bug in tensormap"),
        };
        let mut state = self.warming.0.state.lock();
        if matches!(error.kind(), ErrorKind::Closed | ErrorKind::Interrupted) {
            state.progress.is_cancelled = true;
        } else {
            state.failure.get_or_insert(error);
        }
        None
    }

    /// The bytes are cached now, so this costs little.
    fn check_digests(&mut self) {
        let Reason::Asked(find_tensors) = &mut self.reason else { return };
        let Some(find_tensors) = find_tensors.take().filter(|_| !self.warming.0.state.lock().is_stopped())
        else {
            return;
        };
        let check = || {
            let tensors = find_tensors();
            let threads = tensors.iter().map(Tensor::threads).min().unwrap_or(1);
            parallel::for_each(threads, tensors.iter(), Tensor::check_all_digests)
        };
        self.attempt(|| interrupt::following(&self.warming.0.is_cancelled, check));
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
        let level = if matches!(self.reason, Reason::Ahead) { log::Level::Debug } else { log::Level::Warn };
        if let Some(failure) = failure {
            log::log!(level, "warming {name} failed: {failure}");
        } else if progress.is_limited_by_memory {
            log::log!(
                level,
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
        self.check_digests();
        // A logger that panics must not leave anyone waiting.
        let _ = catch_unwind(AssertUnwindSafe(|| self.log()));
        self.warming.0.state.lock().progress.is_done = true;
        self.warming.0.ended.notify_all();
    }
}
