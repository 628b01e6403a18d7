//! Positional reads of a file on the local disk.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::{DiskFile, DiskRange, ReadAt, STORAGE_WAIT, checked_range, read_each, truncation};
use crate::error::{Error, Result};
use crate::support::interrupt;
use crate::sys::{self, Storage};

/// After a read this long, asking for the file's size costs less than looking for the zeros of a cut.
const LONG_READ_BYTES: usize = 256 << 10;

/// The most that one system call reads, which an interrupt has to wait for.
const PIECE_BYTES: usize = 512 << 10;

/// Beside copying this many ranges, asking whether one is cached takes no time.
const MANY_RANGES: usize = 16;

/// A slow copy from the page cache manages this.
const BYTES_PER_NANOSECOND: u64 = 4;

impl ReadAt for DiskFile {
    fn size(&self) -> u64 {
        self.identity().size
    }

    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        checked_range("a read", offset, dst.len() as u64, self.size()).map_err(|e| e.in_file(self.path()))?;
        let descriptor = self.descriptor()?;
        for (offset, piece) in (offset..).step_by(PIECE_BYTES).zip(dst.chunks_mut(PIECE_BYTES)) {
            interrupt::check()?;
            sys::read_exact_at(&descriptor, offset, piece).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => self.shrunk(),
                _ => Error::from(error).in_file(self.path()),
            })?;
        }
        self.check_not_cut(offset, dst)
    }

    fn read_ranges(&self, ranges: &[Range<u64>], dst: &mut [u8]) -> Result<()> {
        interrupt::check()?;
        let start = ranges.iter().map(|range| range.start).min().unwrap_or(0);
        let end = ranges.iter().map(|range| range.end).max().unwrap_or(0);
        let mapped = self.mapped_reads();
        if let Some(mapped) = &mapped
            && start < end
            && mapped.suits_all(ranges.iter().cloned())
            && (ranges.len() < MANY_RANGES || mapped.has_cached(end - 1))
            && mapped.copy_ranges(start..end, ranges, dst)
        {
            return Ok(());
        }
        if self.kernel_copies(ranges, dst)? {
            self.check_still_reaches(end)?;
        } else {
            read_each(self, ranges, dst)?;
        }
        if let Some(mapped) = mapped {
            ranges.iter().for_each(|range| mapped.note_read(range.clone()));
        }
        Ok(())
    }

    fn is_quick_with_ranges(&self) -> bool {
        cfg!(target_os = "linux")
    }

    fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
        match self.hides_cache.get() {
            // Such are overlayfs and tmpfs. Reading takes so little longer than asking that its time is the answer.
            Some(Storage::Local) => {
                let started = Instant::now();
                self.read_at(offset, dst)?;
                let copying = Duration::from_nanos(dst.len() as u64 / BYTES_PER_NANOSECOND);
                Ok(started.elapsed() < STORAGE_WAIT + copying)
            }
            // One wait for a server costs more than prefetching a whole batch in vain.
            Some(_) => Ok(false),
            None => {
                let descriptor = self.descriptor()?;
                match sys::read_if_cached(&descriptor, offset, dst) {
                    Some(true) => self.check_not_cut(offset, dst).map(|()| true),
                    Some(false) => Ok(false),
                    None => {
                        self.hides_cache.get_or_init(|| sys::storage_of(&descriptor));
                        self.read_if_cached(offset, dst)
                    }
                }
            }
        }
    }

    fn prefetch(&self, range: Range<u64>) {
        if let Ok(descriptor) = self.descriptor() {
            sys::prefetch(&descriptor, range);
        }
    }

    fn on_disk(&self) -> Option<DiskRange> {
        Some(DiskRange { file: self.this.upgrade()?, range: 0..self.size() })
    }
}

impl DiskFile {
    /// Fails if the file was cut under the read that just gave `bytes`.
    fn check_not_cut(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= LONG_READ_BYTES || truncation::may_have_zeroed(offset, bytes) {
            self.check_still_reaches(offset + bytes.len() as u64)?;
        }
        Ok(())
    }

    /// Has the kernel copy many short ranges from the mapping in a few system calls, and says whether it did.
    #[cfg(target_os = "linux")]
    fn kernel_copies(&self, ranges: &[Range<u64>], dst: &mut [u8]) -> Result<bool> {
        let [first, _, _, .., last] = ranges else { return Ok(false) };
        let Ok(mapping) = self.mapping() else { return Ok(false) };
        let is_cached =
            self.read_if_cached(first.start, &mut [0])? && self.read_if_cached(last.start, &mut [0])?;
        if !is_cached && !mapping.prefetch_ranges(ranges) {
            ranges.iter().for_each(|range| self.prefetch(range.clone()));
        }
        Ok(mapping.copy_ranges(ranges, dst))
    }

    #[cfg(not(target_os = "linux"))]
    fn kernel_copies(&self, _: &[Range<u64>], _: &mut [u8]) -> Result<bool> {
        Ok(false)
    }
}
