//! The dtype table.

#![forbid(unsafe_code)]

#[cfg(any(feature = "numpy", feature = "pytorch"))]
mod numpy;
mod swap;
mod table;
#[cfg(test)]
mod tests;
mod value_rules;

use std::fmt;

use self::table::{Row, TABLE};
pub(crate) use self::value_rules::ValueRules;
pub(crate) use crate::kernels::Decoder;
use crate::kernels::Kernels;

/// How a tensor's elements are stored: alone, or in blocks that share bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DType(u8);

impl DType {
    /// Every dtype.
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        (0..TABLE.len() as u8).map(Self)
    }

    /// The dtype that [`name`](Self::name) calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|dtype| dtype.name() == name)
    }

    /// The safetensors name, or ggml's for a quantised dtype.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// Elements in one block; 1 for whole-byte dtypes.
    pub fn block_elements(self) -> u64 {
        self.row().block_elements
    }

    /// Bytes in one block.
    pub fn block_bytes(self) -> u64 {
        self.row().block_bytes
    }

    /// Whether each block carries its own scale, as ggml's do.
    pub fn is_quantized(self) -> bool {
        self.block_elements() >= 32
    }

    /// The bytes that `elements` take. Packed dtypes such as F4 round up to a whole byte.
    /// `None` on overflow, and for a part of a quantised block.
    #[inline]
    pub fn size_in_bytes(self, elements: u64) -> Option<u64> {
        if self.is_quantized() && !elements.is_multiple_of(self.block_elements()) {
            return None;
        }
        // A block has a power of two of elements, and a shift is many times quicker than a 128-bit division.
        let scaled =
            u128::from(elements) * u128::from(self.block_bytes()) + u128::from(self.block_elements() - 1);
        (scaled >> self.block_elements().ilog2()).try_into().ok()
    }

    /// The fastest decoder to f32 on this CPU, if the dtype has real values.
    pub(crate) fn float_decoder(self) -> Option<Decoder<f32>> {
        Kernels::get()[self].decode
    }

    /// The portable decoder to f32, which defines its values.
    pub(crate) fn reference_decoder(self) -> Option<Decoder<f32>> {
        self.row().floats
    }

    /// The decoder to i64, for integers and BOOL. U64 keeps its bits.
    pub(crate) fn integer_decoder(self) -> Option<Decoder<i64>> {
        self.row().integers
    }

    /// The function that turns whole big-endian blocks little-endian in place, if that is defined.
    pub(crate) fn byte_swapper(self) -> Option<fn(&mut [u8])> {
        self.row().swapper
    }

    /// Its place in [`all`](Self::all).
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    fn row(self) -> &'static Row {
        &TABLE[self.index()]
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
