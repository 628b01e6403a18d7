//! Decoders from stored blocks to numbers. They know nothing of files, tensors or formats.

mod grids;
pub(crate) mod scalar;
pub(crate) mod vector;

/// Turns whole blocks, at any alignment, into one value for each element. `dst` has exactly that many.
pub(crate) type Decoder<T> = fn(src: &[u8], dst: &mut [T]);
