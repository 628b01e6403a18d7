//! Multiplies a transposed view by a few vectors, in floats. Its results belong to the stored columns, and a task is a band
//! of those.

use std::ops::Range;

use super::matrix::Form;
use super::pieces;
use super::schedule::Job;
use crate::error::Result;
use crate::kernels::{Accumulate, CHAIN, Line, Rows};
use crate::support::interrupt;
use crate::support::scratch::SCRATCH_BYTES;
use crate::tensor::Tile;

/// A band's sums stay in the CPU's nearest caches.
const WIDEST_BAND: u64 = 8192;

/// A tile of such a band has many stored rows. They share one row of a derived tensor's scales.
const NARROW_BAND: u64 = 512;

const TILE_FLOATS: u64 = (SCRATCH_BYTES / size_of::<f32>()) as u64;

pub(super) fn multiply(job: &Job, kernel: Accumulate) -> Result<()> {
    job.run_adding(tasks(job), |band, sums| {
        let width = (band.end - band.start) as usize;
        let lines = width.div_ceil(16);
        let mut y = vec![Line::ZERO; job.x.count * lines];
        for columns in pieces(0..job.matrix.columns, CHAIN as u64) {
            interrupt::check()?;
            while !try_sum(job, kernel, &band, columns.clone(), &mut y)? {}
            for (sums, y) in sums.chunks_mut(width).zip(y.chunks(lines)) {
                let terms: &[f32] = bytemuck::cast_slice(y);
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += f64::from(*term));
            }
        }
        Ok(())
    })
}

fn tasks(job: &Job) -> Vec<Range<u64>> {
    let is_narrow = (job.matrix.is_derived() || job.x.count > 1) && !job.matrix.is_sequential();
    let widest = if is_narrow { NARROW_BAND } else { WIDEST_BAND };
    let count = job.rows.end - job.rows.start;
    let bands = count.div_ceil(widest).next_multiple_of(job.threads as u64);
    pieces(job.rows.clone(), count.div_ceil(bands).next_multiple_of(64)).collect()
}

/// Sets `y`, which has an equal share for each vector, to the sums over `columns`. Says whether the bytes were true.
fn try_sum(
    job: &Job,
    kernel: Accumulate,
    band: &Range<u64>,
    columns: Range<u64>,
    y: &mut [Line],
) -> Result<bool> {
    y.fill(Line::ZERO);
    let lines = y.len() / job.x.count;
    for columns in pieces(columns, TILE_FLOATS / (band.end - band.start)) {
        let first = columns.start as usize;
        let add = |weights: Rows| {
            for (x, y) in job.x.iter().zip(y.chunks_mut(lines)) {
                kernel(weights, &x[first..], bytemuck::cast_slice_mut(y));
            }
        };
        let stored = Tile { rows: columns, columns: band.clone() };
        if !job.matrix.try_lend_as_stored(&job.reader, &stored, matches!(job.form, Form::Floats), add)? {
            return Ok(false);
        }
    }
    Ok(true)
}
