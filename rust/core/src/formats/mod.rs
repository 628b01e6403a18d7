//! The format registry. A format recognises its bytes and describes them as a [`Catalog`]; its reader opens no
//! file. A format that can be written has its writer in the same folder.

#![forbid(unsafe_code)]

pub(crate) mod gguf;
#[cfg(feature = "hdf5")]
mod hdf5;
#[cfg(feature = "hdf5")]
mod keras;
#[cfg(feature = "numpy")]
mod numpy;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "pytorch")]
mod pytorch;
pub(crate) mod safetensors;
pub(crate) mod tenso;
pub(crate) mod zip;
#[cfg(feature = "zt")]
pub(crate) mod zt;

use std::path::Path;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::sink::target::TargetFormat;
use crate::store::ReadAt;

/// One row of the registry.
pub(crate) struct Format {
    pub name: &'static str,
    /// File name endings, in lower case and without the dot, that mark a candidate in a folder.
    pub extensions: &'static [&'static str],
    /// Whether the file looks like this format. `head` is its first 4 KiB, or all of a shorter file.
    pub recognises: fn(head: &[u8], source: &Arc<dyn ReadAt>) -> bool,
    /// Reads the header. The caller validates the catalog and adds the file's name to any error.
    pub describe: fn(source: &Arc<dyn ReadAt>) -> Result<Catalog>,
    /// `None` if the format is only read.
    pub writer: Option<&'static TargetFormat>,
}

/// Every format, in the order in which they are tried: those with the surest marks first.
pub(crate) static FORMATS: &[&Format] = &[
    &gguf::FORMAT,
    &safetensors::FORMAT,
    #[cfg(feature = "zt")]
    &zt::FORMAT,
    &tenso::FORMAT,
    #[cfg(feature = "numpy")]
    &numpy::FORMAT,
    #[cfg(feature = "hdf5")]
    &keras::FORMAT,
    #[cfg(feature = "pytorch")]
    &pytorch::FORMAT,
    #[cfg(feature = "onnx")]
    &onnx::FORMAT,
    // Last, because its signature may lie far into the file, and looking for it takes many reads.
    #[cfg(feature = "hdf5")]
    &hdf5::FORMAT,
];

/// The format that the extension of `path` promises.
pub(crate) fn by_extension(path: &Path) -> Option<&'static Format> {
    let extension = path.extension()?.to_str()?.to_ascii_lowercase();
    FORMATS.iter().copied().find(|format| format.extensions.contains(&extension.as_str()))
}

/// The writer for a file named as `path` is.
pub(crate) fn writer_for(path: &Path) -> Result<&'static TargetFormat> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let fits = |ending: &&str| name.len() > ending.len() && name.ends_with(ending);
    let writers = || FORMATS.iter().filter_map(|format| format.writer);
    writers().find(|writer| writer.endings.iter().any(fits)).ok_or_else(|| {
        let endings = writers().map(|writer| writer.endings[0]).collect::<Vec<_>>().join(", ");
        Error::invalid_argument(format!(
            "its ending names no format that can be written; use one of {endings}"
        ))
    })
}

/// Whether the header of a file with this name may lead to other files: external data, or data shards.
pub(crate) fn may_name_other_files(path: &Path) -> bool {
    by_extension(path).is_some_and(|format| ["onnx", "zt"].contains(&format.name))
}
