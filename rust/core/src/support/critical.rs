//! Marks the threads that must not call the host of the library: one that has pinned an array of a JVM, and the workers
//! that it waits for.

#![forbid(unsafe_code)]

use std::cell::Cell;

thread_local! {
    static IS_CRITICAL: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` as a critical section, together with what workers do for it. Sections may nest.
pub fn in_critical_section<T>(work: impl FnOnce() -> T) -> T {
    with(true, work)
}

/// Whether this thread is in a critical section, or works for one.
pub fn is_critical() -> bool {
    IS_CRITICAL.get()
}

pub(super) fn with<T>(is_critical: bool, work: impl FnOnce() -> T) -> T {
    /// Puts the mark back, also during a panic.
    struct Restore<'a>(&'a Cell<bool>, bool);

    impl Drop for Restore<'_> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    IS_CRITICAL.with(|mark| {
        let _restore = Restore(mark, mark.replace(is_critical));
        work()
    })
}
