//! What one attempt to open a checkpoint saw, so that it can tell whether a writer got in between.
//!
//! Opening takes several calls, and a writer may replace the checkpoint between any two. Our writers replace the
//! root (the index, or the .zt file that names the shards) before they touch a shard that it names, and never put
//! an old root back. So if the root is still in place once its shards are open, they all belong to it. A numbered
//! set has no root. If each member is still in place once all are open, they were all there at one moment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::shard::{Origin, Shared};
use crate::store::{Kind, Store};

pub(super) struct Observed<'a> {
    pub store: &'a dyn Store,
    /// How many may parse an index.
    pub threads: usize,
    listing: Option<(PathBuf, Vec<(OsString, Kind)>)>,
    /// They stay open, so that no new file can be given the inode of one of them.
    files: Vec<Origin>,
}

impl<'a> Observed<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { store: &*shared.store, threads: shared.settings.threads, listing: None, files: Vec::new() }
    }

    pub(super) fn list(&mut self, folder: &Path) -> Result<&[(OsString, Kind)]> {
        let entries = sorted_entries(folder, self.store)?;
        Ok(&self.listing.insert((folder.to_owned(), entries)).1)
    }

    pub(super) fn open(&mut self, path: PathBuf) -> Result<Origin> {
        let origin = Origin::open(path, self.store)?;
        self.files.push(origin.clone());
        Ok(origin)
    }

    /// Whether a file that was opened has been replaced or removed since, or one that was missing has appeared.
    pub(super) fn files_changed(&self) -> bool {
        self.files.iter().any(|origin| !origin.is_in_place(self.store))
    }

    /// Whether the folder that was listed has gained or lost a name since.
    pub(super) fn listing_changed(&self) -> bool {
        self.listing.as_ref().is_some_and(|(folder, before)| {
            sorted_entries(folder, self.store).is_ok_and(|now| now != *before)
        })
    }
}

pub(super) fn sorted_entries(folder: &Path, store: &dyn Store) -> Result<Vec<(OsString, Kind)>> {
    let mut entries = store.list(folder)?;
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}
