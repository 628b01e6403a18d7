//! Fills the page cache in huge pages, for a long read of a local file that is not cached.
//!
//! Threads that take turns along a file confuse the kernel's read-ahead, which then keeps the disk idle for half of the time.
//! A fault in a mapping that asks for huge pages always reads its own 2 MiB and starts on the next.

use std::ops::Range;

use super::DiskRange;
use crate::sys::{self, HUGE_PAGE_BYTES, Hint, Mapping, Storage};

/// The bytes themselves are still read by position, so this only changes how fast they come.
pub(crate) struct ColdRange {
    mapping: Mapping,
    /// Where the tensor starts in the file.
    start: u64,
    /// The first huge page that lies wholly after the start of the read. What precedes a read may have been evicted on purpose.
    first_page: u64,
}

impl ColdRange {
    /// For a read of `bytes` of `tensor`. `None` if they seem to be cached, or the system has no such faults.
    pub(crate) fn of(tensor: &DiskRange, bytes: Range<u64>) -> Option<Self> {
        let DiskRange { file, range } = tensor.slice(bytes);
        let first_page = range.start.next_multiple_of(HUGE_PAGE_BYTES);
        let descriptor = file.descriptor().ok()?;
        if first_page >= range.end
            || !sys::reads_huge_pages()
            || sys::storage_of(&descriptor) != Storage::Local
        {
            return None;
        }
        let end = range.end.next_multiple_of(HUGE_PAGE_BYTES);
        let mapping = Mapping::shared(&descriptor, end).ok()?;
        // The start may have been read ahead, and the end with a header that follows it.
        let sample = range.end - (range.end - range.start).div_ceil(4);
        let is_cold = mapping.cached_pages(sample..sample + 1)? == [false];
        (is_cold && mapping.hint(first_page..end, Hint::HugePages)).then_some(Self {
            mapping,
            start: tensor.range.start,
            first_page,
        })
    }

    /// Waits until `bytes` of the tensor are cached. The read that follows reports any failure.
    pub(crate) fn load(&self, bytes: Range<u64>) {
        let range = self.first_page.max(self.start + bytes.start)..self.start + bytes.end;
        self.mapping.hint(range.clone(), Hint::Load);
        self.mapping.hint(range, Hint::Unmap);
    }
}
