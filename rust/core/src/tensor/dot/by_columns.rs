//! The product of a transposed view, whose results belong to the stored columns. A task is a band of those.

use std::ops::Range;

use super::matrix::{Matrix, TILE_FLOATS};
use super::{Padded, pieces};
use crate::error::Result;
use crate::kernels::{CHAIN, Products, Vectors};
use crate::store::Lender;
use crate::support::interrupt;
use crate::tensor::Tile;

/// A band's sums stay in the CPU's nearest caches.
const WIDEST_BAND: u64 = 8192;

/// A tile of such a band has many rows. They share one row of a derived tensor's scales, and one load of a batch's sums.
const NARROW_BAND: u64 = 512;

pub(super) fn tasks(matrix: &Matrix, columns: Range<u64>, threads: usize, vectors: usize) -> Vec<Range<u64>> {
    let is_narrow = (matrix.is_derived() || vectors > 1) && !matrix.is_sequential();
    let widest = if is_narrow { NARROW_BAND } else { WIDEST_BAND };
    let count = columns.end - columns.start;
    let bands = count.div_ceil(widest).next_multiple_of(threads as u64);
    pieces(columns, count.div_ceil(bands).next_multiple_of(64)).collect()
}

/// Adds the results for `columns` to `sums`, one vector's after another's.
pub(super) fn add_sums(
    matrix: &Matrix,
    lender: &Lender,
    columns: Range<u64>,
    x: Vectors,
    sums: &mut [f64],
) -> Result<()> {
    let width = (columns.end - columns.start) as usize;
    let mut y = Padded::zeros(width, x.count);
    let y_step = y.step;
    for rows in pieces(0..matrix.rows, CHAIN as u64) {
        interrupt::check()?;
        let slab = Tile { rows, columns: columns.clone() };
        while !try_sum(matrix, lender, &slab, x, y.floats_mut())? {}
        for (sums, y) in sums.chunks_mut(width).zip(y.floats_mut().chunks(y_step)) {
            sums.iter_mut().zip(y).for_each(|(sum, term)| *sum += f64::from(*term));
        }
    }
    Ok(())
}

/// Sets `y` to the sums over the rows of `slab`, and says whether the bytes were true.
fn try_sum(matrix: &Matrix, lender: &Lender, slab: &Tile, x: Vectors, y: &mut [f32]) -> Result<bool> {
    let products = Products::get();
    let fused = products.accumulate(matrix.dtype.name()).filter(|_| x.count == 1);
    let accumulate = fused.or(products.accumulate("F32")).expect("every back end has F32");
    y.fill(0.0);
    for rows in pieces(slab.rows.clone(), TILE_FLOATS / slab.width() as u64) {
        let x = Vectors { values: &x.values[rows.start as usize..], ..x };
        let tile = Tile { rows, columns: slab.columns.clone() };
        let is_true = matrix.try_lend(lender, &tile, fused.is_none(), |weights| match x.count {
            1 => accumulate(weights, x.values, y),
            _ => (products.accumulate_batch)(weights, x, y),
        })?;
        if !is_true {
            return Ok(false);
        }
    }
    Ok(true)
}
