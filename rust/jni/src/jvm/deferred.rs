//! Calls into the JVM that must wait until an array is no longer pinned.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use tensormap::bridge;

type Call = Box<dyn FnOnce() + Send>;

static DEFERRED: Mutex<Vec<Call>> = Mutex::new(Vec::new());

/// Spares each unpinning the lock. It changes only under that.
static HAS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// Makes `call` now, unless this thread has pinned an array or works for one that has. The next thread that unpins an array
/// then makes it.
pub(crate) fn when_not_pinned(call: impl FnOnce() + Send + 'static) {
    if !bridge::is_critical() {
        return call();
    }
    let mut deferred = DEFERRED.lock().unwrap_or_else(PoisonError::into_inner);
    deferred.push(Box::new(call));
    HAS_DEFERRED.store(true, Ordering::Relaxed);
}

#[inline]
pub(super) fn make_deferred_calls() {
    if HAS_DEFERRED.load(Ordering::Relaxed) && !bridge::is_critical() {
        let mut deferred = DEFERRED.lock().unwrap_or_else(PoisonError::into_inner);
        let calls = std::mem::take(&mut *deferred);
        HAS_DEFERRED.store(false, Ordering::Relaxed);
        drop(deferred);
        calls.into_iter().for_each(|call| call());
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tensormap::ErrorKind;

    use super::*;
    use crate::jvm::upcall;

    #[test]
    fn a_call_waits_for_the_end_of_the_outermost_critical_section() {
        let (sender, calls) = mpsc::channel();
        bridge::in_critical_section(|| {
            bridge::in_critical_section(|| {
                when_not_pinned(move || sender.send(bridge::is_critical()).unwrap())
            });
            make_deferred_calls();
            assert!(calls.try_recv().is_err());
        });
        make_deferred_calls();
        assert_eq!(calls.try_recv(), Ok(false));
    }

    /// There is no JVM here, so an upcall that went ahead would panic.
    #[test]
    fn no_upcall_is_made_in_a_critical_section() {
        let outcome = bridge::in_critical_section(|| upcall(ErrorKind::Io, "it failed", |_| Ok(())));
        assert!(outcome.unwrap_err().to_string().contains("an array is pinned"));
    }
}
