//! Notices a local file that was written over or replaced after it was opened.

use std::sync::atomic::Ordering;

use super::DiskFile;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::Identity;

impl DiskFile {
    /// Fails if the file's size or modification time differs from when it was opened.
    ///
    /// It asks the open descriptor and not the path. A file that was replaced by a rename therefore passes,
    /// because the descriptor still reads the old bytes.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let identity =
            Identity::of(&*self.descriptor()?).map_err(|error| Error::from(error).in_file(self.path()))?;
        if identity.has_size_and_time_of(self.identity()) {
            return Ok(());
        }
        let message = "the file was changed while in use; open the checkpoint again";
        Err(Error::new(ErrorKind::Io, message).in_file(self.path()))
    }

    /// Fails if the file has changed. It asks the system once in each [tick](crate::sys::tick). `now` is
    /// the present one. A file that has shrunk fails as a read past its end does.
    pub(crate) fn check_lately_unchanged(&self, now: u64) -> Result<()> {
        if !self.was_unchanged_at(now) {
            self.check_unchanged()
                .or_else(|error| self.check_still_reaches(self.identity().size).and(Err(error)))?;
            self.unchanged_at.store(now, Ordering::Relaxed);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn was_unchanged_at(&self, tick: u64) -> bool {
        self.unchanged_at.load(Ordering::Relaxed) == tick
    }

    /// Whether its path still leads to this very file.
    pub(crate) fn is_in_place(&self) -> bool {
        Identity::at(self.path()).is_ok_and(|identity| identity == self.identity())
    }
}
