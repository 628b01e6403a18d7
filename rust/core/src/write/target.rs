//! The registry of formats that can be written. Each is one module and one row.

use std::path::{Path, PathBuf};

use super::description::Description;
use super::options::WriteOptions;
use crate::error::{Error, Result};

static TARGETS: &[&TargetFormat] = &[
    &super::safetensors::TARGET,
    #[cfg(feature = "zt")]
    &super::zt::TARGET,
    &super::tenso::TARGET,
];

/// One row of the registry.
pub(super) struct TargetFormat {
    /// File name endings in lower case, the usual one first.
    pub endings: &'static [&'static str],
    /// Whether a tensor with a layout from a .zt file is stored as its parts. Otherwise it is made dense.
    pub keeps_parts: bool,
    /// Checks the options and the metadata in them, and claims the path with a `Staging`.
    pub create: fn(path: &Path, options: &WriteOptions) -> Result<Box<dyn Target>>,
}

impl TargetFormat {
    pub(super) fn of(path: &Path) -> Result<&'static Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let fits = |ending: &&str| name.len() > ending.len() && name.ends_with(ending);
        TARGETS.iter().copied().find(|format| format.endings.iter().any(fits)).ok_or_else(|| {
            let endings: Vec<_> = TARGETS.iter().map(|format| format.endings[0]).collect();
            let endings = endings.join(", ");
            Error::invalid_argument(format!(
                "its ending names no format that can be written; use one of {endings}"
            ))
        })
    }
}

/// A checkpoint being written. Dropping it leaves the folder as it was.
///
/// For each tensor the writer calls `check`, `begin`, `write` with exactly the tensor's bytes in pieces of any
/// size, and `end`. For a tensor with parts, `write` and `end` come once for each part. After an error from
/// anything but `check`, nothing more is called. The writer adds the file's and the tensor's names to errors.
pub(super) trait Target: Send {
    /// Refuses a tensor that the format cannot hold, naming the option that helps.
    fn check(&self, tensor: &Description) -> Result<()>;

    /// Tells of every tensor beforehand, in order, when they are known.
    fn expect(&mut self, _tensors: &[Description]) {}

    fn begin(&mut self, tensor: Description) -> Result<()>;

    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    fn end(&mut self) -> Result<()>;

    /// Syncs and publishes the files, and returns the one that opens them all.
    fn commit(self: Box<Self>) -> Result<PathBuf>;
}
