//! Loops whose items run on several threads.

#![forbid(unsafe_code)]

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

use super::{interrupt, workers};
use crate::error::{Error, Result};

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Runs `work` on every item, on up to `threads` threads, the caller's among them.
///
/// After a failure or an interrupt no new item starts. The error returned is that of the earliest item, as in a plain loop.
pub(crate) fn for_each<T>(
    threads: usize,
    mut items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let work = |item| interrupt::check().and_then(|()| work(item));
    let threads = threads.min(items.len());
    if threads <= 1 {
        return items.try_for_each(work);
    }
    let state = Mutex::new((items.enumerate(), None::<(usize, Error)>));
    let next = || {
        let (items, failure) = &mut *state.lock();
        if failure.is_none() { items.next() } else { None }
    };
    let drain = |_slot| {
        while let Some((position, item)) = next() {
            if let Err(error) = work(item) {
                let failure = &mut state.lock().1;
                if failure.as_ref().is_none_or(|(earliest, _)| position < *earliest) {
                    *failure = Some((position, error));
                }
            }
        }
    };
    workers::run(threads, &drain);
    state.into_inner().1.map_or(Ok(()), |(_, error)| Err(error))
}

/// Runs `work` on every item as [`for_each`] does, and gives the results in order.
pub(crate) fn map<T, R: Send>(
    threads: usize,
    items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results: Vec<Option<R>> = (0..items.len()).map(|_| None).collect();
    for_each(threads, items.zip(&mut results), |(item, result)| {
        work(item).map(|value| *result = Some(value))
    })?;
    Ok(results.into_iter().flatten().collect())
}
