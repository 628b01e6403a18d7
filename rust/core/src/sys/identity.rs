//! What tells a file from another that took its name.

use std::fs::Metadata;
use std::time::SystemTime;

/// The same for every path to one unchanged file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    /// Zero where the standard library does not give it, as is `inode`.
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    /// Inode numbers are reused, and some systems have none.
    modified: Option<SystemTime>,
}

impl Identity {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (device, inode) = {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let (device, inode) = (0, 0);
        Self { device, inode, size: metadata.len(), modified: metadata.modified().ok() }
    }
}
