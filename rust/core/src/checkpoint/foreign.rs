//! A store that the JVM provides: a java.nio file system, a class path, or the Hub.
//!
//! Its paths are text with `/` between the names. Where it knows that a file lies on the local disk, alone or in a zip
//! archive, the core reads that itself, and can map it.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::archives::Archives;
use super::{Checkpoint, OpenOptions, SETTINGS_FILES, opening};
use crate::error::Result;
use crate::layout::Cache;
use crate::shard::Shared;
use crate::store::{Disk, KeptBytes, Kind, ReadAt, RemoteFile, Store, checked_range, read_each};
use crate::support::scratch::SCRATCH_BYTES;

/// A request to a server should be worth its wait.
const REMOTE_READ_BYTES: usize = 4 << 20;

/// Files that only their provider can reach. Any thread may call it.
pub trait Provider: Send + Sync {
    /// Whether each read waits for a server. Only then is [`expect`](Self::expect) called.
    fn is_remote(&self) -> bool;

    /// `None` if nothing is there.
    fn kind(&self, path: &str) -> Result<Option<Kind>>;

    /// The names in a folder.
    fn list(&self, folder: &str) -> Result<Vec<(String, Kind)>>;

    /// `None` if no file is there.
    fn locate(&self, path: &str) -> Result<Option<Place>>;

    /// Fills `dst` from `offset`, which lie within the file.
    fn read(&self, path: &str, offset: u64, dst: &mut [u8]) -> Result<()>;

    /// Says that these ranges are about to be read, in this order.
    fn expect(&self, path: &str, ranges: &[Range<u64>]) -> Result<()>;
}

/// Where a provider's file lies.
pub enum Place {
    /// On the local disk.
    Local(PathBuf),
    /// With the provider.
    Provided {
        /// In bytes.
        size: u64,
        /// Whether it is a stream, which a read that goes back must start again.
        is_sequential: bool,
        /// A member of a local archive that may be the same bytes.
        copy: Option<ZipMember>,
    },
}

/// A member of a zip archive on the local disk.
pub struct ZipMember {
    /// The archive.
    pub archive: PathBuf,
    /// The member's name.
    pub name: String,
    /// That of the provider's file. A member with another is an older version.
    pub crc32: u32,
}

/// Opens the checkpoint at `path` of `provider`.
pub fn open_provided(provider: Arc<dyn Provider>, path: &str, options: &OpenOptions) -> Result<Checkpoint> {
    opening::open(path.into(), shared_over(provider, options)?).map(Checkpoint::over)
}

/// The files that opening `path` would use, starting with the one that opens them. It reads as little as it can.
pub fn provided_files(provider: Arc<dyn Provider>, path: &str) -> Result<Vec<PathBuf>> {
    opening::files_of(path.into(), shared_over(provider, &OpenOptions::new())?)
}

impl Checkpoint {
    /// The names of the files beside the weights on which their values can depend.
    #[doc(hidden)]
    pub const SETTINGS_FILES: &[&str] = &SETTINGS_FILES;

    /// Opens exactly `files`, which [`provided_files`] chose. `path` is the folder that it was given, or else the
    /// first of them. Without a `provider`, all are absolute paths on the disk.
    #[doc(hidden)]
    pub fn open_chosen(
        provider: Option<Arc<dyn Provider>>,
        path: PathBuf,
        files: &[PathBuf],
        options: &OpenOptions,
    ) -> Result<Self> {
        let settings = options.settings()?;
        let shared = match provider {
            Some(provider) => shared_over(provider, options)?,
            None => Shared::new(Disk::new(settings.read_method), settings, Cache::default()),
        };
        opening::open_chosen(path, files, shared).map(Self::over)
    }
}

fn shared_over(provider: Arc<dyn Provider>, options: &OpenOptions) -> Result<Arc<Shared>> {
    let settings = options.settings()?;
    let disk = Disk::new(settings.read_method);
    let store = Foreign { provider, disk, archives: Archives::default(), kept_bytes: Arc::default() };
    Ok(Shared::new(store, settings, Cache::default()))
}

struct Foreign {
    provider: Arc<dyn Provider>,
    disk: Disk,
    archives: Archives,
    kept_bytes: Arc<KeptBytes>,
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

impl Store for Foreign {
    /// A failure shows again when the file is opened.
    fn kind(&self, path: &Path) -> Option<Kind> {
        self.provider.kind(&text_of(path)).ok()?
    }

    fn list(&self, folder: &Path) -> Result<Vec<(OsString, Kind)>> {
        let entries = self.provider.list(&text_of(folder)).map_err(|error| error.in_file(folder))?;
        Ok(entries.into_iter().map(|(name, kind)| (name.into(), kind)).collect())
    }

    fn open(&self, path: &Path) -> Result<Option<Arc<dyn ReadAt>>> {
        let text = text_of(path);
        let (size, is_sequential, copy) =
            match self.provider.locate(&text).map_err(|error| error.in_file(path))? {
                None => return Ok(None),
                Some(Place::Local(file)) => return self.disk.open(&file),
                Some(Place::Provided { size, is_sequential, copy }) => (size, is_sequential, copy),
            };
        let member = copy.and_then(|member| self.archives.open(&member, &self.disk));
        if let Some(member) = member.filter(|member| member.size() == size) {
            return Ok(Some(member));
        }
        let provider = Arc::clone(&self.provider);
        let file = ProvidedFile { provider, path: text, size, is_sequential, expected: Mutex::default() };
        Ok(Some(match self.is_remote() {
            true => Arc::new(RemoteFile::new(path, file, &self.kept_bytes)),
            false => Arc::new(file),
        }))
    }

    fn is_remote(&self) -> bool {
        self.provider.is_remote()
    }

    fn close(&self) {
        self.kept_bytes.close();
        self.archives.close();
        self.disk.close();
    }
}

struct ProvidedFile {
    provider: Arc<dyn Provider>,
    path: String,
    size: u64,
    is_sequential: bool,
    /// The ranges that were prefetched. The provider gets them together, before the next read.
    expected: Mutex<Vec<Range<u64>>>,
}

impl ReadAt for ProvidedFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, dst: &mut [u8]) -> Result<()> {
        let mut read = || {
            checked_range("a read", offset, dst.len() as u64, self.size)?;
            let expected = std::mem::take(&mut *self.expected.lock());
            if !expected.is_empty() {
                self.provider.expect(&self.path, &expected)?;
            }
            let starts = (offset..).step_by(REMOTE_READ_BYTES);
            starts
                .zip(dst.chunks_mut(REMOTE_READ_BYTES))
                .try_for_each(|(start, part)| self.provider.read(&self.path, start, part))
        };
        read().map_err(|error| error.in_file(self.path.as_ref()))
    }

    fn is_sequential(&self) -> bool {
        self.is_sequential
    }

    fn best_read_bytes(&self) -> usize {
        if self.provider.is_remote() { REMOTE_READ_BYTES } else { SCRATCH_BYTES }
    }

    fn read_ranges(&self, ranges: &[Range<u64>], dst: &mut [u8]) -> Result<()> {
        ranges.iter().for_each(|range| self.prefetch(range.clone()));
        read_each(self, ranges, dst)
    }

    fn prefetch(&self, range: Range<u64>) {
        if self.provider.is_remote() && !range.is_empty() && range.end <= self.size {
            self.expected.lock().push(range);
        }
    }
}
