//! The one choice between the guarded mapping and a positional read, for copying reads and for kernels that borrow their input.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{DiskRange, MappedReads, ReadAt};
use crate::error::Result;
use crate::support::scratch::with_scratch_of;

/// A row this long is worth a system call of its own.
const LONG_ROW_BYTES: usize = 16 << 10;

/// Shorter rows are copied together first. A copying loop waits for many cache lines at once, and a kernel for one.
const MAPPED_ROW_BYTES: usize = 1 << 10;

/// Equally long ranges of bytes at equal steps. There is at least one, and it is not empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ByteRows {
    pub start: u64,
    pub length: usize,
    pub step: u64,
    pub count: usize,
}

impl ByteRows {
    pub(crate) fn one(range: Range<u64>) -> Self {
        let length = range.end - range.start;
        Self { start: range.start, length: length as usize, step: length, count: 1 }
    }

    /// From the first byte to the last.
    pub(crate) fn span(self) -> Range<u64> {
        self.start..self.start + (self.count as u64 - 1) * self.step + self.length as u64
    }

    pub(crate) fn ranges(self) -> impl Iterator<Item = Range<u64>> {
        let starts = (0..self.count as u64).map(move |row| self.start + row * self.step);
        starts.map(move |start| start..start + self.length as u64)
    }

    /// Its bytes as one row, if there are no gaps.
    pub(crate) fn joined(self) -> Self {
        if self.step == self.length as u64 { Self::one(self.span()) } else { self }
    }
}

/// Reads the bytes of one source, for the length of one read.
pub(crate) struct SourceReader<'a> {
    source: &'a dyn ReadAt,
    /// The guarded mapping of its file, and where the source starts there.
    mapped: Option<(Arc<MappedReads>, u64)>,
}

impl<'a> SourceReader<'a> {
    /// `on_disk` is where `source` lies, if that is known.
    #[inline]
    pub(crate) fn new(source: &'a dyn ReadAt, on_disk: Option<&DiskRange>) -> Self {
        let mapped = on_disk.and_then(|disk| Some((disk.file.mapped_reads()?, disk.range.start)));
        Self { source, mapped }
    }

    /// Gives `visit` the bytes of `rows`, which lie within the source, and the step from one row to the next in them.
    /// It may be called twice, and the second call must undo the first.
    pub(crate) fn borrow_rows(&self, rows: ByteRows, mut visit: impl FnMut(&[u8], usize)) -> Result<()> {
        while !self.try_borrow_rows(rows, &mut visit)? {}
        Ok(())
    }

    /// Calls `visit` once with the bytes of `rows` and their step, and says whether the bytes were true. If not, the mapping has
    /// failed, and every later call reads positionally.
    pub(crate) fn try_borrow_rows(&self, rows: ByteRows, visit: impl FnOnce(&[u8], usize)) -> Result<bool> {
        let joined = rows.joined();
        if let Some((mapped, start)) = &self.mapped
            && (joined.count == 1 || joined.length >= MAPPED_ROW_BYTES)
            && let in_file = (ByteRows { start: start + joined.start, ..joined })
            && mapped.suits_all(in_file.ranges())
            && (joined.count == 1 || mapped.has_cached(in_file.span().end - 1))
        {
            let started = Instant::now();
            let is_true = mapped.read_rows(in_file, |bytes| visit(bytes, rows.step as usize));
            mapped.waited_for_storage(started.elapsed());
            return Ok(is_true);
        }
        with_scratch_of(rows.count * rows.length, |stage| {
            self.read_rows_at(joined, stage)?;
            visit(stage, rows.length);
            Ok(true)
        })
    }

    /// Fills `dst` from the mapping if that suits, and otherwise positionally.
    pub(crate) fn copy(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        let bytes = offset..offset + dst.len() as u64;
        let started = Instant::now();
        if self.suits_mapping(bytes.clone()) && self.read_mapped(bytes, |stored| dst.copy_from_slice(stored))
        {
            self.waited_for_storage(started.elapsed());
            return Ok(());
        }
        self.read_at(offset, dst)
    }

    /// Reads positionally.
    pub(crate) fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        self.source.read_at(offset, dst).map(|()| self.note_read(offset, dst))
    }

    /// Reads positionally, but returns false, perhaps without the bytes, if they were not cached.
    pub(crate) fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
        let is_cached = self.source.read_if_cached(offset, dst)?;
        if is_cached {
            self.note_read(offset, dst);
        }
        Ok(is_cached)
    }

    #[inline]
    pub(crate) fn suits_mapping(&self, bytes: Range<u64>) -> bool {
        self.in_mapping(bytes).is_some_and(|(mapped, range)| mapped.suits(range))
    }

    /// Gives `visit` some bytes in the mapping, and says whether they were true.
    #[inline]
    pub(crate) fn read_mapped(&self, bytes: Range<u64>, visit: impl FnOnce(&[u8])) -> bool {
        self.in_mapping(bytes).is_some_and(|(mapped, range)| mapped.read(range, visit))
    }

    /// Whether a read of the mapping that took `elapsed` had to wait for storage.
    #[inline]
    pub(crate) fn waited_for_storage(&self, elapsed: Duration) -> bool {
        self.mapped.as_ref().is_some_and(|(mapped, _)| mapped.waited_for_storage(elapsed))
    }

    fn read_rows_at(&self, rows: ByteRows, dst: &mut [u8]) -> Result<()> {
        if rows.count > 1 && rows.length < LONG_ROW_BYTES {
            return self.source.read_ranges(&rows.ranges().collect::<Vec<_>>(), dst);
        }
        // The kernel does not read ahead across gaps, so the first row that is not cached has them all prefetched.
        let mut is_prefetched = rows.count == 1;
        for (range, dst) in rows.ranges().zip(dst.chunks_mut(rows.length)) {
            if !is_prefetched {
                if self.read_if_cached(range.start, dst)? {
                    continue;
                }
                rows.ranges().for_each(|range| self.source.prefetch(range));
                is_prefetched = true;
            }
            self.read_at(range.start, dst)?;
        }
        Ok(())
    }

    fn note_read(&self, offset: u64, bytes: &[u8]) {
        if let Some((mapped, range)) = self.in_mapping(offset..offset + bytes.len() as u64) {
            mapped.note_read(range);
        }
    }

    #[inline]
    fn in_mapping(&self, bytes: Range<u64>) -> Option<(&MappedReads, Range<u64>)> {
        let (mapped, start) = self.mapped.as_ref()?;
        Some((mapped, start + bytes.start..start + bytes.end))
    }
}
