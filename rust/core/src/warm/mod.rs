//! Bringing a checkpoint's bytes into the page cache, and taking them out again. See `docs/memory.md`.

#![forbid(unsafe_code)]

mod ahead;
mod budget;
mod completion;
mod evict;
mod extents;
mod first_use;
mod huge_pages;
mod job;
mod loader;
mod queue;
mod range_set;
mod remote;
mod residency;
mod warming;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::completion::FindTensors;
use self::completion::Reason;
use self::extents::{Collector, Extents};
pub(crate) use self::first_use::FirstUse;
use self::remote::RemoteRanges;
pub use self::warming::{WarmProgress, Warming};
use crate::error::Result;
use crate::shard::WarmSettings;
use crate::store::{DiskFile, ReadAt, RemoteFile};
use crate::sys::{self, Access};
use crate::tensor::{Holder, ReadAhead, Tensor};

/// Stored bytes to warm, evict or ask about: those of a checkpoint, of some of its tensors, or of views.
///
/// A view of a compressed or sparse tensor stands for the whole tensor. Bytes that are in no file are left out.
/// Every call fails with [`ErrorKind::Closed`](crate::ErrorKind::Closed) once the checkpoint is closed.
///
/// ```no_run
/// # fn main() -> tensormap::Result<()> {
/// use tensormap::{Checkpoint, Selection};
///
/// let checkpoint = Checkpoint::open("model")?;
/// let share = checkpoint.tensor("lm_head.weight")?.partition(0, 1, 4)?;
/// let progress = Selection::of([share]).warm()?.wait()?;
/// println!("read {} of {} bytes", progress.bytes_read(), progress.total_bytes());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Selection {
    files: Vec<Arc<DiskFile>>,
    remote_files: Vec<Arc<RemoteFile>>,
    tensors: Vec<Tensor>,
    /// The tensors of `files` that have digests.
    tensors_in_files: Option<FindTensors>,
    /// That of the checkpoint of `files`.
    read_ahead: Option<Arc<dyn ReadAhead>>,
    settings: WarmSettings,
}

impl Selection {
    pub(crate) fn of_files(files: Vec<Arc<DiskFile>>, settings: WarmSettings) -> Self {
        Self {
            files,
            remote_files: Vec::new(),
            tensors: Vec::new(),
            tensors_in_files: None,
            read_ahead: None,
            settings,
        }
    }

    pub(crate) fn with_remote_files(self, remote_files: Vec<Arc<RemoteFile>>) -> Self {
        Self { remote_files, ..self }
    }

    pub(crate) fn with_tensors_in_files(self, find: FindTensors) -> Self {
        Self { tensors_in_files: Some(find), ..self }
    }

    pub(crate) fn with_read_ahead(self, read_ahead: Option<Arc<dyn ReadAhead>>) -> Self {
        Self { read_ahead, ..self }
    }

    /// Tensors or views, of any checkpoints. The options of the first apply.
    pub fn of(tensors: impl IntoIterator<Item = Tensor>) -> Self {
        let tensors = Vec::from_iter(tensors);
        let settings = tensors.first().map(|tensor| tensor.settings().warm).unwrap_or_default();
        Self { tensors, ..Self::of_files(Vec::new(), settings) }
    }

    /// Starts reading the bytes into the page cache in the background, in file order, and returns at once.
    ///
    /// It skips what is cached, shares the work with other processes that warm the same files, and stops before it
    /// would fill the available memory. While the library has no thread to spare, it waits in a queue.
    ///
    /// At its end it checks the digests of the tensors that it has read whole.
    pub fn warm(&self) -> Result<Warming> {
        let pages = self.pages()?;
        let start_local = |reason| job::start(pages, self.settings, sys::available_memory, reason);
        self.remote_ranges().warm(start_local, self.settings, Reason::Asked(self.tensors_to_check()))
    }

    /// Frees the cached pages that hold only these bytes. Mapped bytes stay correct, and are read again when touched.
    ///
    /// Pages that anything but this checkpoint has mapped stay cached. Windows cannot free them, so there they only
    /// leave this process's working set.
    pub fn evict(&self) -> Result<()> {
        self.tell_read_ahead(|read_ahead, file, range| read_ahead.forget(file, range));
        self.extents(0, sys::page_bytes())?.iter().try_for_each(evict::evict)
    }

    /// How many of the bytes are in the page cache.
    ///
    /// Linux hides that from a process that neither owns the file nor may write to it, and a seccomp filter can
    /// forbid the question. The answer is then estimated from a sample of pages.
    ///
    /// On Windows, and where the file cannot be mapped, the error is `Unsupported`.
    pub fn resident_bytes(&self) -> Result<u64> {
        self.pages()?.iter().map(residency::resident_bytes).sum()
    }

    /// Says how the [mapped](Tensor::map) bytes will be touched. That is a hint to the system, which does nothing on
    /// Windows or where the file cannot be mapped. [`Access::Random`] also stops [`WarmOnUse::Auto`](crate::WarmOnUse::Auto)
    /// from warming them.
    pub fn advise(&self, access: Access) -> Result<()> {
        self.tell_read_ahead(|read_ahead, file, range| read_ahead.advise(file, range, access));
        for Extents { file, ranges } in self.extents(u64::MAX, 0)? {
            if let Ok(mapping) = file.mapping() {
                ranges.into_iter().for_each(|range| mapping.advise(range, access));
            }
        }
        Ok(())
    }

    fn tensors_to_check(&self) -> Option<FindTensors> {
        let unchecked: Vec<_> = self.tensors.iter().filter(|tensor| !tensor.is_checked()).cloned().collect();
        if unchecked.is_empty() {
            self.tensors_in_files.clone()
        } else {
            Some(Arc::new(move || unchecked.clone()))
        }
    }

    fn tell_read_ahead(&self, tell: impl Fn(&dyn ReadAhead, &DiskFile, Range<u64>)) {
        if let Some(read_ahead) = &self.read_ahead {
            self.files.iter().for_each(|file| tell(&**read_ahead, file, 0..file.size()));
        }
        for tensor in &self.tensors {
            tensor.for_each_read_ahead(&mut |read_ahead, tensor| {
                tensor.for_each_extent(u64::MAX, 0, &mut |file, range| tell(&**read_ahead, file, range));
            });
        }
    }

    /// Ranges that touch the same pages as the selection does.
    fn pages(&self) -> Result<Vec<Extents>> {
        self.extents(sys::page_bytes() - 1, 0)
    }

    fn remote_ranges(&self) -> RemoteRanges {
        let mut ranges = RemoteRanges::default();
        self.remote_files.iter().for_each(|file| ranges.add(file, 0..file.size()));
        for tensor in &self.tensors {
            tensor.for_each_stored_range(sys::page_bytes() - 1, 0, &mut |holder, range| {
                if let Holder::Server(file) = holder {
                    ranges.add(file, range);
                }
            });
        }
        ranges
    }

    fn extents(&self, max_gap: u64, min_run: u64) -> Result<Vec<Extents>> {
        let mut collector = Collector::default();
        for file in &self.files {
            file.check_open()?;
            collector.add_whole(file);
        }
        for tensor in &self.tensors {
            tensor.check_open()?;
            tensor.for_each_extent(max_gap, min_run, &mut |file, range| collector.add(file, range));
        }
        Ok(collector.finish())
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selection")
            .field("files", &self.files.len())
            .field("tensors", &self.tensors.len())
            .finish()
    }
}
