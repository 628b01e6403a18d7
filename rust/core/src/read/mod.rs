//! Turns a catalog entry into row-major, little-endian bytes, whatever its layout and encoding.

#![forbid(unsafe_code)]

mod cache;
mod deflate;
#[cfg(feature = "onnx")]
mod protobuf;
mod sparse;
mod stream;
#[cfg(feature = "zt")]
pub(crate) mod zstd;

use std::sync::Arc;

pub(crate) use self::cache::Cache;
use crate::catalog::{Blob, Encoding, Entry, Layout};
use crate::error::{Error, Result};
use crate::source::{Slice, Source};

/// What reading the entries of one catalog needs.
pub(crate) struct Context {
    /// Numbered as in [`Blob::file`].
    pub sources: Vec<Arc<dyn Source>>,
    pub cache: Arc<Cache>,
}

/// The row-major, little-endian bytes of a validated entry. This reads nothing yet.
pub(crate) fn open(entry: &Entry, context: &Context) -> Result<Arc<dyn Source>> {
    match &entry.layout {
        Layout::Dense(dense) => open_blob(&dense.blob, context),
        Layout::Sparse(sparse) => sparse::open(entry, sparse, context),
        Layout::Opaque(reason) => Err(Error::unsupported(reason.clone())),
    }
}

/// The decoded bytes of a blob. This reads nothing yet.
pub(crate) fn open_blob(blob: &Blob, context: &Context) -> Result<Arc<dyn Source>> {
    let stored = Slice::new(&context.sources[blob.file as usize], blob.offset, blob.length)?;
    Ok(match &blob.encoding {
        Encoding::Raw => Arc::new(stored),
        Encoding::Inline(bytes) => bytes.clone(),
        Encoding::Deflate { crc32, .. } => deflate::open(blob, *crc32, context)?,
        #[cfg(feature = "onnx")]
        Encoding::Protobuf(repeated) => protobuf::open(blob, *repeated, context)?,
        #[cfg(feature = "zt")]
        Encoding::SeekableZstd { .. } => zstd::open(blob, context)?,
    })
}
