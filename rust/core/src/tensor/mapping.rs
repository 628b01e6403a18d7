//! Zero-copy access to tensors that lie in a file just as they are used.

use std::ops::Range;
use std::path::Path;

use super::{Kind, Tensor};
use crate::catalog::{Encoding, Layout};
use crate::error::{Error, Result};
use crate::shard::Origin;
use crate::store::DiskRange;
use crate::sys::MappedBytes;

/// Where a tensor's row-major, little-endian bytes lie in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileRange<'a> {
    path: &'a Path,
    file_offset: u64,
    size_in_bytes: u64,
}

impl<'a> FileRange<'a> {
    /// The absolute path of the file, with links left as they were given.
    pub fn path(&self) -> &'a Path {
        self.path
    }

    /// Where the bytes start, from the start of the file.
    pub fn file_offset(&self) -> u64 {
        self.file_offset
    }

    /// How many bytes there are.
    pub fn size_in_bytes(&self) -> u64 {
        self.size_in_bytes
    }
}

impl Tensor {
    /// Where its bytes lie. If they cannot be mapped, the error is `Unsupported` and says why.
    pub fn file_range(&self) -> Result<FileRange<'_>> {
        let DiskRange { file, range } = self.in_file()?;
        Ok(FileRange { path: file.path(), file_offset: range.start, size_in_bytes: range.end - range.start })
    }

    /// Its bytes, read-only and without a copy. All the tensors of a file share one mapping, which lasts while
    /// any result of this call does.
    ///
    /// It fails as [`file_range`](Self::file_range) does, with `TooManyMappings` at the limit on live mappings, and with
    /// `DigestMismatch` if it is damaged and of up to 256 MiB.
    pub fn map(&self) -> Result<MappedBytes> {
        self.map_to_use(0..self.size_in_bytes())
    }

    /// Maps all its bytes as [`map`](Self::map) does, for a caller that will use only `bytes`. If those are none, nothing is
    /// checked against a digest, or warmed.
    #[doc(hidden)]
    pub fn map_to_use(&self, bytes: Range<u64>) -> Result<MappedBytes> {
        let DiskRange { file, range } = self.in_file()?;
        self.check_range("bytes", bytes.start, bytes.end - bytes.start, self.size_in_bytes())?;
        let mapped = file.map(range.clone()).map_err(|error| self.named(error))?;
        self.prepare_mapping(bytes).map(|()| mapped)
    }

    /// `length` of its bytes from `byte_offset`, in a new, writable mapping whose changes never reach the file or
    /// any other mapping. A page is copied when it is first written. It fails as [`map`](Self::map) does.
    pub fn map_copy_on_write(&self, byte_offset: u64, length: u64) -> Result<MappedBytes> {
        let DiskRange { file, range } = self.in_file()?;
        self.check_range("bytes", byte_offset, length, self.size_in_bytes())?;
        let start = range.start + byte_offset;
        let mapped = file.map_copy_on_write(start..start + length).map_err(|error| self.named(error))?;
        self.prepare_mapping(byte_offset..byte_offset + length).map(|()| mapped)
    }

    fn in_file(&self) -> Result<&DiskRange> {
        match &self.on_disk {
            Some(on_disk) => Ok(on_disk),
            None => Err(self.unmappable(self.in_one_piece().map(|_| "it is not in a file")?)),
        }
    }

    /// What [`Tensor::on_disk`] holds.
    pub(super) fn find_on_disk(&self) -> Option<DiskRange> {
        let (origin, range) = self.in_one_piece().ok()?;
        Some(origin.on_disk()?.slice(range))
    }

    fn unmappable(&self, why: &str) -> Error {
        self.named(Error::unsupported(format!(
            "it cannot be mapped, because {why}; copying reads work on it"
        )))
    }

    /// Its file, and the range there that holds its bytes as they are used. The error says why there is none.
    pub(crate) fn in_one_piece(&self) -> Result<(&Origin, Range<u64>)> {
        let refuse = |why| Err(self.unmappable(why));
        let stored = match &self.kind {
            Kind::Stored(stored) => stored,
            Kind::Derived(_) => return refuse("it is computed from its parts"),
            Kind::Concat(_) => return refuse("it is joined from several tensors"),
            Kind::Reshaped(_) => return refuse("it is a view of elements that are not one range of a file"),
        };
        let blob = match &stored.entry().layout {
            Layout::Dense(dense) => &dense.blob,
            Layout::Opaque(reason) => return Err(self.named(Error::unsupported(reason.clone()))),
            Layout::Chunked(_) => return refuse("it is stored in chunks, or was never written"),
            Layout::Joined(_) => return refuse("it is joined from slices in several files"),
            Layout::Sparse(_) => return refuse("it is sparse"),
            Layout::Affine(_) => return refuse("it is computed from quantised values"),
        };
        let file = &stored.shard().origins[blob.file as usize];
        if self.element_count() == 0 {
            return Ok((file, blob.offset..blob.offset));
        }
        match blob.encoding {
            Encoding::Raw => {}
            Encoding::Inline(_) => return refuse("it is stored inside the file's header"),
            _ => return refuse("it is stored compressed or encoded"),
        }
        if !self.elements.is_as_stored() {
            return refuse("it is stored big-endian, negated or conjugated");
        }
        match self.elements.runs().and_then(|runs| runs.as_range()) {
            Some(range) => Ok((file, blob.offset + range.start..blob.offset + range.end)),
            None => refuse("it is strided: its elements are not contiguous and row-major in the file"),
        }
    }
}
