//! Lets the host of the library, such as a JVM, end a long call by interrupting the thread that made it.
//!
//! A call that may be long runs under [`watching`], and its loops call [`check`]. Once it has run for [`POLL`], the host is
//! asked at that interval, so a short call never asks, and succeeds on an interrupted thread. Only the calling thread asks.
//! Its workers follow a flag.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Whatever waits during a long call wakes this often to [`check`].
pub(crate) const POLL: Duration = Duration::from_millis(10);

static ASK_HOST: OnceLock<fn() -> bool> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unwatched,
    /// The call has not come to a check yet.
    Started,
    AskAt(Instant),
    Interrupted,
    /// It follows [`FLAG`].
    Following,
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Unwatched) };
    static FLAG: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Puts a state back, also during a panic.
struct Restore(State);

impl Drop for Restore {
    fn drop(&mut self) {
        STATE.set(self.0);
    }
}

/// Sets the function that says whether the current thread has been interrupted. The first one stays.
pub fn set_interrupt_check(is_interrupted: fn() -> bool) {
    ASK_HOST.get_or_init(|| is_interrupted);
}

/// Runs a call that an interrupt may end. Calls may nest.
pub fn watching<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    if ASK_HOST.get().is_none() || STATE.get() != State::Unwatched {
        return call();
    }
    let _restore = Restore(STATE.replace(State::Started));
    let outcome = call();
    // The call may have passed over the failure, or have taken it for another.
    if STATE.get() == State::Interrupted { Err(Error::interrupted()) } else { outcome }
}

/// Runs `work`, which counts as interrupted once `flag` is set.
pub(crate) fn following<T>(flag: &Arc<AtomicBool>, work: impl FnOnce() -> T) -> T {
    FLAG.set(Some(Arc::clone(flag)));
    let _restore = Restore(STATE.replace(State::Following));
    work()
}

/// Fails if the call that this thread works for has been interrupted.
#[inline]
pub(crate) fn check() -> Result<()> {
    if is_interrupted() { Err(Error::interrupted()) } else { Ok(()) }
}

pub(crate) fn is_interrupted() -> bool {
    match STATE.get() {
        State::Unwatched => false,
        State::Interrupted => true,
        State::Following => {
            FLAG.with_borrow(|flag| flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)))
        }
        State::AskAt(time) if Instant::now() < time => false,
        state => {
            // The host may call into the library meanwhile.
            STATE.set(State::Unwatched);
            let is_interrupted = state != State::Started && ASK_HOST.get().is_some_and(|ask| ask());
            STATE.set(if is_interrupted { State::Interrupted } else { State::AskAt(Instant::now() + POLL) });
            is_interrupted
        }
    }
}
