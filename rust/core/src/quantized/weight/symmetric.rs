//! The zero point of a symmetric GPTQ weight is the middle code. One format stores it as it is and the other one too low,
//! and some models have one format in their config and the other in their files.

use std::sync::OnceLock;

use super::{Grid, TILE_FLOATS};
use crate::error::Result;
use crate::quantized::packed::Packed;
use crate::tensor::Tile;

pub(crate) struct SymmetricZeros {
    middle: f32,
    correction: OnceLock<f32>,
}

impl SymmetricZeros {
    pub(crate) fn new(bits: u32) -> Self {
        Self { middle: (1u32 << (bits - 1)) as f32, correction: OnceLock::new() }
    }

    /// What to add to each of `zeros`. It is zero unless all of them lie just beside the middle: zero points that differ
    /// belong to a layer that is not symmetric, whatever the config says.
    pub(super) fn correction(&self, zeros: &Packed, grid: &Grid) -> Result<f32> {
        if let Some(correction) = self.correction.get() {
            return Ok(*correction);
        }
        let first = zeros.read_vec(&Tile { rows: 0..1, columns: 0..1 })?[0];
        let mut is_mislabelled = (first - self.middle).abs() == 1.0;
        let all = Tile { rows: 0..grid.block_rows(), columns: 0..grid.block_columns() };
        let mut pieces = all.pieces(TILE_FLOATS);
        while is_mislabelled && let Some(piece) = pieces.next() {
            is_mislabelled = zeros.read_vec(&piece)?.iter().all(|zero| *zero == first);
        }
        Ok(*self.correction.get_or_init(|| if is_mislabelled { self.middle - first } else { 0.0 }))
    }
}
