//! The one read engine. A [`Plan`] decides a read's order, block edges, piece sizes, threads and prefetching.
//!
//! | File | Job |
//! | --- | --- |
//! | `request` | which items are wanted, in which order, and where each belongs |
//! | `decoding` | which bytes hold an item, and the kernel that decodes them |
//! | `sources` | the tensor, or the parts of a split one, that the bytes come from |
//! | `cursor` | one thread's way through a task, from the mapping or by positional reads |
//! | `fill` | runs a plan into memory that native threads can write |
//! | `pieces` | runs a plan a piece at a time, for a caller who copies each piece on, as Kotlin does to an array |

mod cursor;
mod decoding;
mod fill;
mod pieces;
mod request;
mod sources;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

pub use self::decoding::Output;
use self::decoding::{Blocks, Decoding, MAX_BLOCK_ITEMS};
pub use self::pieces::{Piece, Slot};
use self::request::Request;
use self::sources::{Source, Sources};
use super::digests::{ANY_BYTES, DigestPass, SMALL_BYTES};
use super::{Tensor, Usage};
use crate::error::{Error, Result};
use crate::store::ColdRange;
use crate::support::interrupt;

/// Of the result: the least that is worth a second thread, and how much a thread takes at a time.
struct Sharing {
    least_bytes: usize,
    task_bytes: usize,
}

/// Long tasks, so that the kernel sees each as a read in order and reads ahead.
const RANGE_SHARING: Sharing = Sharing { least_bytes: 4 << 20, task_bytes: 2 << 20 };

/// Short tasks, so that the threads of a batch that takes 100 us finish together.
const ROW_SHARING: Sharing = Sharing { least_bytes: 512 << 10, task_bytes: 64 << 10 };

/// How a read is cut up. The fields are those of [`Plan`].
struct Division {
    threads: usize,
    task_items: usize,
    window_bytes: usize,
}

impl Division {
    /// Shares a read that is one task, if that pays. A gather has `row_items` in each row.
    fn among_threads(
        self,
        tensor: &Tensor,
        decoding: &Decoding,
        row_items: Option<usize>,
        is_hashed: bool,
    ) -> Self {
        let Self { task_items: count, mut window_bytes, .. } = self;
        let item_bytes = decoding.output.item_bytes();
        // A task is whole rows where it can be, and else whole blocks.
        let (sharing, unit) = match row_items {
            Some(length) if length * item_bytes <= RANGE_SHARING.task_bytes => (ROW_SHARING, length),
            _ => (
                Sharing { task_bytes: RANGE_SHARING.task_bytes.max(window_bytes), ..RANGE_SHARING },
                MAX_BLOCK_ITEMS,
            ),
        };
        if count * item_bytes < sharing.least_bytes || tensor.bytes.is_sequential() {
            return self;
        }
        let mut task_items = (sharing.task_bytes / item_bytes).next_multiple_of(unit);
        let threads = tensor.threads().min(count.div_ceil(task_items));
        if threads > 1 && is_hashed {
            // Windows are hashed in order, so a thread with several would keep the others waiting. Compressed bytes want long ones.
            if tensor.on_disk.is_none() {
                window_bytes = sharing.task_bytes;
            }
            let window = decoding.blocks.first_blocks(0..count as u64, window_bytes);
            task_items = (window.end as usize / unit).max(1) * unit;
        }
        Self { threads, task_items, window_bytes }
    }
}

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
    sources: Sources<'a>,
    digest: DigestCheck<'a>,
    /// Set if several threads read a range that is not cached.
    cold_range: Option<Box<ColdRange>>,
    /// Whether a row of a gather was not cached, and so all of them have been prefetched.
    is_cold: AtomicBool,
    /// The positions that no [`Slot`] has claimed.
    unclaimed: Mutex<Range<usize>>,
}

/// What is left to do about digests once a read is planned.
enum DigestCheck<'a> {
    Done,
    /// It hashes the bytes as it goes.
    During(Box<DigestPass<'a>>),
    /// It ends by checking those of up to this many bytes.
    After(u64),
}

impl<'a> Plan<'a> {
    /// A read of `count` items from item `first`.
    pub fn range(tensor: &'a Tensor, output: Output, first: u64, count: usize) -> Result<Self> {
        match output {
            Output::Bytes => tensor.check_range("bytes", first, count as u64, tensor.size_in_bytes())?,
            _ => tensor.check_range("elements", first, count as u64, tensor.element_count())?,
        }
        let decoding = Decoding::new(tensor, output)?;
        let bytes = if count == 0 { 0..0 } else { decoding.blocks.bytes_of(first..first + count as u64) };
        let is_a_part = count > 0 && !tensor.is_all_of(&bytes);
        if is_a_part && tensor.is_checked() && tensor.split_by_rows().is_none() {
            let request = Request::Range { first, count };
            return Ok(Self::new(tensor, request, decoding, Sources::of_tensor(tensor), DigestCheck::Done));
        }
        Self::prepare_range(tensor, Request::Range { first, count }, decoding, bytes)
    }

    /// For a range that may need digests, read-ahead or parts. It is out of line, since it would slow the read of a row.
    #[inline(never)]
    fn prepare_range(
        tensor: &'a Tensor,
        request: Request<'a>,
        decoding: Decoding,
        bytes: Range<u64>,
    ) -> Result<Self> {
        let count = request.count();
        if count == 0 && decoding.is_copy() {
            // A tensor that cannot be decoded refuses an empty read too.
            tensor.bytes.read_at(0, &mut []).map_err(|error| tensor.named(error))?;
        }
        let pass = if count > 0 && tensor.is_all_of(&bytes) { start_digest_pass(tensor)? } else { None };
        let (sources, digest) = match pass {
            Some(pass) => (Sources::of_tensor(tensor), DigestCheck::During(pass)),
            None => (Sources::of_range(tensor, bytes)?, DigestCheck::Done),
        };
        Ok(Self::new(tensor, request, decoding, sources, digest))
    }

    /// A gather of `rows` of the first axis, as floats.
    pub fn rows(tensor: &'a Tensor, rows: Cow<'a, [u64]>) -> Result<Self> {
        let length = tensor.check_rows(&rows)?;
        let bytes = length.checked_mul((rows.len() * size_of::<f32>()) as u64);
        if bytes.is_none_or(|bytes| isize::try_from(bytes).is_err()) {
            return Err(tensor.named(Error::invalid_argument("the rows are more than memory holds")));
        }
        let decoding = Decoding::new(tensor, Output::Floats)?;
        let digest = check_for_gather(tensor, &rows)?;
        let length = length as usize;
        let request = if tensor.bytes.is_sequential() && !rows.is_sorted_by(|a, b| a < b) {
            Request::sorted(&rows, length)
        } else {
            Request::Rows { rows, length, places: None }
        };
        Ok(Self::new(tensor, request, decoding, Sources::of_rows(tensor), digest))
    }

    #[inline(always)]
    fn new(
        tensor: &'a Tensor,
        request: Request<'a>,
        decoding: Decoding,
        sources: Sources<'a>,
        digest: DigestCheck<'a>,
    ) -> Self {
        let count = request.count();
        let mut division =
            Division { threads: 1, task_items: count, window_bytes: tensor.bytes.best_read_bytes() };
        let row_items = match &request {
            Request::Rows { length, .. } => Some(*length),
            Request::Range { .. } => None,
        };
        if count * decoding.output.item_bytes() >= ROW_SHARING.least_bytes {
            division = division.among_threads(
                tensor,
                &decoding,
                row_items,
                matches!(digest, DigestCheck::During(_)),
            );
        }
        let Division { threads, task_items, window_bytes } = division;
        let cold_range = match (&request, &tensor.on_disk) {
            (Request::Range { first, .. }, Some(on_disk)) if threads > 1 => {
                ColdRange::of(on_disk, decoding.blocks.bytes_of(*first..first + count as u64)).map(Box::new)
            }
            _ => None,
        };
        Self {
            tensor,
            request,
            decoding,
            threads,
            task_items,
            window_bytes,
            sources,
            digest,
            cold_range,
            is_cold: AtomicBool::new(false),
            unclaimed: Mutex::new(0..count),
        }
    }

    /// What its items are.
    pub fn output(&self) -> Output {
        self.decoding.output
    }

    /// How many items the destination gets.
    #[inline]
    pub fn count(&self) -> usize {
        self.request.destination_count()
    }

    /// How many threads can usefully work on it, the caller's included.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Whether it may fill a pinned array: it calls no source of the caller's, and none of its tasks is long.
    pub fn suits_pinning(&self) -> bool {
        self.reads_only_the_disk() && !(self.tensor.is_on_slow_mount() && self.may_be_long())
    }

    fn reads_only_the_disk(&self) -> bool {
        self.tensor.summary.reads_only_the_disk
    }

    /// Whether `slot` takes its tasks from the end. The helpers of a gather do, so that each core writes the same part
    /// of a reused destination every time, and need not fetch it from another's cache. A range is read in order, and
    /// so are rows that were prefetched, since they arrive in that order.
    fn starts_at_the_end(&self, slot: usize) -> bool {
        slot > 0 && matches!(self.request, Request::Rows { .. }) && !self.is_cold.load(Ordering::Relaxed)
    }

    /// Whether it can take long enough for an interrupt to matter.
    #[inline]
    fn may_be_long(&self) -> bool {
        const MANY_ROWS: usize = 32;
        self.count() * self.output().item_bytes() >= ROW_SHARING.least_bytes
            || !self.reads_only_the_disk()
            || matches!(&self.request, Request::Rows { rows, .. } if rows.len() >= MANY_ROWS)
    }

    /// Copies bytes of `source`. At the first row of a gather that is not cached, it prefetches them all before it waits
    /// for any.
    fn fetch(&self, source: &Source, bytes: Range<u64>, dst: &mut [u8]) -> Result<()> {
        let reader = &source.reader;
        let offset = source.own(bytes).start;
        let named = |error| source.tensor.named(error);
        if let DigestCheck::During(digest) = &self.digest {
            let mut windows = (offset..).step_by(self.window_bytes).zip(dst.chunks_mut(self.window_bytes));
            return windows.try_for_each(|(offset, dst)| {
                digest.read(offset, dst, |dst| reader.copy(offset, dst).map_err(named))
            });
        }
        if self.rows_to_prefetch().is_some() {
            if reader.read_if_cached(offset, dst).map_err(named)? {
                return Ok(());
            }
            self.turn_cold();
        }
        reader.read_at(offset, dst).map_err(named)
    }

    /// To be called after a task, or after all of them. It fails if the bytes that were read cannot be trusted.
    #[inline]
    fn check_result(&self) -> Result<()> {
        if let DigestCheck::After(most_bytes) = self.digest {
            self.tensor.check_digests(most_bytes)?;
        }
        self.sources.check_unchanged()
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

    /// Bytes that are to be hashed are fetched, so that they come once and whole.
    #[inline]
    fn suits_mapping(&self, source: &Source, bytes: Range<u64>) -> bool {
        !matches!(self.digest, DigestCheck::During(_))
            && !self.is_cold.load(Ordering::Relaxed)
            && source.reader.suits_mapping(source.own(bytes))
    }

    #[inline]
    fn note_mapped_time(&self, source: &Source, elapsed: Duration) {
        if source.reader.waited_for_storage(elapsed) {
            self.turn_cold();
        }
    }
}

fn check_for_gather(tensor: &Tensor, rows: &[u64]) -> Result<DigestCheck<'static>> {
    let row_count = tensor.shape()[0];
    // So many rows cost as much as all of them do.
    let most_bytes = if rows.len() as u64 >= row_count { ANY_BYTES } else { SMALL_BYTES };
    let is_left_to_parts = most_bytes == SMALL_BYTES && tensor.split_by_rows().is_some();
    if is_left_to_parts || tensor.is_checked() {
        Ok(DigestCheck::Done)
    } else if tensor.is_best_checked_last() {
        let checks_itself = rows.iter().any(|row| row + 1 == row_count) && tensor.ends_a_checked_stream();
        Ok(if checks_itself { DigestCheck::Done } else { DigestCheck::After(most_bytes) })
    } else {
        tensor.check_digests(most_bytes).map(|()| DigestCheck::Done)
    }
}

/// For a read of all of `tensor`.
#[cold]
fn start_digest_pass(tensor: &Tensor) -> Result<Option<Box<DigestPass<'_>>>> {
    if tensor.is_checked() {
        return Ok(None);
    }
    tensor.start_read_ahead(Usage::WholeRead);
    Ok(DigestPass::start(tensor).map_err(|error| tensor.named(error))?.map(Box::new))
}

/// `rows` exist, and have `length` elements each.
pub(super) fn prefetch_rows(tensor: &Tensor, rows: &[u64], length: u64) {
    let blocks = Blocks::of(tensor.dtype);
    for run in rows.chunk_by(|row, next| row + 1 == *next).take_while(|_| !interrupt::is_interrupted()) {
        let first = run[0] * length;
        tensor.bytes.prefetch(blocks.bytes_of(first..first + run.len() as u64 * length));
    }
}
