//! Tensors whose values are computed from other tensors, which may lie in different shards.

use std::ops::Range;
use std::sync::Arc;

use super::{Kind, Tensor};
use crate::catalog::Shape;
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::{CodeSpan, SPAN};
use crate::layout::Elements;
use crate::store::{ByteRows, ReadAt, checked_range, read_each};
use crate::support::scratch::with_scratch;

const FLOAT_BYTES: u64 = size_of::<f32>() as u64;

/// A rectangle of a matrix. It is never empty.
#[derive(Clone, Debug)]
pub(crate) struct Tile {
    pub rows: Range<u64>,
    pub columns: Range<u64>,
}

impl Tile {
    pub(crate) fn height(&self) -> usize {
        (self.rows.end - self.rows.start) as usize
    }

    pub(crate) fn width(&self) -> usize {
        (self.columns.end - self.columns.start) as usize
    }

    /// It in pieces of at most `floats`, in row-major order: whole rows where one fits, and otherwise parts of a row.
    pub(crate) fn pieces(&self, floats: usize) -> impl Iterator<Item = Self> {
        let height = (floats / self.width()).max(1);
        self.rows.clone().step_by(height).flat_map(move |row| {
            self.columns.clone().step_by(floats).map(move |column| Self {
                rows: row..self.rows.end.min(row + height as u64),
                columns: column..self.columns.end.min(column + floats as u64),
            })
        })
    }

    /// Takes the room for its floats off the front of `dst`.
    pub(crate) fn split_off<'a>(&self, dst: &mut &'a mut [f32]) -> &'a mut [f32] {
        dst.split_off_mut(..self.height() * self.width()).expect("the tiles add up to the destination")
    }

    /// The smallest that holds the items at two positions of a matrix with `columns`, which are the corners of a view.
    fn between([first, last]: [u64; 2], columns: u64) -> Self {
        let rows = first / columns..last / columns + 1;
        Self { rows, columns: first % columns..last % columns + 1 }
    }
}

/// Computes a derived tensor's floats. It sees them as one matrix, in the order in which its parts store them.
///
/// A row is some of the last axes of the stored shape.
pub(crate) trait Derivation: Send + Sync {
    /// Rows and columns.
    fn shape(&self) -> [u64; 2];

    /// Fills `dst` with the rows of `tile`, one after another.
    fn read(&self, tile: &Tile, dst: &mut [f32]) -> Result<()>;

    /// Fills `dst` with the columns of `tile`, one after another, if that is quicker than transposing its floats. Says whether it was.
    fn read_transposed(&self, _tile: &Tile, _dst: &mut [f32]) -> Result<bool> {
        Ok(false)
    }

    /// Visits the parts that `tile` is read from, each with the bytes of it that are needed, or `None` for all.
    fn for_each_input(&self, tile: &Tile, visit: &mut dyn FnMut(&Tensor, Option<ByteRows>));

    /// A way to multiply by `view` without computing its floats, if it has one. The products run along its rows, or if
    /// `is_transposed` down its columns.
    fn shortcut(&self, _view: &Tile, _is_transposed: bool) -> Result<Option<Shortcut<'_>>> {
        Ok(None)
    }
}

/// Both kinds take tiles of the view that start at whole [`SPAN`]s of its products.
pub(crate) enum Shortcut<'a> {
    Dot(DerivedDot<'a>),
    CodeSpans(CodeSpans<'a>),
}

/// Sets a sum for each row of a tile. The vector is as for a [`Dot`](crate::kernels::Dot).
pub(crate) type DerivedDot<'a> = Box<dyn Fn(&Tile, &[f32], &mut [f64]) -> Result<()> + Sync + 'a>;

/// Fills bytes with a row of [`CodeSpan`]s for each product of a tile.
type ReadSpans<'a> = Box<dyn Fn(&Tile, &mut [u8]) -> Result<()> + Sync + 'a>;

pub(crate) struct CodeSpans<'a> {
    /// 4 or 8.
    pub bits: u32,
    pub read: ReadSpans<'a>,
}

impl CodeSpans<'_> {
    pub(super) fn row_bytes(&self, terms: usize) -> usize {
        let span_bytes = if self.bits == 4 { size_of::<CodeSpan<128>>() } else { size_of::<CodeSpan<256>>() };
        terms.div_ceil(SPAN) * span_bytes
    }
}

pub(super) struct Derived {
    pub name: String,
    /// At least one, each with its role.
    pub parts: Vec<Tensor>,
    pub derivation: Arc<dyn Derivation>,
}

impl Derived {
    /// Visits what the view with these `elements`, which is not empty, is read from.
    pub(super) fn for_each_input(
        &self,
        elements: &Elements,
        visit: &mut dyn FnMut(&Tensor, Option<ByteRows>),
    ) {
        let [_, columns] = self.derivation.shape();
        self.derivation.for_each_input(&Tile::between(elements.corners(), columns), visit);
    }
}

impl Tensor {
    /// An F32 tensor that `derivation` computes from `parts`, each of which comes with its role.
    ///
    /// Reads and views go through `derivation`. Warming, evicting and verifying go to the parts.
    pub(crate) fn derived(
        name: String,
        shape: &Shape,
        parts: impl IntoIterator<Item = (&'static str, Self)>,
        derivation: Arc<dyn Derivation>,
    ) -> Self {
        let parts: Vec<_> = parts.into_iter().map(|(role, part)| part.unscaled().known_as(role)).collect();
        assert!(!parts.is_empty(), "a derived tensor has parts");
        let values: Arc<dyn ReadAt> = Arc::new(Values {
            derivation: Arc::clone(&derivation),
            is_sequential: parts.iter().any(|part| part.bytes.is_sequential()),
            is_quick_with_ranges: parts.iter().all(|part| part.bytes.is_quick_with_ranges()),
        });
        let elements = Elements::row_major(Arc::clone(&values), DType::F32, shape);
        Self::new(Kind::Derived(Arc::new(Derived { name, parts, derivation })), DType::F32, elements, values)
    }
}

/// The floats of a [`Derivation`], as bytes.
struct Values {
    derivation: Arc<dyn Derivation>,
    is_sequential: bool,
    is_quick_with_ranges: bool,
}

impl Values {
    /// Cuts `elements` into the rest of a row, whole rows, and the start of a row.
    fn tiles(&self, mut elements: Range<u64>) -> impl Iterator<Item = Tile> {
        let [_, columns] = self.derivation.shape();
        std::iter::from_fn(move || {
            let left = elements.end.checked_sub(elements.start).filter(|left| *left > 0)?;
            let row = elements.start / columns;
            let column = elements.start % columns;
            let height = if column == 0 { (left / columns).max(1) } else { 1 };
            let width = left.min(columns - column);
            elements.start += height * width;
            Some(Tile { rows: row..row + height, columns: column..column + width })
        })
    }

    fn read_floats(&self, first: u64, mut dst: &mut [f32]) -> Result<()> {
        let mut tiles = self.tiles(first..first + dst.len() as u64);
        tiles.try_for_each(|tile| self.derivation.read(&tile, tile.split_off(&mut dst)))
    }

    /// The tile whose rows are the first of `ranges`, and as many of the others as continue it.
    fn first_tile(&self, ranges: &[Range<u64>]) -> Option<Tile> {
        let [rows, columns] = self.derivation.shape();
        let Range { start, end } = *ranges.first()?;
        if start >= end || !(start | end).is_multiple_of(FLOAT_BYTES) {
            return None;
        }
        let shifts = (0..).map(|row| row * columns * FLOAT_BYTES);
        let height =
            ranges.iter().zip(shifts).take_while(|(range, shift)| **range == (start + shift..end + shift));
        let row = start / FLOAT_BYTES / columns;
        let column = start / FLOAT_BYTES % columns;
        let tile = Tile {
            rows: row..row + height.count() as u64,
            columns: column..column + (end - start) / FLOAT_BYTES,
        };
        (tile.rows.end <= rows && tile.columns.end <= columns).then_some(tile)
    }

    fn for_each_input(&self, bytes: Range<u64>, mut visit: impl FnMut(&Tensor, ByteRows)) {
        for tile in self.tiles(bytes.start / FLOAT_BYTES..bytes.end.min(self.size()).div_ceil(FLOAT_BYTES)) {
            self.derivation
                .for_each_input(&tile, &mut |part, rows| rows.into_iter().for_each(|rows| visit(part, rows)));
        }
    }
}

impl ReadAt for Values {
    fn size(&self) -> u64 {
        self.derivation.shape().iter().product::<u64>() * FLOAT_BYTES
    }

    fn read_at(&self, mut offset: u64, dst: &mut [u8]) -> Result<()> {
        checked_range("a read", offset, dst.len() as u64, self.size())?;
        if offset.is_multiple_of(FLOAT_BYTES)
            && let Ok(floats) = bytemuck::try_cast_slice_mut(dst)
        {
            return self.read_floats(offset / FLOAT_BYTES, floats);
        }
        // The bytes cut a float, or the destination is not aligned for one.
        with_scratch(|scratch| {
            for part in dst.chunks_mut(scratch.len() - size_of::<f32>()) {
                let skipped = (offset % FLOAT_BYTES) as usize;
                let whole = &mut scratch[..(skipped + part.len()).next_multiple_of(size_of::<f32>())];
                self.read_floats(offset / FLOAT_BYTES, bytemuck::cast_slice_mut(whole))?;
                part.copy_from_slice(&whole[skipped..][..part.len()]);
                offset += part.len() as u64;
            }
            Ok(())
        })
    }

    /// A view asks for the same columns of one row after another, and those are read as one tile.
    fn read_ranges(&self, mut ranges: &[Range<u64>], mut dst: &mut [u8]) -> Result<()> {
        while let Some(tile) = self.first_tile(ranges)
            && let Some(part) = dst.get_mut(..tile.height() * tile.width() * size_of::<f32>())
            && let Ok(floats) = bytemuck::try_cast_slice_mut(part)
        {
            self.derivation.read(&tile, floats)?;
            let done = size_of_val(floats);
            dst = &mut dst[done..];
            ranges = &ranges[tile.height()..];
        }
        read_each(self, ranges, dst)
    }

    fn read_transposed(&self, rows: ByteRows, dst: &mut [u8]) -> Result<bool> {
        let [_, columns] = self.derivation.shape();
        let Range { start, end } = rows.span();
        let is_a_tile = rows.step == columns * FLOAT_BYTES
            && start.is_multiple_of(FLOAT_BYTES)
            && start % rows.step + rows.length as u64 <= rows.step;
        match bytemuck::try_cast_slice_mut(dst) {
            Ok(floats) if is_a_tile => {
                let tile = Tile::between([start / FLOAT_BYTES, end / FLOAT_BYTES - 1], columns);
                self.derivation.read_transposed(&tile, floats)
            }
            _ => Ok(false),
        }
    }

    fn is_sequential(&self) -> bool {
        self.is_sequential
    }

    fn is_quick_with_ranges(&self) -> bool {
        self.is_quick_with_ranges
    }

    /// The first byte of the first input, which is the largest, speaks for all.
    fn read_if_cached(&self, offset: u64, dst: &mut [u8]) -> Result<bool> {
        let mut is_cached = None;
        self.for_each_input(offset..offset + 1, |part, rows| {
            is_cached.get_or_insert_with(|| part.bytes.read_if_cached(rows.start, &mut [0]));
        });
        if !is_cached.unwrap_or(Ok(true))? {
            return Ok(false);
        }
        self.read_at(offset, dst).map(|()| true)
    }

    fn prefetch(&self, range: Range<u64>) {
        self.for_each_input(range, |part, rows| {
            rows.joined().ranges().for_each(|range| part.bytes.prefetch(range))
        });
    }
}
