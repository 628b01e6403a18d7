//! Kernels that multiply rows of weights by one vector (GEMV). Each back end rounds its sums in its own way.

use bytemuck::{Pod, Zeroable};

use super::{Line, Precision, Rows, SPAN};

/// A [`Dot`] reads from so many distant rows in turn, and takes as long for fewer. A core fetches four runs of memory at once
/// a third faster than one. The integer kernels do not, since their arithmetic limits them.
pub(crate) const STREAMS: usize = 4;

/// `sums[r] = row r · x`. After the row's length, `x` has zeros up to a multiple of 16.
pub(crate) type Dot = fn(rows: Rows, x: &[f32], sums: &mut [f64]);

/// `y += x[r] × row r` for one row after another. `y` is padded to a multiple of 16.
pub(crate) type Accumulate = fn(rows: Rows, x: &[f32], y: &mut [f32]);

/// A [`Dot`] for one row of F8_E4M3. The first of `scales` serves `first` codes, and each later one `group`. Both are
/// multiples of 16, or reach the row's end.
pub(crate) type ScaledDot = fn(codes: &[u8], first: usize, group: usize, scales: &[f32], x: &[f32]) -> f64;

/// Multiplies integer codes by a vector that has been rounded to integers.
#[derive(Clone, Copy)]
pub(crate) struct IntegerGemv {
    pub(super) round: fn(x: &[f32], largest_integer: f32, spans: &mut [RoundedSpan]),
    /// `sums[r] = row r · x`.
    pub dot: fn(rows: Rows, x: &[RoundedSpan], sums: &mut [f64]),
}

impl IntegerGemv {
    /// The length of `x` is a multiple of [`BLOCK`](super::BLOCK).
    pub(crate) fn round(&self, x: &[f32], precision: Precision) -> Vec<RoundedSpan> {
        let mut spans = vec![RoundedSpan::zeroed(); x.len().div_ceil(SPAN)];
        (self.round)(x, precision.largest_integer(), &mut spans);
        spans
    }
}

/// A [`SPAN`] of a rounded vector, arranged for one kernel. What lies past the vector's end is zero.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RoundedSpan {
    pub(super) steps: [RoundedStep; 4],
    /// For each group of columns that shares a scale in the weights: the scale of its values, and their sum.
    pub(super) scales: Line,
    pub(super) sums: Line,
}

/// 64 rounded values, four to a lane.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RoundedStep {
    pub values: [Line; 2],
    /// What each lane's sum starts from, so that unsigned codes count as centred ones.
    pub starts: Line,
}
