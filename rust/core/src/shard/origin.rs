//! A file of a checkpoint before its header is read: whether it is there, and which format it is in.

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::diagnosis;
use crate::catalog::Catalog;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::{self, FORMATS, Format};
use crate::limits;
use crate::store::{DiskRange, ReadAt, Store};

/// A file shorter than this may have been cut before the end of its format's mark.
const MARK_BYTES: usize = 32;

/// A file of a store, which may be missing.
#[derive(Clone)]
pub(crate) struct Origin {
    pub path: PathBuf,
    /// `None` if it is missing.
    pub source: Option<Arc<dyn ReadAt>>,
    /// Where it leads, if it is a symbolic link to nothing.
    dangling_link: Option<PathBuf>,
}

impl Origin {
    pub(crate) fn open(path: PathBuf, store: &dyn Store) -> Result<Self> {
        let source = open_settled(&path, store)?;
        let dangling_link = if source.is_none() { store.link_target(&path) } else { None };
        Ok(Self { path, source, dangling_link })
    }

    /// Other bytes under the same path.
    pub(crate) fn with_source(&self, source: Arc<dyn ReadAt>) -> Self {
        Self { source: Some(source), ..self.clone() }
    }

    pub(crate) fn source(&self) -> Result<&Arc<dyn ReadAt>> {
        self.source.as_ref().ok_or_else(|| {
            let message = match &self.dangling_link {
                Some(target) => {
                    format!("it is a link to {}, which is missing; download it again", target.display())
                }
                None => "no such file or folder".to_owned(),
            };
            Error::new(ErrorKind::MissingFile, message)
                .in_file(&self.path)
                .with_paths(vec![self.path.clone()])
        })
    }

    /// Where its bytes lie on the local disk, if they do.
    pub(crate) fn on_disk(&self) -> Option<DiskRange> {
        self.source.as_ref()?.on_disk()
    }

    /// Fails if it is a local file that was written over after it was opened.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        self.on_disk().map_or(Ok(()), |bytes| bytes.file.check_unchanged())
    }

    /// Whether opening its path now would give the same file, or find it missing as before.
    pub(crate) fn is_in_place(&self, store: &dyn Store) -> bool {
        match &self.source {
            Some(source) => source.on_disk().is_none_or(|bytes| bytes.file.is_in_place()),
            None => store.kind(&self.path).is_none(),
        }
    }

    /// Enough of the start to tell what the file is.
    pub(crate) fn head(&self) -> Result<Vec<u8>> {
        let source = self.source()?;
        source.read_vec("its start", 0, source.size().min(diagnosis::HEAD_BYTES))
    }

    pub(crate) fn recognise(&self, head: &[u8]) -> Option<&'static Format> {
        let source = self.source.as_ref()?;
        FORMATS.iter().copied().find(|format| (format.recognises)(head, source))
    }

    pub(crate) fn describe(&self) -> Result<(&'static Format, Catalog)> {
        // A data file that holds just one slice is a sound PyTorch file, and nothing in it says of what.
        if self.source.is_some() && diagnosis::is_distributed(&self.path) {
            return Err(Error::unsupported(diagnosis::DISTRIBUTED));
        }
        self.describe_content().map_err(|error| match error.kind() {
            ErrorKind::Malformed | ErrorKind::Unsupported => {
                diagnosis::explain_name(&self.path).unwrap_or(error)
            }
            _ => error,
        })
    }

    fn describe_content(&self) -> Result<(&'static Format, Catalog)> {
        let source = self.source()?;
        let head = self.head()?;
        if let Some(format) = self.recognise(&head) {
            return Ok((format, (format.describe)(source)?));
        }
        if let Some(error) = diagnosis::explain(&head) {
            return Err(error);
        }
        let start = head[..head.len().min(16)].escape_ascii();
        let Some(format) = formats::by_extension(&self.path) else {
            let names = FORMATS.iter().map(|format| format.name).collect::<Vec<_>>().join(", ");
            return Err(Error::malformed(format!(
                "it starts \"{start}\", and is in no known format ({names})"
            )));
        };
        (format.describe)(source).map(|catalog| (format, catalog)).map_err(|error| match error.kind() {
            ErrorKind::Malformed | ErrorKind::LimitExceeded if error.file().is_none() => {
                // A file that is long enough to show the format's mark, and does not, may be a whole file of
                // another kind. The parser would take its bytes for lengths, and call it truncated.
                let cause = match head.len() < MARK_BYTES {
                    true => format!(": {error}"),
                    false => ", nor in any other known format".to_owned(),
                };
                Error::malformed(format!(
                    "it starts \"{start}\", and is not a sound {} file{cause}",
                    format.name
                ))
            }
            _ => error,
        })
    }
}

/// Opens `path`, and tries again if it was replaced between the store's look at it and its opening.
fn open_settled(path: &Path, store: &dyn Store) -> Result<Option<Arc<dyn ReadAt>>> {
    for _ in 1..limits::OPEN_ATTEMPTS {
        match store.open(path) {
            // Every other failure of this kind has the system's error for its source.
            Err(error) if error.kind() == ErrorKind::Io && error.source().is_none() => {}
            outcome => return outcome,
        }
    }
    store.open(path)
}
