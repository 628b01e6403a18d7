//! Undoes ComfyUI's ConvRot, which multiplies each group of a row by a regular Hadamard matrix before quantising.
//!
//! That matrix is a Kronecker power of the 4 × 4 matrix which is ½ everywhere but for −½ on its antidiagonal. It is its own
//! inverse, and each factor is one pass of butterflies.

use super::Weight;
use crate::error::Result;
use crate::store::ByteRows;
use crate::tensor::{Derivation, Tensor, Tile};

pub(crate) struct Unrotated {
    pub weight: Weight,
    /// A power of four that divides the length of a row.
    pub group: u64,
}

impl Unrotated {
    fn whole_groups(&self, tile: &Tile) -> Tile {
        let columns =
            tile.columns.start / self.group * self.group..tile.columns.end.next_multiple_of(self.group);
        Tile { rows: tile.rows.clone(), columns }
    }

    fn read_groups(&self, tile: &Tile, dst: &mut [f32]) -> Result<()> {
        self.weight.read(tile, dst)?;
        for pass in 0..self.group.ilog(4) {
            let stride = 4usize.pow(pass);
            for run in dst.chunks_mut(4 * stride) {
                for first in 0..stride {
                    let values: [f32; 4] = std::array::from_fn(|place| run[first + place * stride]);
                    let half_sum = 0.5 * values.iter().sum::<f32>();
                    for (place, opposite) in values.iter().rev().enumerate() {
                        run[first + place * stride] = half_sum - opposite;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Derivation for Unrotated {
    fn shape(&self) -> [u64; 2] {
        self.weight.shape()
    }

    fn read(&self, tile: &Tile, dst: &mut [f32]) -> Result<()> {
        let whole = self.whole_groups(tile);
        if whole.columns == tile.columns {
            return self.read_groups(tile, dst);
        }
        let mut floats = vec![0.0; whole.width()];
        let skipped = (tile.columns.start - whole.columns.start) as usize;
        for (row, dst) in tile.rows.clone().zip(dst.chunks_mut(tile.width())) {
            self.read_groups(&Tile { rows: row..row + 1, columns: whole.columns.clone() }, &mut floats)?;
            dst.copy_from_slice(&floats[skipped..][..dst.len()]);
        }
        Ok(())
    }

    fn for_each_input(&self, tile: &Tile, visit: &mut dyn FnMut(&Tensor, Option<ByteRows>)) {
        self.weight.for_each_input(&self.whole_groups(tile), visit);
    }
}
