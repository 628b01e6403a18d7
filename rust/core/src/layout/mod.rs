//! Turns a catalog entry into row-major, little-endian bytes, whatever its layout and encoding.
//!
//! Each step is a [`ReadAt`] over the one below it, and none reads anything until it is asked:
//!
//! 1. `codecs` decode a blob, if it is compressed or encoded.
//! 2. `sparse`, `chunked`, `joined` and `scaled` make the dense elements of those layouts.
//! 3. `elements` cuts a view out of them, and `strided` or `transposed` gathers it if it is not contiguous. `tiled`
//!    keeps a permuted view from being gathered again for each small read.
//! 4. `transform` swaps bytes and applies signs.

#![forbid(unsafe_code)]

mod cache;
pub(crate) mod chunked;
pub(crate) mod codecs;
mod concatenated;
mod elements;
mod joined;
mod runs;
mod scaled;
mod sparse;
mod strided;
mod tiled;
mod transform;
mod transposed;

use std::sync::Arc;

pub(crate) use self::cache::{Cache, Owner};
pub(crate) use self::codecs::open_blob;
pub(crate) use self::concatenated::Concatenated;
pub(crate) use self::elements::{Elements, StoredMatrix};
pub(crate) use self::runs::Runs;
use crate::catalog::{Entry, Layout};
use crate::error::{Error, Result};
use crate::store::ReadAt;

/// What reading the entries of one catalog needs.
pub(crate) struct Context {
    /// Numbered as in [`Blob::file`](crate::catalog::Blob::file).
    pub sources: Vec<Arc<dyn ReadAt>>,
    /// The readers that this opens work only while something keeps the cache alive, as this does.
    pub cache: Arc<Cache>,
    /// How many threads one read may use.
    pub threads: usize,
    /// Tells this catalog's items in the cache from those of others.
    pub owner: Owner,
}

impl Context {
    /// With a cache of its own, and one thread.
    pub(crate) fn new(sources: Vec<Arc<dyn ReadAt>>) -> Self {
        Self { sources, cache: Arc::default(), threads: 1, owner: Owner::unique() }
    }
}

/// The elements of a validated entry. This reads nothing yet.
pub(crate) fn elements(entry: &Entry, context: &Context) -> Result<Elements> {
    let Entry { dtype, shape, .. } = entry;
    let row_major = |bytes| Elements::row_major(bytes, *dtype, shape);
    let elements = match &entry.layout {
        Layout::Dense(dense) => Elements::dense(open_blob(&dense.blob, context)?, dense, *dtype, shape)?,
        Layout::Sparse(sparse) => row_major(sparse::open(entry, sparse, context)?),
        Layout::Chunked(chunked) => row_major(chunked::open(entry, chunked, context)?),
        Layout::Joined(joined) => row_major(joined::open(entry, joined, context)?),
        Layout::Affine(affine) => row_major(scaled::open(entry, affine, context)?),
        Layout::Opaque(reason) => return Err(Error::unsupported(reason.clone())),
    };
    // An entry stays at one address for as long as its catalog lives.
    Ok(elements.owned_by(context.owner.of(std::ptr::from_ref(entry))))
}

/// The row-major, little-endian bytes of a validated entry. This reads nothing yet.
#[cfg(test)]
pub(crate) fn open(entry: &Entry, context: &Context) -> Result<Arc<dyn ReadAt>> {
    elements(entry, context)?.open(&context.cache)
}
