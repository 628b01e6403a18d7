//! A tensor of a block dtype as its floats, for a view or a product that would cut its blocks.

use std::sync::Arc;

use super::{Derivation, Meaning, Tensor, Tile};
use crate::error::Result;
use crate::store::ByteRows;

struct Decoded(Tensor);

impl Tensor {
    /// It has at least one axis.
    pub(super) fn decoded(&self) -> Result<Self> {
        self.float_decoder()?;
        // The result reads ahead for it.
        let codes = Self { read_ahead: None, ..self.unscaled() };
        let derivation = Arc::new(Decoded(codes.clone()));
        let decoded =
            Self::derived(self.name().to_owned(), &self.shape().into(), [("codes", codes)], derivation);
        let meaning = if self.is_codes() { Meaning::DecodedCodes } else { Meaning::Values };
        Ok(Self { meaning, ..self.bequeath(decoded) })
    }
}

impl Derivation for Decoded {
    fn shape(&self) -> [u64; 2] {
        let (columns, rows) = self.0.shape().split_last().expect("it has an axis");
        [rows.iter().product(), *columns]
    }

    fn read(&self, tile: &Tile, dst: &mut [f32]) -> Result<()> {
        let [_, columns] = self.shape();
        let run = if tile.width() as u64 == columns { dst.len() } else { tile.width() };
        let mut runs = tile.rows.clone().zip(dst.chunks_mut(run));
        runs.try_for_each(|(row, dst)| self.0.read_floats(row * columns + tile.columns.start, dst))
    }

    fn for_each_input(&self, tile: &Tile, visit: &mut dyn FnMut(&Tensor, Option<ByteRows>)) {
        let [_, columns] = self.shape();
        let dtype = self.0.dtype;
        let first_block = (tile.rows.start * columns + tile.columns.start) / dtype.block_elements();
        let end_block = ((tile.rows.end - 1) * columns + tile.columns.end).div_ceil(dtype.block_elements());
        visit(
            &self.0,
            Some(ByteRows::one(first_block * dtype.block_bytes()..end_block * dtype.block_bytes())),
        );
    }
}
