//! Writing checkpoints. [`CheckpointWriter`] checks and casts tensors, and hands them to a format's writer.
//!
//! A conversion is planned here, for Rust, Kotlin and the command alike: `plan` decides what becomes of each tensor, and
//! `folder` of each other file. `gguf` and `recipe` add to the plan for GGUF and for quantising.

#![forbid(unsafe_code)]

mod cast;
mod config;
#[cfg(feature = "zt")]
mod content_digest;
mod convert;
mod copying;
mod describe;
mod file;
mod folder;
mod gguf;
mod plan;
mod quantizer;
mod recipe;
mod request;
mod sources;
mod target;
#[cfg(test)]
mod tests;
mod writer;

pub use self::convert::{Conversion, convert, convert_path, resume_conversion, run_conversion};
pub use self::writer::CheckpointWriter;
