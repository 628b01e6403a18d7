//! Decodes a weight of any scheme: `(code − zero point) × scale + bias`, rounding to f32 after each operation.
//!
//! It works in the order in which the codes are stored, and keeps nothing between reads. Each read takes from every part
//! just what its tile needs.

mod code_spans;
mod grid;
mod one_pass;
mod rotation;
mod symmetric;

use std::ops::Range;

pub(super) use self::grid::Grid;
pub(super) use self::rotation::Unrotated;
pub(super) use self::symmetric::SymmetricZeros;
use super::packed::{Packed, Packing};
use super::scales::Scales;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::kernels::{Factors, Kernels, Routines, ScaledDot};
use crate::store::ByteRows;
use crate::support::text::excerpt;
use crate::tensor::{Derivation, Shortcut, Tensor, Tile};

/// The floats whose codes and factors are fetched at a time.
const TILE_FLOATS: usize = 32 << 10;

/// Adding it changes no float, not even the sign of a zero.
const NO_BIAS: f32 = -0.0;

/// A part that gives each row, or each column, its block along that axis.
pub(super) enum GroupIndices {
    OfRows(Tensor),
    OfColumns(Tensor),
}

pub(super) struct Weight {
    pub codes: Packed,
    pub grid: Grid,
    pub scales: Scales,
    pub zero_points: Option<Packed>,
    /// Is added to every zero point, or stands for them.
    pub offset: f32,
    pub biases: Option<Packed>,
    pub group_indices: Option<GroupIndices>,
    /// Multiplies every value at the end.
    pub last_factor: Option<f32>,
    /// Whether the scales divide the codes. No such scheme has zero points, biases or group indices.
    pub divides: bool,
    /// A float for each row, which divides its values at the end.
    pub row_divisors: Option<Tensor>,
    pub symmetric_zeros: Option<SymmetricZeros>,
}

/// The zero points, scales and biases of some blocks.
struct BlockFactors {
    blocks: Tile,
    zeros: Vec<f32>,
    scales: Vec<f32>,
    biases: Vec<f32>,
}

impl BlockFactors {
    /// Those of one row of blocks, from one of its columns on.
    fn starting_at(&self, block_row: u64, block_column: u64) -> Factors<'_> {
        let width = self.blocks.width();
        let start = (block_row - self.blocks.rows.start) as usize * width;
        let row = start + (block_column - self.blocks.columns.start) as usize..start + width;
        Factors {
            zeros: &self.zeros[row.clone()],
            scales: &self.scales[row.clone()],
            biases: &self.biases[row],
        }
    }
}

impl Weight {
    /// `code × scale`.
    pub(super) fn scaled(codes: Packed, grid: Grid, scales: Scales) -> Self {
        Self {
            codes,
            grid,
            scales,
            zero_points: None,
            offset: 0.0,
            biases: None,
            group_indices: None,
            last_factor: None,
            divides: false,
            row_divisors: None,
            symmetric_zeros: None,
        }
    }

    pub(super) fn bits(&self) -> u32 {
        self.codes.packing.bits()
    }

    pub(super) fn block_shape(&self) -> [u64; 2] {
        self.grid.block
    }

    fn read_small(&self, tile: &Tile, dst: &mut [f32]) -> Result<()> {
        let mut blocks = self.grid.blocks_of(tile);
        let mut block_rows = None;
        let mut block_columns = None;
        match &self.group_indices {
            Some(GroupIndices::OfRows(part)) => {
                let groups = read_groups(part, tile.rows.clone(), self.grid.block_rows())?;
                blocks.rows = span_of(&groups);
                // A few rows with scattered groups would read all the scales between those.
                if blocks.height() > 2 * tile.height() {
                    return self.read_in_pieces(tile, tile.width(), dst);
                }
                block_rows = Some(groups);
            }
            Some(GroupIndices::OfColumns(part)) => {
                let groups = read_groups(part, tile.columns.clone(), self.grid.block_columns())?;
                blocks.columns = span_of(&groups);
                block_columns = Some(groups);
            }
            None => {}
        }
        let block_rows =
            block_rows.unwrap_or_else(|| tile.rows.clone().map(|row| self.grid.block_row_of(row)).collect());
        let factors = self.read_factors(blocks)?;
        if self.read_in_one_pass(tile, &factors, &block_rows, dst)? {
            return Ok(());
        }
        self.codes.read(tile, dst, |piece, dst| {
            let block_rows = &block_rows[(piece.rows.start - tile.rows.start) as usize..];
            let first_block = match block_columns {
                Some(_) => factors.blocks.columns.start,
                None => piece.columns.start / self.grid.block[1],
            };
            let rows = dst.chunks_mut(piece.width()).zip(block_rows);
            let rows = rows.map(|(values, block_row)| (values, factors.starting_at(*block_row, first_block)));
            match &block_columns {
                Some(groups) => rescale_by_index(
                    rows,
                    &groups[(piece.columns.start - tile.columns.start) as usize..],
                    first_block,
                ),
                None if self.divides => self.divide_in_order(rows, piece),
                None => self.rescale_in_order(rows, piece),
            }
            if let Some(factor) = self.last_factor {
                let factors = Factors { zeros: &[0.0], scales: &[factor], biases: &[NO_BIAS] };
                (Routines::get().rescale_groups)(dst, dst.len(), 1, factors);
            }
        })
    }

    fn read_factors(&self, blocks: Tile) -> Result<BlockFactors> {
        let scales = self.scales.read(&blocks)?;
        let read = |part: &Option<Packed>, absent: f32| match part {
            Some(part) => part.read_vec(&blocks),
            None => Ok(vec![absent; scales.len()]),
        };
        let mut zeros = read(&self.zero_points, self.offset)?;
        if let Some(part) = &self.zero_points {
            let correction =
                self.symmetric_zeros.as_ref().map_or(Ok(0.0), |zeros| zeros.correction(part, &self.grid))?;
            let offset = self.offset + correction;
            if offset != 0.0 {
                zeros.iter_mut().for_each(|zero| *zero += offset);
            }
        }
        let biases = read(&self.biases, NO_BIAS)?;
        Ok(BlockFactors { blocks, zeros, scales, biases })
    }

    fn rescale_in_order<'a>(&self, rows: impl Iterator<Item = (&'a mut [f32], Factors<'a>)>, tile: &Tile) {
        let routines = Routines::get();
        if self.grid.block[1] == 1 && self.biases.is_none() {
            return rows.for_each(|(values, factors)| {
                (routines.rescale_each)(values, factors.zeros, factors.scales)
            });
        }
        let [first, group] = self.group_lengths(tile);
        rows.for_each(|(values, factors)| (routines.rescale_groups)(values, first, group, factors));
    }

    fn divide_in_order<'a>(&self, rows: impl Iterator<Item = (&'a mut [f32], Factors<'a>)>, tile: &Tile) {
        let [first, group] = self.group_lengths(tile);
        for (values, factors) in rows {
            let (head, rest) = values.split_at_mut(first);
            for (values, scale) in [head].into_iter().chain(rest.chunks_mut(group)).zip(factors.scales) {
                values.iter_mut().for_each(|value| *value /= scale);
            }
        }
    }

    /// Whether a [`ScaledDot`] can multiply the rows of `view`.
    fn is_scaled_fp8(&self, view: &Tile) -> bool {
        let has_other_steps = self.zero_points.is_some()
            || self.offset != 0.0
            || self.biases.is_some()
            || self.group_indices.is_some()
            || self.last_factor.is_some()
            || self.row_divisors.is_some()
            || self.divides;
        let group = self.grid.block[1];
        let has_whole_steps = group >= self.grid.columns || (group | view.columns.start).is_multiple_of(16);
        matches!(self.codes.packing, Packing::Plain(DType::F8_E4M3)) && !has_other_steps && has_whole_steps
    }

    fn dot_fp8(&self, kernel: ScaledDot, tile: &Tile, x: &[f32], sums: &mut [f64]) -> Result<()> {
        let blocks = self.grid.blocks_of(tile);
        let scales = self.scales.read(&blocks)?;
        let [first, group] = self.group_lengths(tile);
        let rows = self.codes.bytes_of(tile);
        self.codes.tensor.reader().borrow_rows(rows, |codes, step| {
            for (number, (row, sum)) in tile.rows.clone().zip(sums.iter_mut()).enumerate() {
                let block_row = (self.grid.block_row_of(row) - blocks.rows.start) as usize;
                let scales = &scales[block_row * blocks.width()..][..blocks.width()];
                *sum = kernel(&codes[number * step..][..rows.length], first, group, scales, x);
            }
        })
    }

    /// How many columns of `tile` its first block has, and how many each later one.
    fn group_lengths(&self, tile: &Tile) -> [usize; 2] {
        let group = self.grid.block[1];
        [group - tile.columns.start % group, group].map(|length| length.min(tile.width() as u64) as usize)
    }

    fn read_in_pieces(&self, tile: &Tile, floats: usize, mut dst: &mut [f32]) -> Result<()> {
        tile.pieces(floats).try_for_each(|piece| self.read_small(&piece, piece.split_off(&mut dst)))
    }
}

impl Derivation for Weight {
    fn shortcut(&self, view: &Tile, is_transposed: bool) -> Result<Option<Shortcut<'_>>> {
        if let Some(kernel) = Kernels::get().scaled_fp8.filter(|_| !is_transposed && self.is_scaled_fp8(view))
        {
            return Ok(Some(Shortcut::Dot(Box::new(move |tile, x, sums| {
                self.dot_fp8(kernel, tile, x, sums)
            }))));
        }
        Ok(self.code_spans(view, is_transposed)?.map(Shortcut::CodeSpans))
    }

    fn shape(&self) -> [u64; 2] {
        [self.grid.all_rows(), self.grid.columns]
    }

    fn read(&self, tile: &Tile, dst: &mut [f32]) -> Result<()> {
        self.read_in_pieces(tile, TILE_FLOATS, dst)?;
        if let Some(part) = &self.row_divisors {
            let mut divisors = vec![0.0; tile.height()];
            part.read_floats(tile.rows.start, &mut divisors)?;
            for (values, divisor) in dst.chunks_mut(tile.width()).zip(divisors) {
                values.iter_mut().for_each(|value| *value /= divisor);
            }
        }
        Ok(())
    }

    fn read_transposed(&self, tile: &Tile, dst: &mut [f32]) -> Result<bool> {
        self.read_from_transposed_codes(tile, dst)
    }

    fn for_each_input(&self, tile: &Tile, visit: &mut dyn FnMut(&Tensor, Option<ByteRows>)) {
        self.codes.for_each_input(tile, visit);
        let mut blocks = self.grid.blocks_of(tile);
        // Which groups are needed is not known without reading the indices.
        match &self.group_indices {
            Some(GroupIndices::OfRows(part)) => {
                blocks.rows = 0..self.grid.block_rows();
                visit(part, None);
            }
            Some(GroupIndices::OfColumns(part)) => {
                blocks.columns = 0..self.grid.block_columns();
                visit(part, None);
            }
            None => {}
        }
        self.scales.for_each_input(&blocks, visit);
        for part in [&self.zero_points, &self.biases].into_iter().flatten() {
            part.for_each_input(&blocks, visit);
        }
        if let Some(part) = &self.row_divisors {
            visit(part, None);
        }
    }
}

/// The groups of `indices`, each of which must be below `count`.
fn read_groups(part: &Tensor, indices: Range<u64>, count: u64) -> Result<Vec<u64>> {
    let mut groups = vec![0i64; (indices.end - indices.start) as usize];
    part.read_integers(indices.start, &mut groups)?;
    match indices.zip(&groups).find(|(_, group)| **group as u64 >= count) {
        Some((index, group)) => Err(Error::malformed(format!(
            "its part '{}' has the group {group} at position {index}; expected 0 to {}",
            excerpt(part.name()),
            count - 1
        ))),
        None => Ok(bytemuck::cast_vec(groups)),
    }
}

/// `groups` is not empty.
fn span_of(groups: &[u64]) -> Range<u64> {
    groups.iter().fold(groups[0]..0, |span, group| span.start.min(*group)..span.end.max(group + 1))
}

/// The factors of each row start with those of `first_group`. No scheme has both biases and group indices.
fn rescale_by_index<'a>(
    rows: impl Iterator<Item = (&'a mut [f32], Factors<'a>)>,
    groups: &[u64],
    first_group: u64,
) {
    for (values, factors) in rows {
        for (value, group) in values.iter_mut().zip(groups) {
            let place = (group - first_group) as usize;
            *value = (*value - factors.zeros[place]) * factors.scales[place];
        }
    }
}
