//! Looking into the page cache, filling it and emptying it. Each system has a module with the same calls.

use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use super::seccomp::OptionalCall;
use super::{HUGE_PAGE_BYTES, Hint, Mapping, Storage};

/// Whether [`Mapping::cached_pages`] can answer on this system.
pub(crate) const TELLS_CACHED_PAGES: bool = true;

/// systemd's `@system-service` lacks it.
static MINCORE: OptionalCall = OptionalCall::new(libc::SYS_mincore);

pub(crate) fn page_bytes() -> u64 {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

impl Mapping {
    /// Gives `hint` for every page that `range` touches, and says whether the kernel followed it.
    pub(crate) fn hint(&self, range: Range<u64>, hint: Hint) -> bool {
        if matches!(hint, Hint::Load) && !passes_on_advice() {
            return false;
        }
        let advice = match hint {
            Hint::NoReadAhead => libc::MADV_RANDOM,
            Hint::HugePages => libc::MADV_HUGEPAGE,
            Hint::Load => libc::MADV_POPULATE_READ,
            Hint::Cold => libc::MADV_COLD,
            Hint::Unmap => libc::MADV_DONTNEED,
        };
        // SAFETY: the pages are this mapping's, and a read-only file mapping has no private changes to lose.
        // `Load` fails where touching a page would raise a signal.
        self.pages(range).is_some_and(|(start, length)| unsafe { libc::madvise(start, length, advice) == 0 })
    }

    /// Whether each page that `range` touches is cached, as the kernel tells it. It says yes to all of them unless
    /// this process owns the file or could write to it. `None` where a sandbox forbids the question.
    pub(crate) fn cached_pages(&self, range: Range<u64>) -> Option<Vec<bool>> {
        if !MINCORE.is_safe_to_make() {
            return None;
        }
        let (start, length) = self.pages(range)?;
        let mut pages = vec![0u8; length.div_ceil(page_bytes() as usize)];
        // SAFETY: the pages are this mapping's, and `pages` has a byte for each.
        let outcome = unsafe { libc::mincore(start, length, pages.as_mut_ptr()) };
        (outcome == 0).then(|| pages.into_iter().map(|page| page & 1 == 1).collect())
    }
}

/// qemu-user, which runs containers of another architecture, answers that it has followed any advice. So it would claim to
/// have loaded pages that it has not. A kernel refuses advice that does not exist.
fn passes_on_advice() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: the range is empty.
        unsafe { libc::madvise(std::ptr::null_mut(), 0, -1) != 0 }
    });
    *ANSWER
}

/// How many of this thread's page faults have had to read from storage.
pub(crate) fn major_faults() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes one `rusage`, which is valid as zeros too.
    unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init().ru_majflt as u64
    }
}

/// Frees the cached pages that lie wholly inside `range`, are clean, and are mapped by no process.
pub(crate) fn drop_cached(file: &File, range: Range<u64>) {
    // To the kernel, a length of zero means the rest of the file.
    if let (Ok(offset), Ok(length @ 1..)) = (range.start.try_into(), (range.end - range.start).try_into()) {
        // SAFETY: the call takes no pointer, and the descriptor is open while `file` is borrowed.
        unsafe { libc::posix_fadvise(file.as_raw_fd(), offset, length, libc::POSIX_FADV_DONTNEED) };
    }
}

pub(crate) fn is_own(file: &File) -> bool {
    // SAFETY: the call takes no pointer.
    file.metadata().is_ok_and(|metadata| metadata.uid() == unsafe { libc::geteuid() })
}

/// Whether a fault under [`Hint::HugePages`] can read [`HUGE_PAGE_BYTES`] at once. It also depends on the file system.
pub(crate) fn reads_huge_pages() -> bool {
    static ANSWER: LazyLock<Option<bool>> = LazyLock::new(|| {
        let size = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").ok()?;
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").ok()?;
        let mut version = release.split('.').map(|number| number.parse::<u32>().ok());
        Some(size.trim().parse() == Ok(HUGE_PAGE_BYTES) && (version.next()??, version.next()??) >= (5, 18))
    });
    *ANSWER == Some(true)
}

pub(crate) fn storage_of(file: &File) -> Storage {
    let mut status = MaybeUninit::<libc::statfs>::zeroed();
    // SAFETY: the call writes one `statfs`, which is valid as zeros too.
    let magic = unsafe {
        libc::fstatfs(file.as_raw_fd(), status.as_mut_ptr());
        status.assume_init().f_type as u32
    };
    storage_with_magic(magic)
}

/// The numbers are those of `linux/magic.h`, and for file systems outside the kernel those of coreutils' `stat.c`.
fn storage_with_magic(magic: u32) -> Storage {
    match magic {
        // ext4, XFS, Btrfs, F2FS, tmpfs, overlayfs, EROFS, SquashFS
        0xEF53 | 0x5846_5342 | 0x9123_683E | 0xF2F5_2010 | 0x0102_1994 | 0x794C_7630 | 0xE0F5_E1E2
        | 0x7371_7368 => Storage::Local,
        0x6573_5546 => Storage::Fuse,
        // NFS, three versions of SMB, Ceph, 9P, two of AFS, Lustre, GPFS, BeeGFS, PanFS
        0x6969 | 0x517B | 0xFF53_4D42 | 0xFE53_4D42 | 0x00C3_6400 | 0x0102_1997 | 0x5346_414F
        | 0x6B41_4653 | 0x0BD0_0BD0 | 0x4750_4653 | 0x1983_0326 | 0xAAD7_AAEA => Storage::Network,
        _ => Storage::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cluster_file_systems_count_as_networks() {
        for (name, magic) in
            [("lustre", 0x0BD00BD0), ("gpfs", 0x47504653), ("fhgfs", 0x19830326), ("panfs", 0xAAD7AAEA)]
        {
            assert!(storage_with_magic(magic) == Storage::Network, "{name}");
        }
    }
}
