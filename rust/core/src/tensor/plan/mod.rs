//! The one read engine. A [`Plan`] decides a read's order, block edges, piece sizes, threads and prefetching.
//!
//! | File | Job |
//! | --- | --- |
//! | `request` | which items are wanted, in which order, and where each belongs |
//! | `decoding` | which bytes hold an item, and the kernel that decodes them |
//! | `cursor` | one thread's way through a task, from the mapping or by positional reads |
//! | `fill` | runs a plan into memory that native threads can write |
//! | `pieces` | runs a plan a piece at a time, for a caller who copies each piece on, as Kotlin does to an array |

mod cursor;
mod decoding;
mod fill;
mod pieces;
mod request;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

pub use self::decoding::Output;
use self::decoding::{Blocks, Decoding, MAX_BLOCK_ITEMS};
pub use self::pieces::{Lane, Piece};
use self::request::Request;
use super::{Meaning, Tensor};
use crate::error::{Error, Result};
use crate::store::MappedReads;

/// Of the result: the least that is worth a second thread, and how much a thread takes at a time.
struct Sharing {
    least_bytes: usize,
    task_bytes: usize,
}

/// Long tasks, so that the kernel sees each as a read in order and reads ahead.
const RANGE_SHARING: Sharing = Sharing { least_bytes: 4 << 20, task_bytes: 2 << 20 };

/// Short tasks, so that the threads of a batch that takes 100 us finish together.
const ROW_SHARING: Sharing = Sharing { least_bytes: 512 << 10, task_bytes: 64 << 10 };

/// One checked read of a tensor. It is run once, by [`fill`](Self::fill) or by [`next_piece`](Self::next_piece).
pub struct Plan<'a> {
    tensor: &'a Tensor,
    request: Request<'a>,
    decoding: Decoding,
    threads: usize,
    /// The positions in a task.
    task_items: usize,
    /// The most stored bytes that are fetched at once.
    window_bytes: usize,
    /// The guarded mapping of the tensor's file, and where the tensor starts in it.
    mapped: Option<(Arc<MappedReads>, u64)>,
    /// Whether a row of a gather was not cached, and so all of them have been prefetched.
    is_cold: AtomicBool,
    /// The positions that no [`Lane`] has claimed.
    unclaimed: Mutex<Range<usize>>,
}

impl<'a> Plan<'a> {
    /// A read of `count` items from item `first`.
    pub fn range(tensor: &'a Tensor, output: Output, first: u64, count: usize) -> Result<Self> {
        match output {
            Output::Bytes => tensor.check_range("bytes", first, count as u64, tensor.size_in_bytes())?,
            _ => tensor.check_range("elements", first, count as u64, tensor.element_count())?,
        }
        let plan = Self::new(tensor, output, Request::Range { first, count })?;
        if count == 0 && plan.decoding.is_copy() {
            // A tensor that cannot be decoded refuses an empty read too.
            tensor.bytes.read_at(0, &mut []).map_err(|error| tensor.named(error))?;
        }
        Ok(plan)
    }

    /// A gather of `rows` of the first axis, as floats.
    pub fn rows(tensor: &'a Tensor, rows: Cow<'a, [u64]>) -> Result<Self> {
        let length = tensor.check_rows(&rows)?;
        let bytes = length.checked_mul((rows.len() * size_of::<f32>()) as u64);
        if bytes.is_none_or(|bytes| isize::try_from(bytes).is_err()) {
            return Err(tensor.named(Error::invalid_argument("the rows are more than memory holds")));
        }
        let length = length as usize;
        let request = if tensor.bytes.is_sequential() && !rows.is_sorted_by(|a, b| a < b) {
            Request::sorted(&rows, length)
        } else {
            Request::Rows { rows, length, places: None }
        };
        Self::new(tensor, Output::Floats, request)
    }

    #[inline]
    fn new(tensor: &'a Tensor, output: Output, request: Request<'a>) -> Result<Self> {
        if output == Output::Floats || tensor.meaning == Meaning::DecodedCodes {
            tensor.check_not_codes()?;
        }
        let decoding = Decoding::new(tensor, output)?;
        let count = request.count();
        let window_bytes = tensor.bytes.best_read_bytes();
        // A task is whole rows where it can be, and else whole blocks.
        let (sharing, unit) = match &request {
            Request::Rows { length, .. } if length * output.item_bytes() <= RANGE_SHARING.task_bytes => {
                (ROW_SHARING, *length)
            }
            _ => (
                Sharing { task_bytes: RANGE_SHARING.task_bytes.max(window_bytes), ..RANGE_SHARING },
                MAX_BLOCK_ITEMS,
            ),
        };
        let allowed_threads = tensor.settings().threads;
        let (threads, task_items) = if allowed_threads == 1
            || count * output.item_bytes() < sharing.least_bytes
            || tensor.bytes.is_sequential()
        {
            (1, count)
        } else {
            let task_items = (sharing.task_bytes / output.item_bytes()).next_multiple_of(unit);
            (allowed_threads.min(count.div_ceil(task_items)), task_items)
        };
        let mapped =
            tensor.on_disk.as_ref().and_then(|disk| Some((disk.file.mapped_reads()?, disk.range.start)));
        Ok(Self {
            tensor,
            request,
            decoding,
            threads,
            task_items,
            window_bytes,
            mapped,
            is_cold: AtomicBool::new(false),
            unclaimed: Mutex::new(0..count),
        })
    }

    /// What its items are.
    pub fn output(&self) -> Output {
        self.decoding.output
    }

    /// How many items the destination gets.
    pub fn count(&self) -> usize {
        self.request.destination_count()
    }

    /// How many threads can usefully work on it, the caller's included.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Whether it only reads local files. It then calls no code of the caller's, such as a source or a logger.
    pub fn reads_only_the_disk(&self) -> bool {
        self.tensor.reads_only_the_disk()
    }

    /// Whether `lane` takes its tasks from the end. The helpers of a gather do, so that each core writes the same part
    /// of a reused destination every time, and need not fetch it from another's cache. A range is read in order, and
    /// so are rows that were prefetched, since they arrive in that order.
    fn starts_at_the_end(&self, lane: usize) -> bool {
        lane > 0 && matches!(self.request, Request::Rows { .. }) && !self.is_cold.load(Ordering::Relaxed)
    }

    /// Reads the tensor's bytes positionally. At the first row of a gather that is not cached, it prefetches them all
    /// before it waits for any.
    fn fetch(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        let bytes = &self.tensor.bytes;
        if self.rows_to_prefetch().is_none() {
            bytes.read_at(offset, dst)?;
        } else if !bytes.read_if_cached(offset, dst)? {
            self.turn_cold();
            bytes.read_at(offset, dst)?;
        }
        if let Some((mapped, start)) = &self.mapped {
            mapped.note_read(start + offset..start + offset + dst.len() as u64);
        }
        Ok(())
    }

    fn rows_to_prefetch(&self) -> Option<(&[u64], usize)> {
        match &self.request {
            Request::Rows { rows, length, .. } if rows.len() > 1 && !self.is_cold.load(Ordering::Relaxed) => {
                Some((rows, *length))
            }
            _ => None,
        }
    }

    fn turn_cold(&self) {
        if let Some((rows, length)) = self.rows_to_prefetch()
            && !self.is_cold.swap(true, Ordering::Relaxed)
        {
            prefetch_rows(self.tensor, rows, length as u64);
        }
    }

    #[inline]
    fn suits_mapping(&self, bytes: Range<u64>) -> bool {
        let Some((mapped, start)) = &self.mapped else { return false };
        !self.is_cold.load(Ordering::Relaxed) && mapped.suits(start + bytes.start..start + bytes.end)
    }

    /// Lends `visit` some of the tensor's bytes in the mapping, and says whether they were true.
    #[inline]
    fn read_mapped(&self, bytes: Range<u64>, visit: impl FnOnce(&[u8])) -> bool {
        let Some((mapped, start)) = &self.mapped else { return false };
        mapped.read(start + bytes.start..start + bytes.end, visit)
    }

    fn note_mapped_time(&self, elapsed: Duration) {
        if self.mapped.as_ref().is_some_and(|(mapped, _)| mapped.waited_for_storage(elapsed)) {
            self.turn_cold();
        }
    }
}

/// `rows` exist, and have `length` elements each.
pub(super) fn prefetch_rows(tensor: &Tensor, rows: &[u64], length: u64) {
    let blocks = Blocks::of(tensor.dtype);
    for run in rows.chunk_by(|row, next| row + 1 == *next) {
        let first = run[0] * length;
        tensor.bytes.prefetch(blocks.bytes_of(first..first + run.len() as u64 * length));
    }
}
