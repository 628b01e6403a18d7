//! Maps and reads any tensor of any checkpoint, by name, at any size.
//!
//! ```no_run
//! # fn main() -> tensormap::Result<()> {
//! let checkpoint = tensormap::Checkpoint::open("models/smollm2")?;
//! let table = checkpoint.tensor("model.embed_tokens.weight")?;
//! let mut rows = vec![0.0; 2 * table.shape()[1] as usize];
//! table.gather_rows(&[818, 5279], &mut rows)?;
//! # Ok(())
//! # }
//! ```
//!
//! Items that these pages hide serve the JNI bridge and the command, and may change in any release.

// A map of the crate. Each module uses only those that are listed after it, and all of them use `error` and `limits`.
// `docs/architecture.md` follows a read through them, and says where each kind of change belongs.
//
//   bridge       the hidden items that the JNI bridge and the command need
//   tenso        the public calls for Tenso packets in memory and on streams
//   write        the checkpoint writer, casts, conversion and the content digest
//   architectures  the table of models that convert to and from GGUF, and their tokenizers
//   checkpoint   finds a checkpoint's files and resolves names across them; the open options
//   quantized    weights that are stored as several tensors: a file for each scheme, and the table of them
//   verify       checks digests
//   warm         fills and empties the page cache
//   tensor       a stored or derived tensor: its read plan, its mapping, its views and its products
//   shard        one opened file, with its validated catalog
//   formats      a folder for each format, with its reader and its writer, and the registry
//   sink         what every writer shares: staging, output and options
//   layout       turns stored bytes into row-major ones: strides, sparse tensors, chunks, scales and codecs
//   catalog      where each tensor's bytes lie, as plain data
//   store        where files lie: the disk and memory, with descriptors, mappings and spill files
//   dtype        the table of dtypes
//   kernels      decoders and products, scalar and vector
//   sys          system calls, and the guard that makes a mapping safe to read
//   support      threads, JSON, digests and scratch memory

// The catalog and the limits have entries that only these formats use.
#![cfg_attr(
    not(all(feature = "zt", feature = "pytorch", feature = "numpy", feature = "onnx", feature = "hdf5")),
    allow(dead_code)
)]

mod architectures;
#[doc(hidden)]
pub mod bridge;
mod catalog;
mod checkpoint;
mod dtype;
mod error;
mod formats;
mod kernels;
mod layout;
mod limits;
mod quantized;
mod shard;
mod sink;
mod store;
mod support;
mod sys;
pub mod tenso;
mod tensor;
mod verify;
mod warm;
mod write;

pub use crate::catalog::{Array, Metadata, Quantization, Value};
pub use crate::checkpoint::{Checkpoint, OpenOptions, TensorInfo, find_cached};
pub use crate::dtype::DType;
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::kernels::Precision;
pub use crate::shard::{WarmMethod, WarmOnUse};
pub use crate::sink::options::WriteOptions;
pub use crate::store::{ReadMethod, Source};
pub use crate::sys::{Access, MappedBytes};
pub use crate::tensor::{FileRange, Tensor};
pub use crate::verify::Verification;
pub use crate::warm::{Selection, WarmProgress, Warming};
pub use crate::write::{CheckpointWriter, convert, convert_path};
