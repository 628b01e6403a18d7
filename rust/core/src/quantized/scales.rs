//! The scales of a weight, which may themselves be scaled or quantised.

use super::packed::Packed;
use crate::error::Result;
use crate::store::ByteRows;
use crate::tensor::{Tensor, Tile};

pub(super) enum Scales {
    Plain(Packed),
    /// Each is multiplied by a second scale.
    Times(Packed, GlobalScale),
    /// Each is divided by a second scale. Multiplying by its reciprocal would change bits.
    Over(Packed, GlobalScale),
    /// One row of them, as `levels[byte] × outer[position / block] + offset`.
    Nested {
        bytes: Packed,
        levels: Box<Tensor>,
        outer: Box<Packed>,
        block: u64,
        offset: f32,
    },
}

/// One float for a whole weight, or one for each of its matrices.
pub(super) struct GlobalScale {
    pub part: Tensor,
    /// How many rows of scales share one.
    pub block_rows: u64,
}

impl GlobalScale {
    fn apply(&self, tile: &Tile, mut scales: &mut [f32], combine: impl Fn(f32, f32) -> f32) -> Result<()> {
        let mut row = tile.rows.start;
        while row < tile.rows.end {
            let number = row / self.block_rows;
            let mut global = [0.0];
            self.part.read_floats(number, &mut global)?;
            let end = tile.rows.end.min((number + 1) * self.block_rows);
            let these = Tile { rows: row..end, columns: tile.columns.clone() }.split_off(&mut scales);
            these.iter_mut().for_each(|scale| *scale = combine(*scale, global[0]));
            row = end;
        }
        Ok(())
    }
}

impl Scales {
    /// The rows of `tile`, one after another.
    pub(super) fn read(&self, tile: &Tile) -> Result<Vec<f32>> {
        let (Self::Plain(stored)
        | Self::Times(stored, _)
        | Self::Over(stored, _)
        | Self::Nested { bytes: stored, .. }) = self;
        let mut scales = stored.read_vec(tile)?;
        match self {
            Self::Plain(_) => {}
            Self::Times(_, global) => global.apply(tile, &mut scales, |scale, global| scale * global)?,
            Self::Over(_, global) => global.apply(tile, &mut scales, |scale, global| scale / global)?,
            Self::Nested { levels, outer, block, offset, .. } => {
                let levels: [f32; 256] = floats_of(levels)?;
                let mut rest = &mut scales[..];
                let mut length = block - tile.columns.start % block;
                for outer in outer.read_vec(&outer_tile(tile, *block))? {
                    let (these, later) = rest.split_at_mut(length.min(rest.len() as u64) as usize);
                    for scale in these {
                        *scale = levels[usize::from(*scale as u8)] * outer + offset;
                    }
                    rest = later;
                    length = *block;
                }
            }
        }
        Ok(scales)
    }

    /// Visits the parts that `tile` is read from, as a [`Derivation`](crate::tensor::Derivation) does.
    pub(super) fn for_each_input(&self, tile: &Tile, visit: &mut dyn FnMut(&Tensor, Option<ByteRows>)) {
        match self {
            Self::Plain(stored) => stored.for_each_input(tile, visit),
            Self::Times(stored, global) | Self::Over(stored, global) => {
                stored.for_each_input(tile, visit);
                visit(&global.part, None);
            }
            Self::Nested { bytes, levels, outer, block, .. } => {
                bytes.for_each_input(tile, visit);
                outer.for_each_input(&outer_tile(tile, *block), visit);
                visit(levels, None);
            }
        }
    }
}

fn outer_tile(tile: &Tile, block: u64) -> Tile {
    Tile { rows: 0..1, columns: tile.columns.start / block..tile.columns.end.div_ceil(block) }
}

fn floats_of<const N: usize>(part: &Tensor) -> Result<[f32; N]> {
    let mut floats = [0.0; N];
    part.read_floats(0, &mut floats)?;
    Ok(floats)
}
