//! The one error type, and its stable kinds.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use crate::support::text::excerpt;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The kind is stable; the wording of a message is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused or failed a call.
    Io,
    /// A file or folder is absent. [`Error::paths`] lists every one.
    MissingFile,
    /// A file to be written exists, and replacing it was not asked for.
    AlreadyExists,
    /// A file is damaged, or disagrees with another.
    Malformed,
    /// A folder holds several checkpoints. [`Error::paths`] lists the choices.
    Ambiguous,
    /// Stored bytes do not match their digest.
    DigestMismatch,
    /// A file asks for more than a documented limit allows.
    LimitExceeded,
    /// Too many mappings are alive; dropping views frees them.
    TooManyMappings,
    /// The file is sound, but this cannot be mapped, decoded or written.
    Unsupported,
    /// No tensor has that name.
    UnknownTensor,
    /// The caller passed something that can never work.
    InvalidArgument,
    /// A range or row lies outside the tensor.
    OutOfBounds,
    /// The checkpoint has been closed.
    Closed,
    /// The thread that made a long call was interrupted, as a JVM's can be.
    Interrupted,
}

/// A failure, with the file and the tensor that it concerns.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Debug, thiserror::Error)]
#[error("{}{message}", self.place())]
struct Details {
    kind: ErrorKind,
    message: String,
    file: Option<PathBuf>,
    tensor: Option<String>,
    paths: Vec<PathBuf>,
    source: Option<io::Error>,
}

impl Details {
    /// What a message starts with.
    fn place(&self) -> String {
        let file = self.file.iter().map(|file| format!("{}: ", file.display()));
        file.chain(self.tensor.iter().map(|tensor| format!("tensor '{tensor}': "))).collect()
    }
}

impl Error {
    /// Makes an error, for a [`Source`](crate::Source) or a callback to return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, file: None, tensor: None, paths: Vec::new(), source: None }))
    }

    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file at fault, if there is one.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The absent files of a [`ErrorKind::MissingFile`], the choices of an [`ErrorKind::Ambiguous`], or the file of an
    /// [`ErrorKind::AlreadyExists`].
    pub fn paths(&self) -> &[PathBuf] {
        &self.0.paths
    }

    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn invalid_argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn out_of_bounds(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::OutOfBounds, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the checkpoint is closed")
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "the call was interrupted")
    }

    /// `what` needs the file to reach byte `needed`, and it has only `size` bytes.
    pub(crate) fn truncated(what: impl fmt::Display, needed: impl fmt::Display, size: u64) -> Self {
        Self::malformed(format!(
            "the file is truncated: {what} ends at byte {needed}, but the file has {size} bytes; \
             download or copy it again"
        ))
    }

    /// `what` is `found`, which is more than `limit`.
    pub(crate) fn limit(what: impl fmt::Display, found: impl fmt::Display, limit: impl fmt::Display) -> Self {
        Self::new(ErrorKind::LimitExceeded, format!("{what} is {found}, over the limit of {limit}"))
    }

    /// Names the file, unless a nearer caller already has.
    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.0.file.get_or_insert_with(|| path.to_owned());
        self
    }

    /// Names the tensor, unless a nearer caller already has.
    pub(crate) fn in_tensor(mut self, name: &str) -> Self {
        self.0.tensor.get_or_insert_with(|| excerpt(name).to_owned());
        self
    }

    pub(crate) fn with_note(mut self, note: &str) -> Self {
        self.0.message = format!("{}; {note}", self.0.message);
        self
    }

    /// A copy, for each of those who wait for one piece of work.
    pub(crate) fn duplicate(&self) -> Self {
        let Details { kind, message, file, tensor, paths, source } = &*self.0;
        let source = source.as_ref().map(|source| io::Error::new(source.kind(), source.to_string()));
        let message = message.clone();
        let file = file.clone();
        let tensor = tensor.clone();
        let paths = paths.clone();
        Self(Box::new(Details { kind: *kind, message, file, tensor, paths, source }))
    }

    pub(crate) fn with_paths(mut self, paths: Vec<PathBuf>) -> Self {
        self.0.paths = paths;
        self
    }
}

/// An [`Error`] that went through a `Read` or `Write` comes back unchanged.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| {
            let mut wrapped = Self::new(ErrorKind::Io, error.to_string());
            wrapped.0.source = Some(error);
            wrapped
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
