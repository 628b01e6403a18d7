//! Unpacks and rescales the commonest packings in one pass. The floats are those that the two steps give apart.

use super::{BlockFactors, GroupIndices, Weight};
use crate::error::Result;
use crate::kernels::{Factors, Nibbles, Routines, WordFields};
use crate::quantized::packed::Packing;
use crate::tensor::Tile;

impl Weight {
    /// Fills `dst` if a kernel suits `tile`, and says whether one did. `block_rows` has the row of blocks for each row.
    pub(super) fn read_in_one_pass(
        &self,
        tile: &Tile,
        factors: &BlockFactors,
        block_rows: &[u64],
        dst: &mut [f32],
    ) -> Result<bool> {
        let has_other_steps = self.last_factor.is_some() || self.divides;
        if has_other_steps || matches!(self.group_indices, Some(GroupIndices::OfColumns(_))) {
            return Ok(false);
        }
        let outcome = if self.has_fields_in_whole_words() {
            self.read_word_fields(tile, factors, block_rows, dst)
        } else if self.has_whole_steps(tile)
            && let Some(nibbles) = self.codes.nibbles()?
        {
            self.read_nibbles(tile, &nibbles, factors, block_rows, dst)
        } else {
            return Ok(false);
        };
        outcome.map(|()| true).map_err(|error| self.codes.tensor.named(error))
    }

    fn has_fields_in_whole_words(&self) -> bool {
        matches!(self.codes.packing, Packing::DownColumns { bits } if u32::BITS.is_multiple_of(bits))
            && self.grid.block[1] == 1
            && self.biases.is_none()
    }

    /// One call serves the tile, since the rows of a transposed view's tiles are short.
    fn read_word_fields(
        &self,
        tile: &Tile,
        factors: &BlockFactors,
        block_rows: &[u64],
        dst: &mut [f32],
    ) -> Result<()> {
        let kernel = Routines::get().rescaled_word_fields;
        let bits = self.bits();
        let shift = (tile.rows.start * u64::from(bits) % 32) as u32;
        let rows: Vec<_> = block_rows.iter().map(|row| (row - factors.blocks.rows.start) as usize).collect();
        let factors = Factors { zeros: &factors.zeros, scales: &factors.scales, biases: &[] };
        self.codes.tensor.reader().borrow_rows(self.codes.bytes_of(tile), |bytes, step| {
            kernel(WordFields { bytes, step, shift, bits }, factors, &rows, dst);
        })
    }

    fn has_whole_steps(&self, tile: &Tile) -> bool {
        let group = self.grid.block[1];
        group.is_multiple_of(Nibbles::STEP as u64)
            && tile.columns.start.is_multiple_of(group)
            && tile.width().is_multiple_of(Nibbles::STEP)
    }

    fn read_nibbles(
        &self,
        tile: &Tile,
        nibbles: &Nibbles,
        factors: &BlockFactors,
        block_rows: &[u64],
        dst: &mut [f32],
    ) -> Result<()> {
        let kernel = Routines::get().rescaled_nibbles;
        let [_, group] = self.group_lengths(tile);
        let rows = self.codes.bytes_of(tile);
        self.codes.tensor.reader().borrow_rows(rows, |codes, step| {
            for (number, (dst, block_row)) in dst.chunks_mut(tile.width()).zip(block_rows).enumerate() {
                let factors = factors.starting_at(*block_row, factors.blocks.columns.start);
                kernel(&codes[number * step..][..rows.length], nibbles, group, factors, dst);
            }
        })
    }
}
