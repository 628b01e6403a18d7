//! Runs a plan straight into its destination.

use std::ops::Range;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Plan;
use super::cursor::Cursor;
use crate::error::{Error, Result};
use crate::kernels::{Kernels, Routines};
use crate::support::scratch::{SCRATCH_BYTES, with_scratch};
use crate::support::{interrupt, workers};
use crate::tensor::Kind;

impl Plan<'_> {
    /// Reads everything into `dst`, which is exactly as long as the items and is aligned for them.
    #[inline]
    pub fn fill(&self, dst: &mut [u8]) -> Result<()> {
        let mut fill = || self.fill_for(dst, None).map(drop);
        if self.may_be_long() { interrupt::watching(fill) } else { fill() }
    }

    /// Reads into `dst`, but starts no task once `limit` has passed, and says whether the read is done. If not, the
    /// next call goes on with it. No interrupt ends it.
    pub fn fill_for(&self, dst: &mut [u8], limit: Option<Duration>) -> Result<bool> {
        assert_eq!(dst.len(), self.count() * self.output().item_bytes());
        let outcome = if dst.is_empty() {
            Ok(true)
        } else if self.request.is_sorted_gather() {
            self.fill_sorted(dst).map(|()| true)
        } else if self.task_items >= self.count() {
            self.fill_task(0, dst).map(|()| true)
        } else {
            self.fill_tasks(dst, limit.map(|limit| Instant::now() + limit))
        };
        let is_done = outcome.map_err(|error| self.tensor.named(error))?;
        self.check_result().map(|()| is_done)
    }

    /// Reads the positions from `first` on into all of `dst`.
    #[inline]
    fn fill_task(&self, first: usize, dst: &mut [u8]) -> Result<()> {
        let mut cursor = Cursor::default();
        cursor.task = first..first + dst.len() / self.output().item_bytes();
        if !self.writes_past_cache() {
            return with_scratch(|stage| cursor.read(self, stage, dst));
        }
        let copy_past_cache = Routines::get().copy_past_cache;
        with_scratch(|decoded| {
            with_scratch(|stage| {
                dst.chunks_mut(decoded.len()).try_for_each(|dst| {
                    let decoded = &mut decoded[..dst.len()];
                    cursor.read(self, stage, decoded).map(|()| copy_past_cache(decoded, dst))
                })
            })
        })
    }

    /// Whether computed items are so many that the first would have left the CPU's caches before the last is written.
    /// Fetching each line only to fill it would then slow the read down.
    #[inline]
    fn writes_past_cache(&self) -> bool {
        const LEAST_BYTES: usize = 64 << 20;
        let is_computed = !self.decoding.is_copy() || matches!(self.tensor.kind, Kind::Derived(_));
        is_computed
            && self.window_bytes <= SCRATCH_BYTES
            && self.count() * self.output().item_bytes() >= LEAST_BYTES
            && Kernels::get().gains_by_copying_past_cache
    }

    /// After a failure no new task starts. The error is that of the earliest task that failed.
    fn fill_tasks(&self, dst: &mut [u8], deadline: Option<Instant>) -> Result<bool> {
        let item_bytes = self.output().item_bytes();
        let Range { start, end } = self.unclaimed.lock().clone();
        let tasks = (start..end).step_by(self.task_items);
        let tasks = Mutex::new(
            tasks.zip(dst[start * item_bytes..end * item_bytes].chunks_mut(self.task_items * item_bytes)),
        );
        let claim =
            |slot| if self.starts_at_the_end(slot) { tasks.lock().next_back() } else { tasks.lock().next() };
        let failures = Mutex::new(Vec::<(usize, Error)>::new());
        let work = |slot| {
            while let Some((first, dst)) = claim(slot) {
                if let Err(error) = self.fill_task(first, dst).and_then(|()| interrupt::check()) {
                    failures.lock().push((first, error));
                    tasks.lock().by_ref().for_each(drop);
                }
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    break;
                }
            }
        };
        workers::run(self.threads, &work);
        if let Some((_, error)) = failures.into_inner().into_iter().min_by_key(|(first, _)| *first) {
            return Err(error);
        }
        let mut left = tasks.into_inner();
        let left_count = left.len();
        let Some((first, _)) = left.next() else { return Ok(true) };
        *self.unclaimed.lock() = first..end.min(first + left_count * self.task_items);
        Ok(false)
    }

    /// Reads each row into its first place, and copies it from there to any others.
    fn fill_sorted(&self, dst: &mut [u8]) -> Result<()> {
        let item_bytes = self.output().item_bytes();
        let mut cursor = Cursor::default();
        cursor.task = 0..self.request.count();
        with_scratch(|stage| {
            while !cursor.task.is_empty() {
                let position = cursor.task.start;
                let row_bytes = self.request.adjacent_from(position) * item_bytes;
                let mut places = (0..).map_while(|repeat| self.request.place(position, repeat));
                let start = places.next().expect("every row has a place") * item_bytes;
                cursor.read(self, stage, &mut dst[start..start + row_bytes])?;
                places.for_each(|place| dst.copy_within(start..start + row_bytes, place * item_bytes));
            }
            Ok(())
        })
    }
}
