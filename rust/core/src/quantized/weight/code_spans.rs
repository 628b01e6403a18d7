//! Brings the 4-bit or 8-bit codes of a tile and their factors together as [`CodeSpan`]s, for the integer kernels and for reads
//! of a transposed weight.
//!
//! The *inputs* are the axis that a multiplication sums over, and the *outputs* the other. Each output gets a row of spans,
//! whichever way round the weight is stored.

use std::mem::offset_of;
use std::ops::Range;

use super::{GroupIndices, NO_BIAS, Weight, read_groups, span_of};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::{BLOCK, CodeSpan, Factors, NibbleOrder, Routines, SPAN, Transposition};
use crate::quantized::packed::{Packing, UNSIGNED_NIBBLES};
use crate::support::scratch::with_scratch;
use crate::tensor::{CodeSpans, Tile};

const WORD_BYTES: usize = 4;
const SPAN_BLOCKS: usize = SPAN / BLOCK;

/// The codes of a transposed tile are held all at once, so this bounds the memory.
const MOST_TRANSPOSED_INPUTS: usize = 1 << 16;

/// The scales of a span, and then its offsets.
const FACTOR_BYTES: usize = size_of::<CodeSpan<128>>() - offset_of!(CodeSpan<128>, scales);

/// How the codes of one output are stored.
#[derive(Clone, Copy)]
enum Order {
    AlongRows {
        is_signed: bool,
    },
    /// In the words of a column.
    DownColumns,
    /// One in each row, in a nibble that it shares a word with.
    InNibbles(NibbleOrder),
}

/// What a reader puts in [`CodeSpan::offsets`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum Offsets {
    /// As the integer kernels take them.
    Folded,
    /// The zero points as they are, which give the very floats of the scheme's formula.
    ZeroPoints,
}

struct Reader<'a> {
    weight: &'a Weight,
    order: Order,
    offsets: Offsets,
    /// For each [`BLOCK`] of inputs from `first_input` on, its place among the grid's blocks.
    groups: Vec<u64>,
    first_input: u64,
}

impl Weight {
    /// `None` unless each [`BLOCK`] of the inputs of `view` has integer codes with one scale.
    pub(super) fn code_spans(&self, view: &Tile, is_transposed: bool) -> Result<Option<CodeSpans<'_>>> {
        let Some(reader) = self.span_reader(view, is_transposed, Offsets::Folded)? else { return Ok(None) };
        Ok(Some(CodeSpans { bits: self.bits(), read: Box::new(move |tile, dst| reader.read(tile, dst)) }))
    }

    /// Fills `dst` with the columns of `tile`, if its codes suit. They take an eighth of the bytes of its floats, so they are
    /// transposed in their place.
    pub(super) fn read_from_transposed_codes(&self, tile: &Tile, dst: &mut [f32]) -> Result<bool> {
        let has_other_steps = self.biases.is_some() || self.last_factor.is_some() || self.divides;
        if self.bits() != 4 || has_other_steps || tile.height() > MOST_TRANSPOSED_INPUTS {
            return Ok(false);
        }
        let Some(reader) = self.span_reader(tile, true, Offsets::ZeroPoints)? else { return Ok(false) };
        let spans_per_column = tile.height().div_ceil(SPAN);
        let mut spans = bytemuck::zeroed_vec::<CodeSpan<128>>(tile.width() * spans_per_column);
        reader.read(tile, bytemuck::cast_slice_mut(&mut spans))?;
        let kernel = Routines::get().rescaled_nibbles;
        let parts = dst.chunks_mut(tile.height()).flat_map(|column| column.chunks_mut(SPAN));
        for (CodeSpan { codes, scales, offsets }, dst) in spans.into_iter().zip(parts) {
            let factors = Factors { zeros: &offsets, scales: &scales, biases: &[NO_BIAS; SPAN_BLOCKS] };
            kernel(&codes, &UNSIGNED_NIBBLES, BLOCK, factors, dst);
        }
        Ok(true)
    }

    fn span_reader(&self, view: &Tile, is_transposed: bool, offsets: Offsets) -> Result<Option<Reader<'_>>> {
        let order = match (&self.codes.packing, is_transposed) {
            (Packing::Stream { bits: 4 | 8 } | Packing::Plain(DType::U8), false) => {
                Order::AlongRows { is_signed: false }
            }
            (Packing::Plain(DType::I8), false) => Order::AlongRows { is_signed: true },
            (Packing::DownColumns { bits: 4 | 8 }, true) => Order::DownColumns,
            (Packing::Shuffled(order), true) => Order::InNibbles(*order),
            _ => return Ok(None),
        };
        if is_transposed && self.grid.block[1] != 1 {
            return Ok(None);
        }
        let inputs = if is_transposed { view.rows.clone() } else { view.columns.clone() };
        if self.row_divisors.is_some() || !(inputs.start | inputs.end).is_multiple_of(BLOCK as u64) {
            return Ok(None);
        }
        let groups = self.groups_of_blocks(inputs.clone(), is_transposed)?;
        Ok(groups.map(|groups| Reader { weight: self, order, offsets, groups, first_input: inputs.start }))
    }

    /// The group of each [`BLOCK`] of `inputs`, unless one has several.
    fn groups_of_blocks(&self, inputs: Range<u64>, is_transposed: bool) -> Result<Option<Vec<u64>>> {
        let indices = match (&self.group_indices, is_transposed) {
            (Some(GroupIndices::OfRows(part)), true) => read_groups(part, inputs, self.grid.block_rows())?,
            (Some(GroupIndices::OfColumns(part)), false) => {
                read_groups(part, inputs, self.grid.block_columns())?
            }
            (Some(_), _) => return Ok(None),
            (None, _) => {
                let group_of = |input| {
                    if is_transposed { self.grid.block_row_of(input) } else { input / self.grid.block[1] }
                };
                let only_group = |first| {
                    Some(group_of(first)).filter(|group| *group == group_of(first + BLOCK as u64 - 1))
                };
                return Ok(inputs.step_by(BLOCK).map(only_group).collect());
            }
        };
        let only_group = |block: &[u64]| block.iter().all(|group| *group == block[0]).then_some(block[0]);
        Ok(indices.chunks(BLOCK).map(only_group).collect())
    }
}

impl Reader<'_> {
    fn read(&self, tile: &Tile, dst: &mut [u8]) -> Result<()> {
        let codes = &self.weight.codes;
        let rows = codes.bytes_of(tile);
        let outcome = codes.tensor.reader().borrow_rows(rows, |src, step| match self.order {
            Order::AlongRows { is_signed } => self.copy_rows(src, step, rows.length, is_signed, tile, dst),
            Order::DownColumns => self.transpose_words(src, step, tile, dst),
            Order::InNibbles(order) => self.transpose_nibbles(src, step, order, tile, dst),
        });
        outcome.map_err(|error| codes.tensor.named(error))?;
        match self.order {
            Order::AlongRows { .. } => self.copy_factors(tile, dst),
            _ => self.transpose_factors(tile, dst),
        }
    }

    fn code_bytes(&self) -> usize {
        SPAN * self.weight.bits() as usize / 8
    }

    fn span_bytes(&self) -> usize {
        self.code_bytes() + FACTOR_BYTES
    }

    fn copy_rows(
        &self,
        src: &[u8],
        step: usize,
        length: usize,
        is_signed: bool,
        tile: &Tile,
        dst: &mut [u8],
    ) {
        let (code_bytes, span_bytes) = (self.code_bytes(), self.span_bytes());
        for (row, spans) in dst.chunks_mut(dst.len() / tile.height()).enumerate() {
            for (span, codes) in src[row * step..][..length].chunks(code_bytes).enumerate() {
                let dst = &mut spans[span * span_bytes..][..codes.len()];
                dst.copy_from_slice(codes);
                if is_signed {
                    dst.iter_mut().for_each(|code| *code ^= 0x80);
                }
            }
        }
    }

    fn transpose_words(&self, src: &[u8], step: usize, tile: &Tile, dst: &mut [u8]) {
        let words = tile.height() * self.weight.bits() as usize / 32;
        let span_words = self.code_bytes() / WORD_BYTES;
        let dst_step = dst.len() / tile.width();
        for (span, first) in (0..words).step_by(span_words).enumerate() {
            let shape = Transposition {
                rows: span_words.min(words - first),
                columns: tile.width(),
                src_step: step,
                dst_step,
            };
            (Routines::get().transpose_words)(
                &src[first * step..],
                shape,
                &mut dst[span * self.span_bytes()..],
            );
        }
    }

    /// Each nibble of a stored word first gets words of its own, with the codes of eight inputs.
    fn transpose_nibbles(&self, src: &[u8], step: usize, order: NibbleOrder, tile: &Tile, dst: &mut [u8]) {
        let skipped = (tile.columns.start % 8) as usize;
        let width = (skipped + tile.width()).div_ceil(8);
        let row_bytes = dst.len() / tile.width();
        with_scratch(|scratch| {
            for (span, first) in (0..tile.height()).step_by(SPAN).enumerate() {
                let rows = SPAN.min(tile.height() - first);
                let words = &mut bytemuck::cast_slice_mut(scratch)[..rows * width];
                (Routines::get().transpose_nibbles)(&src[first * step..], step, width, words);
                for (value, nibble) in order.into_iter().enumerate() {
                    // The outputs that are this value of their word.
                    let first_output = (value + 8 - skipped) % 8;
                    let Some(outputs) = tile.width().checked_sub(first_output).filter(|left| *left > 0)
                    else {
                        continue;
                    };
                    let shape = Transposition {
                        rows: rows / 8,
                        columns: outputs.div_ceil(8),
                        src_step: 8 * width * WORD_BYTES,
                        dst_step: 8 * row_bytes,
                    };
                    let words = &words[usize::from(nibble) * width + usize::from(value < skipped)..];
                    let dst = &mut dst[first_output * row_bytes + span * self.span_bytes()..];
                    (Routines::get().transpose_words)(bytemuck::cast_slice(words), shape, dst);
                }
            }
        });
    }

    /// The groups of some inputs, padded to whole spans. Past their end a vector is zeros, so any finite factors will do.
    fn groups_of(&self, inputs: &Range<u64>) -> Vec<u64> {
        let block_of = |input: u64| (input - self.first_input) as usize / BLOCK;
        let mut groups = self.groups[block_of(inputs.start)..block_of(inputs.end)].to_vec();
        groups.resize(groups.len().next_multiple_of(SPAN_BLOCKS), groups[0]);
        groups
    }

    fn copy_factors(&self, tile: &Tile, dst: &mut [u8]) -> Result<()> {
        let grid = &self.weight.grid;
        let groups = self.groups_of(&tile.columns);
        let blocks = Tile { columns: span_of(&groups), ..grid.blocks_of(tile) };
        let (scales, offsets) = self.scales_and_offsets(blocks.clone())?;
        let places: Vec<_> = groups.iter().map(|group| (group - blocks.columns.start) as usize).collect();
        let (code_bytes, span_bytes) = (self.code_bytes(), self.span_bytes());
        for (row, spans) in tile.rows.clone().zip(dst.chunks_mut(dst.len() / tile.height())) {
            let first = (grid.block_row_of(row) - blocks.rows.start) as usize * blocks.width();
            let (scales, offsets) = (&scales[first..][..blocks.width()], &offsets[first..][..blocks.width()]);
            for (span, places) in places.as_chunks::<SPAN_BLOCKS>().0.iter().enumerate() {
                let factors = spans[span * span_bytes + code_bytes..][..FACTOR_BYTES].as_chunks_mut().0;
                for (block, place) in places.iter().enumerate() {
                    factors[block] = scales[*place].to_ne_bytes();
                    factors[SPAN_BLOCKS + block] = offsets[*place].to_ne_bytes();
                }
            }
        }
        Ok(())
    }

    /// Each column has factors of its own.
    fn transpose_factors(&self, tile: &Tile, dst: &mut [u8]) -> Result<()> {
        let groups = self.groups_of(&tile.rows);
        let blocks = Tile { rows: span_of(&groups), columns: tile.columns.clone() };
        let (scales, offsets) = self.scales_and_offsets(blocks.clone())?;
        let width = tile.width();
        let shape = Transposition {
            rows: 2 * SPAN_BLOCKS,
            columns: width,
            src_step: width * size_of::<f32>(),
            dst_step: dst.len() / width,
        };
        let mut rows: Vec<f32> = Vec::new();
        for (span, groups) in groups.chunks(SPAN_BLOCKS).enumerate() {
            rows.clear();
            for factors in [&scales, &offsets] {
                for group in groups {
                    rows.extend(&factors[(group - blocks.rows.start) as usize * width..][..width]);
                }
            }
            let dst = &mut dst[span * self.span_bytes() + self.code_bytes()..];
            (Routines::get().transpose_words)(bytemuck::cast_slice(&rows), shape, dst);
        }
        Ok(())
    }

    /// Those of a [`CodeSpan`], for each of `blocks`.
    fn scales_and_offsets(&self, blocks: Tile) -> Result<(Vec<f32>, Vec<f32>)> {
        let weight = self.weight;
        let mut factors = weight.read_factors(blocks)?;
        if self.offsets == Offsets::ZeroPoints {
            return Ok((factors.scales, factors.zeros));
        }
        if weight.divides {
            factors.scales.iter_mut().for_each(|scale| *scale = scale.recip());
        }
        let is_signed = matches!(self.order, Order::AlongRows { is_signed: true });
        let center = if is_signed { 0.0 } else { (1 << (weight.bits() - 1)) as f32 };
        let last_factor = weight.last_factor.unwrap_or(1.0);
        for ((scale, bias), zero) in factors.scales.iter_mut().zip(&mut factors.biases).zip(factors.zeros) {
            *bias = ((center - zero) * *scale + *bias) * last_factor;
            *scale *= last_factor;
        }
        Ok((factors.scales, factors.biases))
    }
}
