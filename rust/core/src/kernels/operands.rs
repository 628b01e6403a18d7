//! What matrix multiplications work on.

use bytemuck::{Pod, Zeroable};

/// No f32 sum takes more than so many terms one after another before it joins a sum of a higher level. That bounds the
/// error at about `CHAIN` × 2^-24 of the sum of the terms' sizes, however long a row is.
pub(crate) const CHAIN: usize = 128;

/// The values of a vector that are rounded with one scale.
pub(crate) const BLOCK: usize = 32;

/// The columns whose scales an integer kernel decodes together: one block of a K-quant, or eight smaller ones.
pub(crate) const SPAN: usize = 256;

/// Sixteen lanes in one cache line. They may hold the bits of integers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f32; 16]);

impl Line {
    pub(crate) const ZERO: Self = Self([0.0; 16]);

    #[inline(always)]
    pub(super) fn of_integers(lanes: [i32; 16]) -> Self {
        Self(bytemuck::cast(lanes))
    }

    #[inline(always)]
    pub(super) fn integers(&self) -> &[i32; 16] {
        bytemuck::cast_ref(&self.0)
    }
}

/// Rows of weights, each of whole blocks.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub bytes: &'a [u8],
    /// The bytes of one row, and those from one row to the next.
    pub length: usize,
    pub step: usize,
    pub count: usize,
    /// The elements of one row.
    pub columns: usize,
}

impl<'a> Rows<'a> {
    /// `values` in rows of `columns`.
    pub(crate) fn of_floats(values: &'a [f32], columns: usize) -> Self {
        let length = columns * size_of::<f32>();
        let count = values.len() / columns;
        Self { bytes: bytemuck::cast_slice(values), length, step: length, count, columns }
    }

    #[inline(always)]
    pub(crate) fn row(self, number: usize) -> &'a [u8] {
        &self.bytes[number * self.step..][..self.length]
    }
}

/// A batch of vectors.
#[derive(Clone, Copy)]
pub(crate) struct Vectors<'a> {
    pub values: &'a [f32],
    /// The floats of one vector, and those from one vector to the next.
    pub length: usize,
    pub step: usize,
    pub count: usize,
}

impl<'a> Vectors<'a> {
    #[inline(always)]
    pub(crate) fn vector(self, number: usize) -> &'a [f32] {
        &self.values[number * self.step..][..self.length]
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = &'a [f32]> {
        (0..self.count).map(move |number| self.vector(number))
    }

    /// The batch in smaller ones of `count`, but for a shorter last one.
    pub(crate) fn chunks(self, count: usize) -> impl ExactSizeIterator<Item = Self> {
        (0..self.count).step_by(count).map(move |first| Self {
            values: &self.values[first * self.step..],
            count: count.min(self.count - first),
            ..self
        })
    }

    /// `length` values of each vector, from `first` on.
    pub(crate) fn columns(self, first: usize, length: usize) -> Self {
        Self { values: &self.values[first..], length, ..self }
    }
}

/// A [`SPAN`] of a weight whose scheme stores its codes and its factors apart, brought together for the integer kernels.
///
/// `BYTES` is 128 for 4-bit codes, the low nibble first, or 256 for 8-bit ones. Codes are unsigned, and a weight is
/// `scale × (code − half the range) + offset`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct CodeSpan<const BYTES: usize> {
    pub codes: [u8; BYTES],
    /// One for each [`BLOCK`].
    pub scales: [f32; 8],
    pub offsets: [f32; 8],
}
