//! Bytes that can be read at any position: a file, memory, or a decoder over either.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use super::{ByteRows, DiskRange, RemoteFile};
use crate::error::{Error, Result};
use crate::support::scratch::SCRATCH_BYTES;

/// Bytes that any thread can read at any position.
pub(crate) trait ReadAt: Send + Sync {
    /// How many bytes there are. It never changes.
    fn size(&self) -> u64;

    /// Fills `dst` from `offset`, or fails. A range past the end is an error, never a short read.
    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()>;

    /// Whether reading out of order costs far more than reading in order, as in a deflate stream.
    fn is_sequential(&self) -> bool {
        false
    }

    /// How many bytes to ask for at once, where there is a choice.
    fn best_read_bytes(&self) -> usize {
        SCRATCH_BYTES
    }

    /// Lays `ranges` end to end in `dst`, which is exactly as long as they are together.
    fn read_ranges(&self, ranges: &[Range<u64>], dst: &mut [u8]) -> Result<()> {
        read_each(self, ranges, dst)
    }

    /// Whether [`read_ranges`](Self::read_ranges) takes many short ranges about as quickly as one long one.
    fn is_quick_with_ranges(&self) -> bool {
        false
    }

    /// Fills `dst` with the 4-byte items of `rows`, column by column, if it has a quick way to. Says whether it had.
    fn read_transposed(&self, _rows: ByteRows, _dst: &mut [u8]) -> Result<bool> {
        Ok(false)
    }

    /// Fills `dst` from `offset`, but returns false, perhaps without the bytes, if they were not cached.
    fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
        self.read_at(offset, dst).map(|()| true)
    }

    /// A hint that `range` is about to be read.
    fn prefetch(&self, range: Range<u64>) {
        let _ = range;
    }

    /// Where these very bytes lie in a local file, if they do. Only such bytes can be mapped, warmed and evicted.
    fn on_disk(&self) -> Option<DiskRange> {
        None
    }

    /// Itself, if it is a whole file on a server.
    fn remote(self: Arc<Self>) -> Option<Arc<RemoteFile>> {
        None
    }
}

/// [`ReadAt::read_ranges`], one read for each range.
pub(crate) fn read_each(
    source: &(impl ReadAt + ?Sized),
    ranges: &[Range<u64>],
    mut dst: &mut [u8],
) -> Result<()> {
    ranges.iter().try_for_each(|range| {
        let part = dst.split_off_mut(..(range.end - range.start) as usize);
        source.read_at(range.start, part.ok_or_else(|| Error::invalid_argument("the ranges do not fit"))?)
    })
}

impl ReadAt for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        let range = checked_range("a read", offset, dst.len() as u64, self.size())?;
        dst.copy_from_slice(&self[range.start as usize..range.end as usize]);
        Ok(())
    }
}

/// The range of `length` bytes at `offset`, or the error that says `what` lies past the end of the file.
pub(crate) fn checked_range(what: &str, offset: u64, length: u64, size: u64) -> Result<Range<u64>> {
    match offset.checked_add(length) {
        Some(end) if end <= size => Ok(offset..end),
        _ => Err(Error::truncated(what, u128::from(offset) + u128::from(length), size)),
    }
}

impl dyn ReadAt + '_ {
    /// Reads `what`, checking that it lies inside before allocating. The caller bounds `length` by a limit.
    pub(crate) fn read_vec(&self, what: &str, offset: u64, length: u64) -> Result<Vec<u8>> {
        checked_range(what, offset, length, self.size())?;
        let length = usize::try_from(length).map_err(|_| Error::limit(what, length, usize::MAX))?;
        let mut bytes = bytemuck::allocation::try_zeroed_vec(length)
            .map_err(|()| io::Error::new(io::ErrorKind::OutOfMemory, format!("no memory for {what}")))?;
        self.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads `what`, of a fixed size.
    pub(crate) fn read_array<const N: usize>(&self, what: &str, offset: u64) -> Result<[u8; N]> {
        checked_range(what, offset, N as u64, self.size())?;
        let mut bytes = [0; N];
        self.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }
}

/// A range of another source. It is also an unbuffered [`Read`] and [`Seek`], for libraries that want those.
#[derive(Clone)]
pub(crate) struct Slice {
    source: Arc<dyn ReadAt>,
    range: Range<u64>,
    position: u64,
}

impl Slice {
    pub(crate) fn new(source: &Arc<dyn ReadAt>, offset: u64, length: u64) -> Result<Self> {
        let range = checked_range("the data", offset, length, source.size())?;
        Ok(Self { source: Arc::clone(source), range, position: 0 })
    }

    pub(crate) fn whole(source: &Arc<dyn ReadAt>) -> Self {
        Self { source: Arc::clone(source), range: 0..source.size(), position: 0 }
    }
}

impl ReadAt for Slice {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        checked_range("a read", offset, dst.len() as u64, self.size())?;
        self.source.read_at(self.range.start + offset, dst)
    }

    fn is_sequential(&self) -> bool {
        self.source.is_sequential()
    }

    fn best_read_bytes(&self) -> usize {
        self.source.best_read_bytes()
    }

    fn read_ranges(&self, ranges: &[Range<u64>], dst: &mut [u8]) -> Result<()> {
        let shift = |range: &Range<u64>| {
            checked_range("a read", range.start, range.end - range.start, self.size())?;
            Ok(self.range.start + range.start..self.range.start + range.end)
        };
        self.source.read_ranges(&ranges.iter().map(shift).collect::<Result<Vec<_>>>()?, dst)
    }

    fn is_quick_with_ranges(&self) -> bool {
        self.source.is_quick_with_ranges()
    }

    fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
        checked_range("a read", offset, dst.len() as u64, self.size())?;
        self.source.read_if_cached(self.range.start + offset, dst)
    }

    fn prefetch(&self, range: Range<u64>) {
        let place = |offset: u64| self.range.start + offset.min(self.size());
        self.source.prefetch(place(range.start)..place(range.end));
    }

    fn on_disk(&self) -> Option<DiskRange> {
        Some(self.source.on_disk()?.slice(self.range.clone()))
    }
}

impl Read for Slice {
    fn read(&mut self, dst: &mut [u8]) -> io::Result<usize> {
        let count = self.size().saturating_sub(self.position).min(dst.len() as u64) as usize;
        if count > 0 {
            self.read_at(self.position, &mut dst[..count])?;
            self.position += count as u64;
        }
        Ok(count)
    }
}

impl Seek for Slice {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or_else(|| Error::malformed("an offset points outside the file"))?;
        Ok(self.position)
    }
}
