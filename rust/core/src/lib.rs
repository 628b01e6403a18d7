//! Maps and reads any tensor of any checkpoint, by name, at any size.

mod catalog;
mod digest;
mod dtype;
mod error;
mod formats;
mod kernels;
mod limits;
mod read;
mod source;

pub use crate::catalog::{Array, Metadata, Value};
pub use crate::dtype::DType;
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::source::Source;
