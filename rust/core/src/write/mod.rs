//! Writing checkpoints. [`CheckpointWriter`] checks and casts tensors, a `Target` lays them out in one format, and
//! `Staging` keeps its files out of sight until they are whole.

#![forbid(unsafe_code)]

mod cast;
mod convert;
mod description;
mod options;
mod output;
mod safetensors;
mod staging;
mod target;
mod tenso;
#[cfg(test)]
mod tests;
mod writer;
#[cfg(feature = "zt")]
mod zt;

pub use self::convert::convert;
pub use self::options::WriteOptions;
pub use self::writer::CheckpointWriter;
