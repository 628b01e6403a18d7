//! Blocked multiplication of weights by a batch of vectors (GEMM), in floats or in integers.
//!
//! The vectors are packed once into *panels* of 16, which lie across the lanes. A *tile* of rows is then unpacked a
//! *slice* of columns at a time, so the model is never copied. The kernel broadcasts the weights of a *strip* of a few rows
//! and keeps their sums with one panel in registers. That slice of the panel stays in the first-level cache while the strips
//! pass, and the tile stays in the second.

use bytemuck::{Pod, Zeroable};

use super::{Decoder, Line, Precision, Routines, Rows, Vectors};

pub(crate) const PANEL_VECTORS: usize = 16;

/// The most rows of a tile. It is a multiple of every back end's strip.
pub(crate) const TILE_ROWS: usize = 96;

/// A slice of one row: 256 floats, or 512 codes with their scales.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct UnpackedRow(pub(super) [Line; 20]);

#[derive(Clone, Copy)]
pub(super) enum Unpack {
    Floats(Decoder<f32>),
    Codes(fn(src: &[u8], dst: &mut UnpackedRow)),
}

#[derive(Clone, Copy)]
pub(crate) struct Gemm {
    pub(super) strip_rows: usize,
    pub(super) slice_columns: usize,
    /// The lines of a panel that hold so many columns.
    pub panel_lines: fn(columns: usize) -> usize,
    pub(super) pack: fn(x: Vectors, largest_integer: f32, panel: &mut [Line]),
    pub(super) unpack: Unpack,
    /// The bytes of a row that hold a whole slice.
    pub(super) slice_bytes: usize,
    /// Adds to one line of `sums` for each row of the strip.
    pub(super) multiply: fn(strip: &[UnpackedRow], panel: &[Line], sums: &mut [Line]),
}

impl Gemm {
    /// Fills `panel` from at most [`PANEL_VECTORS`] vectors.
    pub(crate) fn pack(&self, x: Vectors, precision: Precision, panel: &mut [Line]) {
        (self.pack)(x, precision.largest_integer(), panel);
    }

    /// Adds the products of a tile, whose first column is a multiple of [`SPAN`](super::SPAN).
    ///
    /// `sums` has [`TILE_ROWS`] lines for each of the `panels`, and `scratch` has room for as many unpacked rows.
    pub(crate) fn add_products(
        &self,
        tile: Rows,
        first_column: usize,
        panels: &[Line],
        scratch: &mut [u8],
        sums: &mut [Line],
    ) {
        let unpacked = bytemuck::cast_slice_mut(&mut scratch[..TILE_ROWS * size_of::<UnpackedRow>()]);
        let panel_count = sums.len() / TILE_ROWS;
        let panels = panels.chunks(panels.len() / panel_count);
        for slice in 0..tile.columns.div_ceil(self.slice_columns) {
            let start = first_column + slice * self.slice_columns;
            let end = (start + self.slice_columns).min(first_column + tile.columns);
            let lines = (self.panel_lines)(start)..(self.panel_lines)(end);
            for (number, (panel, sums)) in panels.clone().zip(sums.chunks_mut(TILE_ROWS)).enumerate() {
                for first_row in (0..tile.count).step_by(self.strip_rows) {
                    // A strip that is used once need not leave the first-level cache.
                    let place = if panel_count == 1 { 0 } else { first_row };
                    let strip = &mut unpacked[place..][..self.strip_rows];
                    if number == 0 {
                        self.unpack_strip(tile, first_row, slice, strip);
                    }
                    (self.multiply)(strip, &panel[lines.clone()], &mut sums[first_row..]);
                }
            }
        }
    }

    /// Rows past the tile's end become zeros.
    fn unpack_strip(&self, tile: Rows, first_row: usize, slice: usize, strip: &mut [UnpackedRow]) {
        let prefetch = Routines::get().prefetch;
        let columns = self.slice_columns.min(tile.columns - slice * self.slice_columns);
        for (row, dst) in (first_row..).zip(strip) {
            if row >= tile.count {
                *dst = UnpackedRow::zeroed();
                continue;
            }
            let src = self.slice_of(tile, row, slice);
            match self.unpack {
                Unpack::Floats(decode) => decode(src, &mut bytemuck::cast_slice_mut(&mut dst.0)[..columns]),
                Unpack::Codes(unpack) => unpack(src, dst),
            }
            // The next strip arrives while this one is multiplied. After the last comes the next slice's first.
            let next = row + self.strip_rows;
            let (next_row, next_slice) =
                if next < tile.count { (next, slice) } else { (row - first_row, slice + 1) };
            prefetch(self.slice_of(tile, next_row, next_slice));
        }
    }

    /// It is empty past the row's end.
    fn slice_of<'a>(&self, tile: Rows<'a>, row: usize, slice: usize) -> &'a [u8] {
        let rest = tile.row(row).get(slice * self.slice_bytes..).unwrap_or_default();
        &rest[..rest.len().min(self.slice_bytes)]
    }
}
