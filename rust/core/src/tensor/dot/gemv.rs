//! Multiplies by a few vectors. A tile of rows stays in the cache while it meets one after another.

use std::ops::Range;

use super::pieces;
use super::schedule::{Job, with_zeros};
use crate::error::Result;
use crate::kernels::{Dot, IntegerGemv, Line, Rows, SPAN, STREAMS};
use crate::support::scratch::SCRATCH_BYTES;
use crate::tensor::{DerivedDot, Tile};

/// The multiplications of a task.
const LEAST_WORK: u64 = 1 << 16;
const MOST_WORK: u64 = 1 << 24;

/// The most results of a task, which bounds its memory where rows are short.
const MOST_SUMS: u64 = 1 << 14;

/// A transposed tile has at least this many rows where it can, so that its stored rows are several cache lines long.
const TRANSPOSED_ROWS: u64 = 256;

pub(super) fn in_floats(job: &Job, kernel: Dot) -> Result<()> {
    let x: Vec<_> = job.x.iter().map(padded).collect();
    with_kernel(job, |weights, first_column, vector, sums| {
        kernel(weights, &bytemuck::cast_slice(&x[vector])[first_column..], sums);
    })
}

pub(super) fn in_integers(job: &Job, kernel: IntegerGemv) -> Result<()> {
    let x: Vec<_> = job.x.iter().map(|vector| kernel.round(vector, job.matrix.precision)).collect();
    with_kernel(job, |weights, first_column, vector, sums| {
        (kernel.dot)(weights, &x[vector][first_column / SPAN..], sums);
    })
}

/// There is one vector.
pub(super) fn by_derivation(job: &Job, kernel: &DerivedDot) -> Result<()> {
    let x = padded(job.x.vector(0));
    for_each_tile(job, |tile, sums| {
        let x = &bytemuck::cast_slice(&x)[tile.columns.start as usize..];
        kernel(&job.matrix.in_derivation(tile), x, sums)
    })
}

/// A copy that starts on a cache line, and has zeros to the end of one.
fn padded(vector: &[f32]) -> Vec<Line> {
    let mut lines = vec![Line::ZERO; vector.len().div_ceil(16)];
    bytemuck::cast_slice_mut(&mut lines)[..vector.len()].copy_from_slice(vector);
    lines
}

/// `kernel` gets some weights, their first column and the number of a vector, and sets a sum for each row.
fn with_kernel(job: &Job, kernel: impl Fn(Rows, usize, usize, &mut [f64]) + Sync) -> Result<()> {
    for_each_tile(job, |tile, sums| {
        let mut multiply = |weights: Rows| {
            for (vector, sums) in sums.chunks_mut(tile.height()).enumerate() {
                kernel(weights, tile.columns.start as usize, vector, sums);
            }
        };
        // Each attempt writes over the sums of the one before.
        while !job.matrix.try_borrow_rows(&job.reader, tile, &job.form, &mut multiply)? {}
        Ok(())
    })
}

/// `multiply` sets the sums of a tile, one vector's after another's.
fn for_each_tile(job: &Job, multiply: impl Fn(&Tile, &mut [f64]) -> Result<()> + Sync) -> Result<()> {
    let [height, width] = tile_shape(job);
    job.run_adding(tasks(job), |rows, sums| {
        let row_count = (rows.end - rows.start) as usize;
        with_zeros(job.x.count * row_count.min(height as usize), |of_tile| {
            for tile_rows in pieces(rows.clone(), height) {
                for columns in pieces(0..job.matrix.columns, width) {
                    let tile = Tile { rows: tile_rows.clone(), columns };
                    let of_tile = &mut of_tile[..job.x.count * tile.height()];
                    multiply(&tile, of_tile)?;
                    let first = (tile.rows.start - rows.start) as usize;
                    for (sums, terms) in sums.chunks_mut(row_count).zip(of_tile.chunks(tile.height())) {
                        sums[first..].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                    }
                }
            }
            Ok(())
        })
    })
}

fn tasks(job: &Job) -> Vec<Range<u64>> {
    let vectors = job.x.count as u64;
    let work_in_a_row = job.matrix.columns * vectors;
    let most = (MOST_WORK / work_in_a_row).min(MOST_SUMS / vectors);
    let multiple = if job.matrix.is_transposed { TRANSPOSED_ROWS } else { STREAMS as u64 };
    job.shrinking_tasks(LEAST_WORK / work_in_a_row, most, multiple)
}

/// Whole rows where they fit the scratch, since those are one run of bytes. A lesser width is whole spans.
fn tile_shape(job: &Job) -> [u64; 2] {
    let Job { matrix, form, .. } = job;
    let span = SPAN as u64;
    let least_height = match (matrix.is_transposed, matrix.is_sequential()) {
        (true, _) => TRANSPOSED_ROWS,
        (false, true) => 1,
        (false, false) => STREAMS as u64,
    };
    let most_spans = SCRATCH_BYTES as u64 / matrix.row_bytes(form, span) / least_height;
    let pieces = matrix.columns.div_ceil(most_spans * span);
    let width = matrix.columns.div_ceil(pieces).next_multiple_of(span).min(matrix.columns);
    [SCRATCH_BYTES as u64 / matrix.row_bytes(form, width) / least_height * least_height, width]
}
