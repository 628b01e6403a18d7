//! Turns a catalog entry into row-major, little-endian bytes, whatever its layout and encoding.

#![forbid(unsafe_code)]

mod affine;
mod cache;
#[cfg(feature = "hdf5")]
pub(crate) mod chunked;
mod deflate;
mod elements;
mod gapped;
mod lz4;
#[cfg(feature = "onnx")]
mod protobuf;
mod runs;
mod scratch;
mod sparse;
mod stream;
mod strided;
mod tiled;
mod transform;
#[cfg(feature = "zt")]
pub(crate) mod zstd;

use std::sync::Arc;

pub(crate) use self::cache::Cache;
pub(crate) use self::elements::Elements;
pub(crate) use self::scratch::{SCRATCH_BYTES, with_scratch};
use crate::catalog::{Blob, Encoding, Entry, Layout};
use crate::error::{Error, Result};
use crate::source::{Slice, Source};

/// What reading the entries of one catalog needs.
pub(crate) struct Context {
    /// Numbered as in [`Blob::file`].
    pub sources: Vec<Arc<dyn Source>>,
    pub cache: Arc<Cache>,
    /// How many threads one read may use.
    #[cfg_attr(not(feature = "hdf5"), allow(dead_code))]
    pub threads: usize,
}

#[cfg(any(test, feature = "hdf5", feature = "onnx"))]
impl Context {
    /// With a cache of its own, and one thread.
    pub(crate) fn new(sources: Vec<Arc<dyn Source>>) -> Self {
        Self { sources, cache: Arc::default(), threads: 1 }
    }
}

/// The elements of a validated entry. This reads nothing yet.
pub(crate) fn elements(entry: &Entry, context: &Context) -> Result<Elements> {
    let Entry { dtype, shape, .. } = entry;
    let row_major = match &entry.layout {
        Layout::Dense(dense) => {
            return Elements::dense(open_blob(&dense.blob, context)?, dense, *dtype, shape);
        }
        Layout::Sparse(sparse) => sparse::open(entry, sparse, context)?,
        #[cfg(feature = "hdf5")]
        Layout::Chunked(chunked) => chunked::open(entry, chunked, context)?,
        Layout::Affine(scaled) => affine::open(entry, scaled, context)?,
        Layout::Opaque(reason) => return Err(Error::unsupported(reason.clone())),
    };
    Ok(Elements::row_major(row_major, *dtype, shape))
}

/// The row-major, little-endian bytes of a validated entry. This reads nothing yet.
#[cfg(test)]
pub(crate) fn open(entry: &Entry, context: &Context) -> Result<Arc<dyn Source>> {
    elements(entry, context)?.open(&context.cache)
}

/// The decoded bytes of a blob. This reads nothing yet.
pub(crate) fn open_blob(blob: &Blob, context: &Context) -> Result<Arc<dyn Source>> {
    let stored = Slice::new(&context.sources[blob.file as usize], blob.offset, blob.length)?;
    Ok(match &blob.encoding {
        Encoding::Raw => Arc::new(stored),
        Encoding::Inline(bytes) => bytes.clone(),
        Encoding::Deflate { crc32, .. } => deflate::open(blob, *crc32, context)?,
        Encoding::Lz4Frame { .. } => lz4::open(blob, context)?,
        Encoding::Without(gap) => Arc::new(gapped::Gapped { stored, gap: gap.clone() }),
        #[cfg(feature = "onnx")]
        Encoding::Protobuf(repeated) => protobuf::open(blob, *repeated, context)?,
        #[cfg(feature = "zt")]
        Encoding::SeekableZstd { .. } => zstd::open(blob, context)?,
    })
}
