//! The calls of `pages_linux`, on Windows. It has none to ask what is cached, or to empty the cache of one file.

use std::fs::File;
use std::ops::Range;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Storage::FileSystem::{
    FILE_REMOTE_PROTOCOL_INFO, FileRemoteProtocolInfo, GetFileInformationByHandleEx,
};
use windows_sys::Win32::System::Memory::VirtualUnlock;

use super::{Hint, Mapping, Storage};

pub(crate) const TELLS_CACHED_PAGES: bool = false;

pub(crate) fn page_bytes() -> u64 {
    4096
}

impl Mapping {
    pub(crate) fn hint(&self, range: Range<u64>, hint: Hint) -> bool {
        let Some((start, length)) = self.pages(range).filter(|_| matches!(hint, Hint::Unmap)) else {
            return false;
        };
        // Unlocking pages that are not locked takes them out of the working set, and reports an error.
        // SAFETY: the pages are this mapping's, and keep their contents.
        unsafe { VirtualUnlock(start, length) };
        true
    }

    pub(crate) fn cached_pages(&self, _: Range<u64>) -> Option<Vec<bool>> {
        None
    }
}

/// The system's count does not tell the faults that read from those that do not.
pub(crate) fn major_faults() -> u64 {
    0
}

pub(crate) fn drop_cached(_: &File, _: Range<u64>) {}

pub(crate) fn is_own(_: &File) -> bool {
    false
}

pub(crate) fn reads_huge_pages() -> bool {
    false
}

/// Only a file of another machine has a remote protocol.
pub(crate) fn storage_of(file: &File) -> Storage {
    let mut protocol = FILE_REMOTE_PROTOCOL_INFO::default();
    let size = size_of_val(&protocol) as u32;
    // SAFETY: the call writes at most `size` bytes, and the handle is open while `file` is borrowed.
    let outcome = unsafe {
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileRemoteProtocolInfo,
            (&raw mut protocol).cast(),
            size,
        )
    };
    if outcome == 0 { Storage::Local } else { Storage::Network }
}
