//! Brings the 4-bit or 8-bit codes of a tile and their factors together as [`CodeSpan`]s, for the integer kernels.
//!
//! The *inputs* are the axis that a multiplication sums over, and the *outputs* the other. Each output gets a row of spans,
//! whichever way round the weight is stored.

use std::mem::offset_of;
use std::ops::Range;

use super::{GroupIndices, Weight, read_groups, span_of};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::{BLOCK, CodeSpan, NibbleOrder, Routines, SPAN, Transposition};
use crate::quantized::packed::Packing;
use crate::support::scratch::with_scratch;
use crate::tensor::{CodeSpans, Tile};

const WORD_BYTES: usize = 4;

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

struct Reader<'a> {
    weight: &'a Weight,
    order: Order,
    /// For each [`BLOCK`] of inputs from `first_input` on, its place among the grid's blocks.
    groups: Vec<u64>,
    first_input: u64,
}

impl Weight {
    /// `None` unless each [`BLOCK`] of the inputs of `view` has integer codes with one scale.
    pub(super) fn code_spans(&self, view: &Tile, is_transposed: bool) -> Result<Option<CodeSpans<'_>>> {
        let order = match (&self.codes.packing, is_transposed) {
            (Packing::Stream { bits: 4 | 8 } | Packing::Plain(DType::U8), false) => {
                Order::AlongRows { is_signed: false }
            }
            (Packing::Plain(DType::I8), false) => Order::AlongRows { is_signed: true },
            (Packing::DownColumns { bits: 4 | 8 }, true) => Order::DownColumns,
            (Packing::Shuffled(order), true) => Order::InNibbles(*order),
            _ => return Ok(None),
        };
        let inputs = if is_transposed { view.rows.clone() } else { view.columns.clone() };
        if self.row_divisors.is_some() || !(inputs.start | inputs.end).is_multiple_of(BLOCK as u64) {
            return Ok(None);
        }
        let Some(groups) = self.groups_of_blocks(inputs.clone(), is_transposed)? else { return Ok(None) };
        let reader = Reader { weight: self, order, groups, first_input: inputs.start };
        Ok(Some(CodeSpans { bits: self.bits(), read: Box::new(move |tile, dst| reader.read(tile, dst)) }))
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
        self.read_factors(tile, dst)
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
        let top_bit = if is_signed { 0x80 } else { 0 };
        for (row, spans) in dst.chunks_mut(dst.len() / tile.height()).enumerate() {
            let runs = src[row * step..][..length].chunks(self.code_bytes());
            for (codes, span) in runs.zip(spans.chunks_mut(self.span_bytes())) {
                span.iter_mut().zip(codes).for_each(|(unsigned, code)| *unsigned = code ^ top_bit);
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

    fn read_factors(&self, tile: &Tile, dst: &mut [u8]) -> Result<()> {
        let grid = &self.weight.grid;
        let is_transposed = !matches!(self.order, Order::AlongRows { .. });
        let (inputs, outputs) =
            if is_transposed { (&tile.rows, &tile.columns) } else { (&tile.columns, &tile.rows) };
        let block_of = |input: u64| (input - self.first_input) as usize / BLOCK;
        let groups = &self.groups[block_of(inputs.start)..block_of(inputs.end)];
        let mut blocks = grid.blocks_of(tile);
        *(if is_transposed { &mut blocks.rows } else { &mut blocks.columns }) = span_of(groups);
        let (scales, offsets) = self.scales_and_offsets(blocks.clone())?;

        let place_of_row = |block_row: u64| (block_row - blocks.rows.start) as usize * blocks.width();
        let place_of_column = |block_column: u64| (block_column - blocks.columns.start) as usize;
        let place_of_group =
            |group: &u64| if is_transposed { place_of_row(*group) } else { place_of_column(*group) };
        let mut places: Vec<_> = groups.iter().map(place_of_group).collect();
        // Past the end of the inputs a vector is zeros, so any finite factors will do.
        places.resize(places.len().next_multiple_of(8), places[0]);

        let row_bytes = dst.len() / (outputs.end - outputs.start) as usize;
        for (output, spans) in outputs.clone().zip(dst.chunks_mut(row_bytes)) {
            let first = match is_transposed {
                true => place_of_column(output / grid.block[1]),
                false => place_of_row(grid.block_row_of(output)),
            };
            for (span, places) in spans.chunks_mut(self.span_bytes()).zip(places.as_chunks::<8>().0) {
                let factors = [&scales, &offsets].map(|factors| places.map(|place| factors[first + place]));
                span[self.code_bytes()..].copy_from_slice(bytemuck::bytes_of(&factors));
            }
        }
        Ok(())
    }

    /// Those of a [`CodeSpan`], for each of `blocks`.
    fn scales_and_offsets(&self, blocks: Tile) -> Result<(Vec<f32>, Vec<f32>)> {
        let weight = self.weight;
        let mut factors = weight.read_factors(blocks)?;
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
