//! The threads that help with parallel calls. The whole process shares them, and each ends after a second of rest.
//!
//! A caller posts an offer of numbered slots, and works on slot 0 itself. An idle worker takes the next slot of an
//! offer. When the caller has finished, it withdraws the slots that nobody took, and waits for those that were taken.
//! So no call depends on a worker being free: calls may nest, and many callers do not multiply the threads.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{critical, interrupt, threads};

/// Longer than the gaps between the products of a decoder. A worker that parks in one misses most of the next product.
const SPIN: Duration = Duration::from_micros(300);
const REST: Duration = Duration::from_secs(1);

static POOL: Mutex<Pool> = Mutex::new(Pool { offers: Vec::new(), workers: 0 });
static OFFER_POSTED: Condvar = Condvar::new();

/// Whether the pool has an offer, for workers that spin without its lock.
static HAS_OFFERS: AtomicBool = AtomicBool::new(false);

type Work<'a> = &'a (dyn Fn(usize) + Sync);

struct Pool {
    offers: Vec<Offer>,
    workers: usize,
}

struct Offer {
    call: Arc<Call>,
    work: Work<'static>,
    /// Those that are not taken. It is never empty.
    slots: std::ops::Range<usize>,
}

struct Call {
    caller: Thread,
    /// The slots that workers have taken and not finished.
    running: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    is_interrupted: Arc<AtomicBool>,
    is_critical: bool,
}

/// Calls `work(0)` on this thread, and `work(slot)` on a worker for as many of the slots `1..slots` as get one in time.
/// Any slot must therefore be able to finish the job alone. When this returns or panics, no slot is running.
pub(crate) fn run(slots: usize, work: Work<'_>) {
    if slots <= 1 {
        return work(0);
    }
    let call = Arc::new(Call {
        caller: thread::current(),
        running: AtomicUsize::new(0),
        panic: Mutex::new(None),
        is_interrupted: Arc::default(),
        is_critical: critical::is_critical(),
    });
    {
        let _withdraw = Withdraw(&call);
        // SAFETY: a worker uses `work` only between taking a slot and counting it as finished. Dropping `_withdraw`,
        // also during a panic, removes the offer and waits for those slots, before the borrow ends.
        let lent = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
        post(Offer { call: Arc::clone(&call), work: lent, slots: 1..slots });
        work(0);
    }
    if let Some(payload) = call.panic.lock().take() {
        panic::resume_unwind(payload);
    }
}

/// Starts workers only until there are as many as this one offer can use.
fn post(offer: Offer) {
    let wanted = offer.slots.len();
    let mut pool = POOL.lock();
    pool.offers.push(offer);
    HAS_OFFERS.store(true, Ordering::Relaxed);
    let missing = wanted.saturating_sub(pool.workers);
    pool.workers += missing;
    drop(pool);
    for _ in 0..wanted - missing {
        OFFER_POSTED.notify_one();
    }
    for _ in 0..missing {
        if threads::spawn("tensormap", serve).is_err() {
            POOL.lock().workers -= 1;
        }
    }
}

struct Withdraw<'a>(&'a Arc<Call>);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        pool.offers.retain(|offer| !Arc::ptr_eq(&offer.call, self.0));
        HAS_OFFERS.store(!pool.offers.is_empty(), Ordering::Relaxed);
        drop(pool);
        let is_finished = || self.0.running.load(Ordering::Acquire) == 0;
        spin_until(is_finished);
        while !is_finished() {
            self.0.is_interrupted.store(interrupt::is_interrupted(), Ordering::Relaxed);
            thread::park_timeout(interrupt::POLL);
        }
    }
}

/// The life of a worker.
fn serve() {
    let mut pool = POOL.lock();
    loop {
        let Some((call, work, slot)) = pool.take_slot() else {
            if OFFER_POSTED.wait_for(&mut pool, REST).timed_out() && pool.offers.is_empty() {
                pool.workers -= 1;
                return;
            }
            continue;
        };
        drop(pool);
        let help =
            || interrupt::following(&call.is_interrupted, || critical::with(call.is_critical, || work(slot)));
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(help)) {
            *call.panic.lock() = Some(payload);
        }
        if call.running.fetch_sub(1, Ordering::Release) == 1 {
            call.caller.unpark();
        }
        // Calls tend to come one after another.
        spin_until(|| HAS_OFFERS.load(Ordering::Relaxed));
        pool = POOL.lock();
    }
}

impl Pool {
    fn take_slot(&mut self) -> Option<(Arc<Call>, Work<'static>, usize)> {
        let offer = self.offers.first_mut()?;
        let slot = offer.slots.next()?;
        offer.call.running.fetch_add(1, Ordering::Relaxed);
        let taken = (Arc::clone(&offer.call), offer.work, slot);
        if offer.slots.is_empty() {
            self.offers.remove(0);
            HAS_OFFERS.store(!self.offers.is_empty(), Ordering::Relaxed);
        }
        Some(taken)
    }
}

/// Gives up after [`SPIN`].
pub(crate) fn spin_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() && start.elapsed() < SPIN {
        std::hint::spin_loop();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Holds slot 0 until a worker has come, or has had a fair chance to while other tests keep the workers busy.
    fn wait_for(flag: &AtomicBool) {
        let start = Instant::now();
        while !flag.load(Ordering::SeqCst) && start.elapsed() < Duration::from_secs(120) {
            thread::yield_now();
        }
    }

    #[test]
    fn a_panic_on_a_worker_reaches_the_caller() {
        let came = AtomicBool::new(false);
        let outcome = panic::catch_unwind(|| {
            run(2, &|slot| {
                if slot == 0 {
                    return wait_for(&came);
                }
                came.store(true, Ordering::SeqCst);
                panic::resume_unwind(Box::new("from a worker"));
            });
        });
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"from a worker"));
    }

    #[test]
    fn a_worker_is_in_the_critical_section_of_its_caller() {
        let came = AtomicBool::new(false);
        let work = |slot| {
            if slot == 0 {
                return wait_for(&came);
            }
            came.store(true, Ordering::SeqCst);
            assert!(critical::is_critical());
        };
        critical::in_critical_section(|| run(2, &work));
        assert!(came.into_inner() && !critical::is_critical());
    }

    #[test]
    fn many_callers_with_nested_calls_share_a_few_workers() {
        let helpers = Mutex::new(HashSet::new());
        let finished = AtomicUsize::new(0);
        let inner = |slot| {
            if slot == 0 {
                thread::sleep(Duration::from_micros(200));
                finished.fetch_add(1, Ordering::Relaxed);
            } else {
                helpers.lock().insert(thread::current().id());
            }
        };
        let outer = |slot| {
            run(4, &|inner_slot| {
                if slot == 0 {
                    inner(inner_slot)
                }
            })
        };
        thread::scope(|scope| {
            for _ in 0..100 {
                scope.spawn(|| (0..10).for_each(|_| run(4, &outer)));
            }
        });
        assert_eq!(finished.into_inner(), 1000);
        // Other tests may have started more than the three workers that these calls ask for.
        assert!(helpers.into_inner().len() <= 16.max(2 * crate::support::parallel::cores()));
    }
}
