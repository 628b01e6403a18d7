//! Tensors of small integers that stand for `(value - zero point) * scale`.

use super::Blob;
use crate::dtype::DType;

/// The stored form of an F32 tensor. Everything is row-major and little-endian.
#[derive(Clone)]
pub(crate) struct Affine {
    /// What the values are.
    pub dtype: DType,
    pub values: Blob,
    /// F32, and as many as the zero points.
    pub scales: Blob,
    pub zero_points: Blob,
    /// How many elements in a row share a scale. After the last scale comes the first again.
    pub run_elements: u64,
}
