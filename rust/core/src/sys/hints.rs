//! What the kernel can be told about a mapping.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::{Mapping, page_bytes};
use crate::limits;

pub(crate) const HUGE_PAGE_BYTES: u64 = 2 << 20;

/// How mapped bytes are going to be touched, which decides how much a page fault reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// The default: a fault reads the pages around it too.
    Normal,
    /// A fault reads only its own page, which suits rows of a large table.
    Random,
    /// A fault reads ahead, and pages are given up sooner after use.
    Sequential,
}

#[derive(Clone, Copy)]
pub(crate) enum Hint {
    NoReadAhead,
    HugePages,
    /// Reads the pages in, and waits for them.
    Load,
    /// The pages will not be needed soon. A large page that the range only partly covers is split.
    Cold,
    /// Takes the pages out of this mapping, and leaves them cached.
    Unmap,
}

/// The kinds of file system that warm differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), allow(dead_code))]
pub(crate) enum Storage {
    Local,
    Fuse,
    /// NFS, Lustre, SMB and their like.
    Network,
    /// Whatever else is not known to be local.
    #[cfg_attr(any(target_os = "macos", windows), allow(dead_code))]
    Other,
}

static ALL_BOUNDARIES: AtomicUsize = AtomicUsize::new(0);

/// Where advice has cut a mapping. The kernel counts each part against `vm.max_map_count`.
#[derive(Default)]
pub(super) struct AdviceBoundaries(Mutex<BTreeSet<u64>>);

impl AdviceBoundaries {
    /// Says whether there is room for cuts at `offsets`, and records them if so.
    fn admit(&self, offsets: impl Iterator<Item = u64>) -> bool {
        let mut boundaries = self.0.lock();
        let new: Vec<_> = offsets.filter(|offset| !boundaries.contains(offset)).collect();
        let add = |count| Some(count + new.len()).filter(|count| *count <= limits::ADVICE_BOUNDARIES);
        let admitted = ALL_BOUNDARIES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        if admitted {
            boundaries.extend(new);
        }
        admitted
    }
}

impl Drop for AdviceBoundaries {
    fn drop(&mut self) {
        ALL_BOUNDARIES.fetch_sub(self.0.get_mut().len(), Ordering::Relaxed);
    }
}

impl Mapping {
    /// Gives `access` for every page that `range` touches. A hint: it does nothing on Windows.
    pub(crate) fn advise(&self, range: Range<u64>, access: Access) {
        let page = page_bytes();
        let size = self.raw.len() as u64;
        let range = range.start - range.start % page..range.end.next_multiple_of(page).min(size);
        if range.is_empty() {
            return;
        }
        if !self
            .boundaries
            .admit([range.start, range.end].into_iter().filter(|offset| (1..size).contains(offset)))
        {
            log::debug!(
                "advice is ignored: mappings are cut in {} places already",
                limits::ADVICE_BOUNDARIES
            );
            return;
        }
        #[cfg(unix)]
        {
            let advice = match access {
                Access::Normal => memmap2::Advice::Normal,
                Access::Random => memmap2::Advice::Random,
                Access::Sequential => memmap2::Advice::Sequential,
            };
            let _ = self.raw.advise_range(advice, range.start as usize, (range.end - range.start) as usize);
        }
        #[cfg(not(unix))]
        let _ = access;
    }
}
