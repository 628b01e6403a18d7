//! A file on the local disk: its descriptor and its mappings. `disk_reads` reads it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Once, OnceLock, Weak};

use parking_lot::RwLock;

use super::mapped_reads::{self, MappedReads};
use super::pool::{Counted, Pool};
use crate::error::{Error, ErrorKind, Result};
use crate::store::ReadAt;
use crate::sys::{self, Identity, MappedBytes, Mapping, Storage};

/// One regular file, as it was when the checkpoint was opened. Its descriptor may be closed and reopened.
pub(crate) struct DiskFile {
    path: PathBuf,
    identity: Identity,
    pub(super) this: Weak<Self>,
    held: RwLock<Held>,
    /// Declared after `held`, so that every file is closed when the pool is dropped.
    pool: Arc<Pool>,
    /// Set, to the kind of its file system, once that has refused to say what is cached.
    pub(super) hides_cache: OnceLock<Storage>,
    /// The [tick](sys::tick) in which it was last found unchanged.
    pub(super) unchanged_at: AtomicU64,
    storage: OnceLock<Storage>,
    flushed: Once,
}

/// Some bytes of a local file.
#[derive(Clone)]
pub(crate) struct DiskRange {
    pub file: Arc<DiskFile>,
    pub range: Range<u64>,
}

impl DiskRange {
    /// The given part of these bytes.
    pub(crate) fn slice(&self, part: Range<u64>) -> Self {
        let start = self.range.start;
        Self { file: Arc::clone(&self.file), range: start + part.start..start + part.end }
    }
}

#[derive(Default)]
struct Held {
    open: Option<Open>,
    /// The mapping that is handed out. Its views may outlive the descriptor.
    mapping: Weak<Mapping>,
}

/// What lasts for as long as the descriptor is open.
struct Open {
    descriptor: Arc<File>,
    /// Keeps the mapping alive between views.
    kept_mapping: Option<Arc<Mapping>>,
    mapped_reads: OnceLock<Option<Arc<MappedReads>>>,
    _counted: Counted,
}

impl DiskFile {
    /// `None` if nothing is there, or a link to nothing.
    ///
    /// The file is opened at once while the pool has room, so that replacing it later changes nothing.
    pub(crate) fn open(path: &Path, pool: &Arc<Pool>) -> Result<Option<Arc<Self>>> {
        // Opening a pipe would block, so the kind of file is checked first.
        let metadata = match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => metadata,
            Ok(metadata) => {
                let kind = if metadata.is_dir() { "a folder" } else { "a pipe, socket or device" };
                return Err(Error::malformed(format!("this is {kind}, not a regular file")).in_file(path));
            }
            Err(error) if is_absence(&error) => return Ok(None),
            Err(error) => return Err(Error::from(error).in_file(path)),
        };
        let identity = match Identity::at_with(path, &metadata) {
            Err(error) if is_absence(&error) => return Ok(None),
            outcome => outcome.map_err(|error| Error::from(error).in_file(path))?,
        };
        let file = Arc::new_cyclic(|this| Self {
            path: path.to_owned(),
            identity,
            pool: Arc::clone(pool),
            this: this.clone(),
            held: RwLock::default(),
            hides_cache: OnceLock::new(),
            unchanged_at: AtomicU64::new(u64::MAX),
            storage: OnceLock::new(),
            flushed: Once::new(),
        });
        if pool.register(&file) {
            file.descriptor()?;
        }
        Ok(Some(file))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn identity(&self) -> Identity {
        self.identity
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        self.pool.check_open()
    }

    /// Whether it lies on a network or FUSE mount, where each read that is not cached waits for an answer.
    pub(crate) fn is_on_slow_mount(&self) -> bool {
        if self.storage.get().is_none()
            && let Ok(descriptor) = self.descriptor()
        {
            self.storage.get_or_init(|| sys::storage_of(&descriptor));
        }
        matches!(self.storage.get(), Some(Storage::Fuse | Storage::Network))
    }

    /// Has the system write back a file that was only just written, since it cannot free the pages before.
    pub(crate) fn flush_once(&self) -> Result<()> {
        let descriptor = self.descriptor()?;
        self.flushed.call_once(|| drop(descriptor.sync_data()));
        Ok(())
    }

    pub(crate) fn descriptor(&self) -> Result<Arc<File>> {
        if let Some(open) = &self.held.read().open {
            return Ok(Arc::clone(&open.descriptor));
        }
        let descriptor = Arc::new(self.reopen().map_err(|error| error.in_file(&self.path))?);
        let mut held = self.held.write();
        // Checked under the lock that `release` takes, so that no descriptor outlives `Pool::close`.
        self.pool.check_open()?;
        if held.open.is_none() {
            held.open = Some(Open {
                descriptor: Arc::clone(&descriptor),
                kept_mapping: None,
                mapped_reads: OnceLock::new(),
                _counted: Counted::new(),
            });
            drop(held);
            self.pool.opened(self.this.clone());
        }
        Ok(descriptor)
    }

    /// `None` if copying reads of it are positional, as they are until its descriptor is open.
    pub(crate) fn mapped_reads(&self) -> Option<Arc<MappedReads>> {
        let held = self.held.read();
        let Open { descriptor, mapped_reads, .. } = held.open.as_ref()?;
        let make = || MappedReads::new(descriptor, self.identity, self.pool.read_method).map(Arc::new);
        mapped_reads.get_or_init(make).clone()
    }

    fn reopen(&self) -> Result<File> {
        self.pool.check_open()?;
        let replaced = || {
            let message = "the file was replaced, changed or removed while in use; open the checkpoint again";
            Error::new(ErrorKind::Io, message)
        };
        let file = loop {
            match sys::open_for_reading(&self.path) {
                Err(error) if sys::is_out_of_descriptors(&error) && self.pool.shrink() => {}
                Err(error) if is_absence(&error) => return Err(replaced()),
                outcome => break outcome?,
            }
        };
        if Identity::of(&file)? == self.identity { Ok(file) } else { Err(replaced()) }
    }

    /// Takes `range` out of this checkpoint's mapping and the guarded one, so that its pages can be evicted.
    pub(crate) fn unmap_pages(&self, range: Range<u64>) {
        if let Some(mapping) = self.held.read().mapping.upgrade() {
            mapping.hint(range.clone(), sys::Hint::Unmap);
        }
        mapped_reads::unmap_pages(self.identity, range);
    }

    /// The mapping of the whole file, made on first use.
    pub(crate) fn mapping(&self) -> Result<Arc<Mapping>> {
        if let Some(mapping) = self.held.read().mapping.upgrade() {
            return Ok(mapping);
        }
        let descriptor = self.descriptor()?;
        let mut held = self.held.write();
        if let Some(mapping) = held.mapping.upgrade() {
            return Ok(mapping);
        }
        let mapping =
            Arc::new(Mapping::read_only(&descriptor, self.size()).map_err(|e| e.in_file(&self.path))?);
        held.mapping = Arc::downgrade(&mapping);
        if let Some(open) = &mut held.open {
            open.kept_mapping = Some(Arc::clone(&mapping));
        }
        Ok(mapping)
    }

    pub(crate) fn map(&self, range: Range<u64>) -> Result<MappedBytes> {
        self.check_still_reaches(range.end)?;
        Ok(MappedBytes::new(self.mapping()?, range))
    }

    pub(crate) fn map_copy_on_write(&self, range: Range<u64>) -> Result<MappedBytes> {
        self.check_still_reaches(range.end)?;
        let length = range.end - range.start;
        let mapping =
            Mapping::copy_on_write(&*self.descriptor()?, range).map_err(|e| e.in_file(&self.path))?;
        Ok(MappedBytes::new(Arc::new(mapping), 0..length))
    }

    /// A view past the end would kill the process, or show zeros in the last page.
    pub(super) fn check_still_reaches(&self, end: u64) -> Result<()> {
        let size =
            self.descriptor()?.metadata().map_err(|error| Error::from(error).in_file(&self.path))?.len();
        if size >= end { Ok(()) } else { Err(self.shrunk()) }
    }

    pub(super) fn shrunk(&self) -> Error {
        Error::malformed(format!("the file was truncated while in use; it had {} bytes", self.size()))
            .in_file(&self.path)
    }

    /// Closes the descriptor, and unmaps the file unless views of it are still out.
    pub(super) fn release(&self) {
        self.held.write().open = None;
    }

    /// Releases the file, and takes the pages of any mapping that remains out of the resident set.
    pub(super) fn close(&self) {
        let open = self.held.write().open.take();
        let has_mapped_reads = open.is_some_and(|open| open.mapped_reads.get().is_some_and(Option::is_some));
        if has_mapped_reads {
            mapped_reads::unmap_pages(self.identity, 0..self.size());
        }
        if let Some(mapping) = self.held.read().mapping.upgrade() {
            mapping.drop_resident_pages();
        }
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
