//! HDF5, as The HDF Group's "HDF5 File Format Specification" defines it.
//!
//! ```text
//! superblock (0 to 3), at byte 0, 512, 1024...; every address counts from it
//!   group     object header (1, 2): links in the header, in a fractal heap, or in a symbol table
//!   dataset   object header: dataspace, datatype, fill value, filters, and a layout (1 to 5), which is
//!             compact, contiguous, or chunks found through one of six kinds of index
//! ```
//!
//! The structures are read by hand, after a trial of the hdf5-reader crate. Its 0.13.0 reads h5py's common
//! files rightly, but is not strict enough beyond them. It misplaces the chunks of a dataset with room to grow,
//! in one case without an error. It drops a float's bit fields, which alone tell BF16 from F16, and skips the
//! checksums of chunk arrays. Its datasets give no file offsets either.
//!
//! A dataset is listed under every path that passes through no group twice. Strings, records, references,
//! virtual datasets, external links and unknown filters are listed and refused.

mod arrays;
mod attributes;
mod btree;
mod chunks;
mod cursor;
mod dataset;
mod datatype;
mod file;
mod header;
mod heap;
mod links;
mod shared;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

use self::file::File;
use super::Format;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::store::ReadAt;

pub(super) const FORMAT: Format =
    Format { name: "hdf5", extensions: &["h5", "hdf5", "hdf"], recognises, describe, writer: None };

fn recognises(_head: &[u8], source: &Arc<dyn ReadAt>) -> bool {
    file::find_superblock(source.as_ref()).is_ok()
}

fn describe(source: &Arc<dyn ReadAt>) -> Result<Catalog> {
    let (file, root) = File::open(source.as_ref())?;
    walk::catalog(file, root)
}
