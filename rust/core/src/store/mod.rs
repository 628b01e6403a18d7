//! Where the files of a checkpoint lie. A [`Store`] lists folders and opens files, each of which is a [`ReadAt`].
//! The modules above this one reach files in no other way, so a new store serves every format and feature.

#![forbid(unsafe_code)]

mod cold_range;
mod disk;
mod disk_file;
mod disk_reads;
mod mapped_reads;
mod memory;
mod pool;
mod read_at;
mod remote;
mod source_reader;
mod spill;
mod truncation;
mod unchanged;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::cold_range::ColdRange;
pub(crate) use self::disk::Disk;
pub(crate) use self::disk_file::{DiskFile, DiskRange};
pub(crate) use self::mapped_reads::MappedReads;
pub use self::mapped_reads::ReadMethod;
pub use self::memory::Source;
pub(crate) use self::memory::{Memory, Supplied};
pub(crate) use self::read_at::{ReadAt, Slice, checked_range, read_each};
pub(crate) use self::remote::{KeptBytes, RemoteFile};
pub(crate) use self::source_reader::{ByteRows, SourceReader};
pub(crate) use self::spill::SpillFile;
use crate::error::Result;

/// A few pages that take longer than this to read may have come from storage. Cached ones take a tenth of it.
const STORAGE_WAIT: Duration = Duration::from_micros(30);

/// The files and folders that one checkpoint may use. Every call follows symbolic links.
pub(crate) trait Store: Send + Sync {
    /// `None` if nothing is there.
    fn kind(&self, path: &Path) -> Option<Kind>;

    /// What `folder` holds, in any order. A link to nothing is a file.
    fn list(&self, folder: &Path) -> Result<Vec<(OsString, Kind)>>;

    /// `None` if nothing is there.
    fn open(&self, path: &Path) -> Result<Option<Arc<dyn ReadAt>>>;

    /// Where `path` leads if it is a symbolic link, for the message about a missing file.
    fn link_target(&self, _path: &Path) -> Option<PathBuf> {
        None
    }

    /// Whether a file can have others beside it, as an index and a split model need.
    fn has_folders(&self) -> bool {
        true
    }

    /// Whether it is the local disk, where a writer may be replacing the checkpoint.
    fn is_local(&self) -> bool {
        false
    }

    /// Whether each read waits for a server, so that many should run at once.
    fn is_remote(&self) -> bool {
        false
    }

    /// Frees what its open files hold. A read under way ends, or fails as closed.
    fn close(&self) {}
}

/// What a path leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A file, or a link to nothing.
    File,
    /// A folder.
    Folder,
}
