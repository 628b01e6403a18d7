//! Brings blocks of one file into the page cache, in the way that suits its file system.

use std::ops::Range;
use std::sync::Arc;

use super::extents::{bytes_in, cut, join};
use super::huge_pages::HugePageMarks;
use super::residency::{Window, load};
use crate::error::Result;
use crate::shard::WarmMethod;
use crate::store::DiskFile;
use crate::store::ReadAt;
use crate::sys::{self, HUGE_PAGE_BYTES, Hint, MachineLock, Mapping, Storage};

/// The unit of work, and of sharing it between processes.
pub(super) const BLOCK_BYTES: u64 = HUGE_PAGE_BYTES;

/// The kernel cuts a prefetch short at the mount's read-ahead size, which is seldom less than this.
const READ_BYTES: u64 = 128 << 10;

pub(super) struct Loader {
    file: Arc<DiskFile>,
    pub window: Window,
    pub storage: Storage,
    /// Set if whole blocks are loaded through it.
    mapping: Option<Mapping>,
    _marks: Option<HugePageMarks>,
}

impl Loader {
    /// `selected` are all the ranges that will be loaded, in order.
    pub(super) fn open(file: &Arc<DiskFile>, selected: &[Range<u64>], method: WarmMethod) -> Result<Self> {
        let window = Window::open(file)?;
        let storage = sys::storage_of(&window.descriptor);
        let maps = match method {
            WarmMethod::Auto => matches!(storage, Storage::Local | Storage::Fuse) && sys::reads_huge_pages(),
            method => method == WarmMethod::Map,
        };
        let maps = maps && window.mapping.is_some() && !window.is_borrowed;
        let mapping = maps.then(|| Mapping::shared(&window.descriptor, file.size()).ok()).flatten();
        // Together these make a fault read exactly its block, in requests as large as the file system takes. Reads
        // are held to the mount's read-ahead size, which is 128 KiB on FUSE.
        let marks = mapping.as_ref().map(|mapping| {
            mapping.hint(0..file.size(), Hint::NoReadAhead);
            HugePageMarks::set(mapping, &pages_of(selected, file.size()), file.size())
        });
        Ok(Self { file: Arc::clone(file), window, storage, mapping, _marks: marks })
    }

    pub(super) fn method(&self) -> WarmMethod {
        if self.mapping.is_some() || self.window.is_borrowed { WarmMethod::Map } else { WarmMethod::Read }
    }

    /// The right to load the block at `offset`, unless another warming on this machine has it.
    pub(super) fn lock(&self, offset: u64) -> Option<MachineLock> {
        let sys::Identity { device, inode, size, .. } = self.file.identity();
        MachineLock::take(&format!("tensormap/warm/{device:x}/{inode:x}/{size:x}/{:x}", offset / BLOCK_BYTES))
    }

    /// The pages that the sorted `ranges` touch.
    pub(super) fn pages(&self, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        pages_of(ranges, self.file.size())
    }

    /// Loads `pages`, which lie in one block. With `may_be_cached`, it says whether they seem to have been.
    pub(super) fn load(&self, pages: &[Range<u64>], may_be_cached: bool) -> Result<bool> {
        let start = pages[0].start - pages[0].start % BLOCK_BYTES;
        let block = start..(start + BLOCK_BYTES).min(self.file.size());
        if let Some(mapping) = self.mapping.as_ref().filter(|_| bytes_in(pages) == block.end - block.start) {
            let was_cached = self.load_mapped(mapping, &block);
            mapping.hint(block, Hint::Unmap);
            if let Some(was_cached) = was_cached {
                return Ok(was_cached && may_be_cached);
            }
        }
        if let Some(mapping) = self.window.mapping.as_ref().filter(|_| self.window.is_borrowed) {
            let were_cached: Option<Vec<_>> =
                pages.iter().map(|range| load(mapping, range.clone())).collect();
            if let Some(were_cached) = were_cached {
                return Ok(may_be_cached && !were_cached.contains(&false));
            }
        }
        // A mapping cannot say why it failed, so that ends here too.
        let last = pages[pages.len() - 1].end - 1;
        let was_cached = may_be_cached && self.window.try_page(last) == Some(true);
        self.read(pages).map(|()| was_cached)
    }

    /// One fault reads the whole block where the kernel follows the hints. Where it reads only that page, as recent
    /// kernels do on a file system without large folios, the prefetch fetches the rest.
    fn load_mapped(&self, mapping: &Mapping, block: &Range<u64>) -> Option<bool> {
        let was_cached = load(mapping, block.end - 1..block.end)?;
        self.prefetch(std::slice::from_ref(block));
        let was_cached = load(mapping, block.clone())? && was_cached;
        #[cfg(target_os = "linux")]
        if self.storage == Storage::Local && !was_cached {
            touch_pages(mapping, block);
        }
        Some(was_cached)
    }

    fn read(&self, pages: &[Range<u64>]) -> Result<()> {
        self.prefetch(pages);
        let mut scratch = vec![0; READ_BYTES as usize];
        parts(pages, READ_BYTES).try_for_each(|part| {
            self.file.read_at(part.start, &mut scratch[..(part.end - part.start) as usize])
        })
    }

    /// Prefetched pages are read all at once, and without the read-ahead that would run into other tensors.
    fn prefetch(&self, pages: &[Range<u64>]) {
        let large = parts(pages, BLOCK_BYTES / 2).filter(|part| part.end - part.start > READ_BYTES);
        large.chain(parts(pages, READ_BYTES)).for_each(|part| sys::prefetch(&self.window.descriptor, part));
    }
}

/// Reads a byte of each page. In a virtual machine, the host may map a page that its disk has filled only when the
/// guest first touches it. Here those faults overlap the reading; otherwise the program would wait for each later.
#[cfg(target_os = "linux")]
fn touch_pages(mapping: &Mapping, block: &Range<u64>) {
    let pages = cut(block.clone(), sys::page_bytes());
    let first_bytes: Vec<_> = pages.map(|page| page.start..page.start + 1).collect();
    mapping.copy_ranges(&first_bytes, &mut vec![0; first_bytes.len()]);
}

fn pages_of(ranges: &[Range<u64>], file_size: u64) -> Vec<Range<u64>> {
    let page = sys::page_bytes();
    let outward = |range: &Range<u64>| {
        range.start - range.start % page..range.end.next_multiple_of(page).min(file_size)
    };
    let mut pages = ranges.iter().map(outward).collect();
    join(&mut pages);
    pages
}

fn parts(pages: &[Range<u64>], step: u64) -> impl Iterator<Item = Range<u64>> {
    pages.iter().flat_map(move |range| cut(range.clone(), step))
}
