//! The outcome of a check that need be made only once.

#![forbid(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::interrupt;
use crate::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Verdict {
    has_passed: AtomicBool,
    damage: OnceLock<Error>,
    /// Held during [`settle`](Self::settle), so that racing threads check once.
    checking: Mutex<()>,
}

impl Verdict {
    #[inline]
    pub(crate) fn has_passed(&self) -> bool {
        self.has_passed.load(Ordering::Relaxed)
    }

    /// `None` until a check has passed, or found damage.
    pub(crate) fn known(&self) -> Option<Result<()>> {
        if self.has_passed() { Some(Ok(())) } else { self.damage.get().map(|damage| Err(damage.duplicate())) }
    }

    /// A failure that says nothing of the bytes, such as a read error, is not kept.
    pub(crate) fn record(&self, outcome: &Result<()>) {
        match outcome {
            Ok(()) => self.has_passed.store(true, Ordering::Relaxed),
            Err(error) if is_damage(error) => {
                self.damage.get_or_init(|| error.duplicate());
                self.has_passed.store(false, Ordering::Relaxed);
            }
            Err(_) => {}
        }
    }

    /// The known outcome, or else that of `check`.
    pub(crate) fn settle(&self, check: impl FnOnce() -> Result<()>) -> Result<()> {
        let _checking = loop {
            match self.checking.try_lock_for(interrupt::POLL) {
                Some(guard) => break guard,
                None => interrupt::check()?,
            }
        };
        self.known().unwrap_or_else(|| {
            let outcome = check();
            self.record(&outcome);
            outcome
        })
    }
}

pub(crate) fn is_damage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::DigestMismatch | ErrorKind::Malformed)
}
