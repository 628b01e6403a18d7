//! The calls of `pages_linux`, on macOS.

use std::ffi::CStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;

use memmap2::MmapOptions;

use super::{Hint, Mapping, Storage};

pub(crate) const TELLS_CACHED_PAGES: bool = true;

pub(crate) fn page_bytes() -> u64 {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

impl Mapping {
    /// Nothing here loads a page without the risk of a signal, so warming reads.
    pub(crate) fn hint(&self, range: Range<u64>, hint: Hint) -> bool {
        let advice = match hint {
            Hint::NoReadAhead => libc::MADV_RANDOM,
            Hint::Unmap => libc::MADV_DONTNEED,
            Hint::HugePages | Hint::Load | Hint::Cold => return false,
        };
        // SAFETY: the pages are this mapping's, and neither advice changes their contents.
        self.pages(range).is_some_and(|(start, length)| unsafe { libc::madvise(start, length, advice) == 0 })
    }

    pub(crate) fn cached_pages(&self, range: Range<u64>) -> Option<Vec<bool>> {
        let (start, length) = self.pages(range)?;
        let mut pages = vec![0u8; length.div_ceil(page_bytes() as usize)];
        // SAFETY: the pages are this mapping's, and `pages` has a byte for each.
        let outcome = unsafe { libc::mincore(start, length, pages.as_mut_ptr().cast()) };
        (outcome == 0)
            .then(|| pages.into_iter().map(|page| i32::from(page) & libc::MINCORE_INCORE != 0).collect())
    }
}

/// Those of the whole process: the system counts none for a thread.
pub(crate) fn major_faults() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes one `rusage`, which is valid as zeros too.
    unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init().ru_majflt as u64
    }
}

/// The system frees cached pages only through a mapping of them.
pub(crate) fn drop_cached(file: &File, range: Range<u64>) {
    let Ok(length @ 1..) = usize::try_from(range.end - range.start) else { return };
    if let Ok(pages) = MmapOptions::new().offset(range.start).len(length).map_raw_read_only(file) {
        // SAFETY: the pages are this mapping's, and come back from the file when any other touches them.
        unsafe { libc::msync(pages.as_mut_ptr().cast(), length, libc::MS_SYNC | libc::MS_INVALIDATE) };
    }
}

/// `mincore` tells everybody the truth.
pub(crate) fn is_own(_: &File) -> bool {
    true
}

pub(crate) fn reads_huge_pages() -> bool {
    false
}

pub(crate) fn storage_of(file: &File) -> Storage {
    let mut status = MaybeUninit::<libc::statfs>::zeroed();
    // SAFETY: the call writes one `statfs`, which is valid as zeros too.
    let status = unsafe {
        libc::fstatfs(file.as_raw_fd(), status.as_mut_ptr());
        status.assume_init()
    };
    let name = CStr::from_bytes_until_nul(bytemuck::cast_slice(&status.f_fstypename)).unwrap_or_default();
    // A FUSE mount may call itself local.
    if name.to_string_lossy().contains("fuse") {
        Storage::Fuse
    } else if status.f_flags & libc::MNT_LOCAL as u32 != 0 {
        Storage::Local
    } else {
        Storage::Network
    }
}
