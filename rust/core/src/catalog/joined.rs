//! Tensors that are cut into boxes of any size, which lie in several files.

use super::Blob;

/// A grid of row-major, little-endian boxes over a tensor of whole-byte elements that is not empty.
#[derive(Clone)]
pub(crate) struct Joined {
    /// For each axis, where each box begins, and then the size of the axis. They rise from zero.
    pub cuts: Vec<Vec<u64>>,
    /// The bytes of each box, in the grid's row-major order.
    pub boxes: Vec<Blob>,
}
