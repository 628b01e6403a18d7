//! What a call does besides reading: it starts read-ahead and checks digests before, and looks for changed files after.

use std::ops::Range;
use std::sync::Arc;

use super::digests::{ANY_BYTES, MAPPED_BYTES};
use super::{Kind, Tensor};
use crate::error::Result;
use crate::store::DiskFile;
use crate::sys::{self, Access};

/// Warms tensors on a slow mount as they come into use. A checkpoint gives it to the tensors that it hands out.
pub(crate) trait ReadAhead: Send + Sync {
    /// `tensor` is about to be used. This does not wait.
    fn start(&self, tensor: &Tensor, usage: Usage);

    fn advise(&self, file: &DiskFile, range: Range<u64>, access: Access);

    /// `range` has been evicted.
    fn forget(&self, file: &DiskFile, range: Range<u64>);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    /// Any of its bytes may be touched, or none.
    Mapping,
    /// All of it will be read.
    WholeRead,
}

impl Tensor {
    /// For a caller that reads all of it in pieces: checks its digests, and starts warming it, as one read of it all does.
    #[doc(hidden)]
    pub fn prepare_whole_read(&self) -> Result<()> {
        self.check_open()?;
        self.start_read_ahead(Usage::WholeRead);
        // A slow mount has its own read-ahead.
        if self.on_disk.is_none() && !self.is_on_slow_mount() {
            self.elements.prefetch_if_permuted();
        }
        self.check_all_digests()
    }

    /// For a caller that uses `bytes` where they lie in memory: checks what a read or a mapping of them does.
    #[doc(hidden)]
    pub fn prepare_direct_use(&self, bytes: Range<u64>, is_mapping: bool) -> Result<()> {
        self.check_digests_for(bytes, if is_mapping { MAPPED_BYTES } else { ANY_BYTES })
    }

    /// To be called before `bytes` are copied or decoded.
    #[inline]
    pub(super) fn prepare_read(&self, bytes: Range<u64>) -> Result<()> {
        if self.is_all_of(&bytes) {
            self.prepare_whole_read()
        } else {
            self.check_digests_for(bytes, ANY_BYTES)
        }
    }

    /// To be called before `bytes` are handed out in a mapping.
    pub(super) fn prepare_mapping(&self, bytes: Range<u64>) -> Result<()> {
        self.check_unchanged()?;
        if !bytes.is_empty() {
            self.start_read_ahead(Usage::Mapping);
        }
        self.check_digests_for(bytes, MAPPED_BYTES)
    }

    #[inline]
    pub(super) fn is_all_of(&self, bytes: &Range<u64>) -> bool {
        bytes.start == 0 && bytes.end >= self.size_in_bytes()
    }

    /// Fails if one of its files has been written over. It may miss a change of the last 10 ms.
    #[inline]
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        self.check_unchanged_at(sys::tick())
    }

    /// `now` is the present [tick](sys::tick).
    #[inline]
    pub(super) fn check_unchanged_at(&self, now: u64) -> Result<()> {
        match &self.on_disk {
            Some(on_disk) if on_disk.file.was_unchanged_at(now) => Ok(()),
            _ => self.check_each_file(now),
        }
    }

    fn check_each_file(&self, now: u64) -> Result<()> {
        let Kind::Stored(stored) = &self.kind else {
            return self.inputs().iter().try_for_each(|input| input.check_unchanged_at(now));
        };
        let mut files = stored.files().iter();
        files.try_for_each(|file| file.check_lately_unchanged(now)).map_err(|error| stored.named(error))
    }

    pub(crate) fn with_read_ahead(self, read_ahead: Arc<dyn ReadAhead>) -> Self {
        Self { read_ahead: Some(read_ahead), ..self }
    }

    /// Visits its read-ahead, or else those of its inputs, each with the tensor that has it.
    pub(crate) fn for_each_read_ahead(&self, visit: &mut dyn FnMut(&Arc<dyn ReadAhead>, &Self)) {
        match &self.read_ahead {
            Some(read_ahead) => visit(read_ahead, self),
            None if self.is_whole() => {
                self.inputs().iter().for_each(|input| input.for_each_read_ahead(visit))
            }
            None => {}
        }
    }

    pub(super) fn start_read_ahead(&self, usage: Usage) {
        self.for_each_read_ahead(&mut |read_ahead, tensor| read_ahead.start(tensor, usage));
    }
}
