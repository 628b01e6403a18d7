//! Copying reads of one file through its guarded mapping, and the choice of which reads go that way.
//!
//! The mapping is the fastest way to bytes that are cached and mapped already. It is a poor way to any others: a page
//! fault costs more than a positional read of a row, and faults on uncached pages wait for storage one by one. No
//! system call tells cheaply, and on every file system, what is cached. So the file is divided into chunks, and two
//! bits count the reads of each. The first two reads of a chunk are positional, which together cost about as much as its
//! fault would, and later ones use the mapping. If one of those turns out to wait for storage, all the bits are cleared.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{ByteRows, truncation};
use crate::kernels::Routines;
use crate::sys::{self, GuardedMapping, Identity, Storage};

/// What one fault maps of a cached file, by Linux's default.
const CHUNK_BYTES: u64 = 64 << 10;

/// The bits of the first chunk in a word.
const READ_ONCE: u64 = 0b01;
const READ_TWICE: u64 = 0b10;
const CHUNKS_IN_A_WORD: u64 = 32;

/// A larger file is read positionally. This bounds the bits at 16 MiB.
const MAX_FILE_BYTES: u64 = 4 << 40;

/// How copying reads get at the bytes of a file. Every method gives the same values and the same errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadMethod {
    /// On a local disk, bytes that have been read twice before come from a guarded mapping. Anything else is as `Read`,
    /// and so is everything on macOS.
    Auto,
    /// Positional reads. No signal handler is installed.
    Read,
    /// As `Auto`, but on any file system, and from the first read until one has to wait for storage.
    Map,
}

/// Checkpoints that have one file open share its mapping, so that any of them can evict the file's pages.
static BY_FILE: LazyLock<Mutex<HashMap<Identity, Weak<FileState>>>> = LazyLock::new(Mutex::default);

/// One checkpoint's way to the guarded mapping of a file.
pub(crate) struct MappedReads {
    descriptor: Arc<File>,
    state: Arc<FileState>,
}

struct FileState {
    identity: Identity,
    /// Made at the first read that needs it. `None` inside means that it could not be.
    mapping: OnceLock<Option<GuardedMapping>>,
    /// Two bits for each chunk.
    read_before: Box<[AtomicU64]>,
    /// Where the latest read ended that changed the bits.
    last_end: AtomicU64,
}

impl MappedReads {
    /// `None` if `method` reads this file positionally.
    pub(super) fn new(descriptor: &Arc<File>, identity: Identity, method: ReadMethod) -> Option<Self> {
        let is_wanted = match method {
            // A file of one chunk is not worth a mapping, nor a signal handler.
            ReadMethod::Auto => {
                sys::IS_GUARD_PROVEN
                    && identity.size > CHUNK_BYTES
                    && sys::storage_of(descriptor) == Storage::Local
            }
            ReadMethod::Read => false,
            ReadMethod::Map => true,
        };
        if !is_wanted || identity.size > MAX_FILE_BYTES {
            return None;
        }
        let state = FileState::shared(identity);
        if method == ReadMethod::Map {
            state.set_all(u64::MAX);
        }
        Some(Self { descriptor: Arc::clone(descriptor), state })
    }

    /// Whether to [`read`](Self::read) `range`, which is not empty, from the mapping.
    #[inline]
    pub(crate) fn suits(&self, range: Range<u64>) -> bool {
        // A first pass in order stays positional even within a chunk, so that the kernel goes on reading ahead.
        let continues_a_pass =
            range.start.wrapping_sub(self.state.last_end.load(Ordering::Relaxed)) < CHUNK_BYTES;
        !continues_a_pass
            && self.state.was_read_twice(range)
            && self.mapping().is_some_and(GuardedMapping::is_sound)
    }

    /// Whether to read all of `ranges` from the mapping. Only the first can continue a pass.
    pub(super) fn suits_all(&self, mut ranges: impl Iterator<Item = Range<u64>>) -> bool {
        ranges.next().is_some_and(|first| self.suits(first))
            && ranges.all(|range| self.state.was_read_twice(range))
    }

    /// Touches the byte at `offset`, and says whether it was cached. Short ranges that lie far apart can have been read in
    /// every chunk, and yet leave most pages cold. Asking first keeps a batch of them from faulting one by one.
    pub(super) fn has_cached(&self, offset: u64) -> bool {
        let started = Instant::now();
        let touch = |bytes: &[u8]| std::hint::black_box(bytes[0]);
        self.mapping().and_then(|mapping| mapping.read(offset..offset + 1, touch)).is_some()
            && !self.waited_for_storage(started.elapsed())
    }

    /// Records that `range` was read positionally.
    pub(crate) fn note_read(&self, range: Range<u64>) {
        let end = range.end;
        for (word, shift) in self.state.bits(range) {
            let bits = word.load(Ordering::Relaxed) >> shift;
            if bits & READ_TWICE == 0 {
                let next = if bits & READ_ONCE == 0 { READ_ONCE } else { READ_TWICE };
                word.fetch_or(next << shift, Ordering::Relaxed);
                // Only such a read moves it. Otherwise a later pass that met it would stay positional for good.
                self.state.last_end.store(end, Ordering::Relaxed);
            }
        }
    }

    /// Gives `visit` the bytes of `range`, and says whether they were the file's. If not, [`suits`](Self::suits) says no
    /// from now on, and a positional read gives the true bytes or the true error.
    #[inline]
    pub(crate) fn read(&self, range: Range<u64>, visit: impl FnOnce(&[u8])) -> bool {
        self.read_checked(range.clone(), |bytes| {
            visit(bytes);
            truncation::may_have_zeroed(range.start, bytes)
        })
    }

    /// Gives `visit` the span of `rows`, and says whether it was the file's. It touches no page that lies between them.
    pub(super) fn read_rows(&self, rows: ByteRows, visit: impl FnOnce(&[u8])) -> bool {
        self.read_checked(rows.span(), |bytes| {
            if rows.count > 1 {
                prefetch_short(bytes, rows.start, rows.ranges());
            }
            visit(bytes);
            rows.ranges().any(|row| {
                truncation::may_have_zeroed(
                    row.start,
                    &bytes[(row.start - rows.start) as usize..][..rows.length],
                )
            })
        })
    }

    /// Lays `ranges`, which lie within `span`, end to end in `dst`. The result is as that of [`read`](Self::read).
    pub(super) fn copy_ranges(&self, span: Range<u64>, ranges: &[Range<u64>], mut dst: &mut [u8]) -> bool {
        let started = Instant::now();
        let is_true = self.read_checked(span.clone(), |bytes| {
            prefetch_short(bytes, span.start, ranges.iter().cloned());
            for range in ranges {
                let stored = &bytes[(range.start - span.start) as usize..(range.end - span.start) as usize];
                dst.split_off_mut(..stored.len()).expect("the ranges fit").copy_from_slice(stored);
            }
            // One system call for them all is cheaper than looking at each.
            true
        });
        self.waited_for_storage(started.elapsed());
        is_true
    }

    /// `visit` says whether the file must be asked if it still reaches the end of `range`.
    #[inline]
    fn read_checked(&self, range: Range<u64>, visit: impl FnOnce(&[u8]) -> bool) -> bool {
        let Some(mapping) = self.mapping() else { return false };
        let Some(is_in_doubt) = mapping.read(range.clone(), visit) else { return false };
        // A read, because XFS zeroes the rest of the page before it changes the size, and has only reads wait for that.
        if is_in_doubt && sys::read_exact_at(&self.descriptor, range.end - 1, &mut [0]).is_err() {
            mapping.condemn();
            return false;
        }
        true
    }

    /// Whether this thread, which has just spent `elapsed` on a few pages of the mapping, had to wait for storage. If so,
    /// the kernel has evicted some of the file, and nothing counts as read before any more.
    #[inline]
    pub(crate) fn waited_for_storage(&self, elapsed: Duration) -> bool {
        thread_local! {
            static SEEN_FAULTS: Cell<u64> = const { Cell::new(0) };
        }
        if elapsed < super::STORAGE_WAIT {
            return false;
        }
        // The thread may only have been interrupted. The kernel's count tells. It includes the thread's other faults since
        // the last look, but a false alarm costs only two positional reads of each chunk.
        let faults = sys::major_faults();
        let waited = SEEN_FAULTS.replace(faults) != faults;
        if waited {
            self.state.set_all(0);
        }
        waited
    }

    #[inline]
    fn mapping(&self) -> Option<&GuardedMapping> {
        let state = &self.state;
        state.mapping.get_or_init(|| GuardedMapping::new(&self.descriptor, state.identity.size)).as_ref()
    }
}

/// Starts fetching the `ranges` of `bytes`, which start at `offset`, that are too short for the CPU to see a stream in.
fn prefetch_short(bytes: &[u8], offset: u64, ranges: impl Iterator<Item = Range<u64>>) {
    const SHORT_BYTES: u64 = 2 << 10;
    let prefetch = Routines::get().prefetch;
    for range in ranges.filter(|range| range.end - range.start <= SHORT_BYTES) {
        prefetch(&bytes[(range.start - offset) as usize..(range.end - offset) as usize]);
    }
}

/// Takes `range` of a file out of its guarded mapping, if it has one, and forgets that it was read.
pub(super) fn unmap_pages(identity: Identity, range: Range<u64>) {
    let state = BY_FILE.lock().get(&identity).and_then(Weak::upgrade);
    let Some(state) = state else { return };
    for (word, shift) in state.bits(range.clone()) {
        word.fetch_and(!((READ_ONCE | READ_TWICE) << shift), Ordering::Relaxed);
    }
    if let Some(Some(mapping)) = state.mapping.get() {
        mapping.unmap_pages(range);
    }
}

impl FileState {
    fn shared(identity: Identity) -> Arc<Self> {
        let mut by_file = BY_FILE.lock();
        if let Some(state) = by_file.get(&identity).and_then(Weak::upgrade) {
            return state;
        }
        let words = identity.size.div_ceil(CHUNKS_IN_A_WORD * CHUNK_BYTES);
        let state = Arc::new(Self {
            identity,
            mapping: OnceLock::new(),
            read_before: (0..words).map(|_| AtomicU64::new(0)).collect(),
            last_end: AtomicU64::new(identity.size),
        });
        by_file.insert(identity, Arc::downgrade(&state));
        state
    }

    /// For each chunk that `range` touches, its word and how far its bits are shifted there.
    #[inline]
    fn bits(&self, range: Range<u64>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let chunks = range.start / CHUNK_BYTES..range.end.min(self.identity.size).div_ceil(CHUNK_BYTES);
        chunks.map(|chunk| {
            (&self.read_before[(chunk / CHUNKS_IN_A_WORD) as usize], 2 * (chunk % CHUNKS_IN_A_WORD))
        })
    }

    #[inline]
    fn was_read_twice(&self, range: Range<u64>) -> bool {
        self.bits(range).all(|(word, shift)| word.load(Ordering::Relaxed) >> shift & READ_TWICE != 0)
    }

    fn set_all(&self, bits: u64) {
        self.read_before.iter().for_each(|word| word.store(bits, Ordering::Relaxed));
    }
}

impl Drop for FileState {
    fn drop(&mut self) {
        let mut by_file = BY_FILE.lock();
        // Another state may have taken this one's place already.
        if by_file.get(&self.identity).is_some_and(|state| state.strong_count() == 0) {
            by_file.remove(&self.identity);
        }
    }
}
