//! Multiplies by a batch of vectors. A task is one tile's rows, and [`Gemm`] describes the blocking within it.

use std::ops::Range;

use super::matrix::Form;
use super::pieces;
use super::schedule::{Job, with_zeros};
use crate::error::Result;
use crate::kernels::{Gemm, Line, PANEL_VECTORS, Rows, SPAN, TILE_ROWS};
use crate::support::scratch::{SCRATCH_BYTES, with_scratch};
use crate::support::{interrupt, parallel};
use crate::tensor::Tile;

/// The most columns after which the f32 sums join an f64.
const SEGMENT_COLUMNS: u64 = 4096;

/// A multiple of every back end's strip.
const LEAST_ROWS: u64 = 24;

pub(super) fn multiply(job: &Job, kernel: Gemm) -> Result<()> {
    let panel_count = job.x.count.div_ceil(PANEL_VECTORS);
    let panel_lines = (kernel.panel_lines)(job.x.length);
    let mut panels = vec![Line::ZERO; panel_count * panel_lines];
    let shares = job.x.chunks(PANEL_VECTORS).zip(panels.chunks_mut(panel_lines));
    parallel::for_each(job.threads, shares, |(x, panel)| {
        kernel.pack(x, job.matrix.precision, panel);
        Ok(())
    })?;

    let batch = Batch { job, kernel, panels: &panels };
    job.run(job.shrinking_tasks(LEAST_ROWS, TILE_ROWS as u64, LEAST_ROWS), |rows| {
        with_zeros(panel_count * TILE_ROWS, |sums| {
            batch.sum(&rows, sums)?;
            for (panel, lines) in sums.chunks(TILE_ROWS).enumerate() {
                job.put_lines(panel, rows.start, &lines[..(rows.end - rows.start) as usize]);
            }
            Ok(())
        })
    })
}

struct Batch<'a, 'b> {
    job: &'a Job<'b>,
    kernel: Gemm,
    panels: &'a [Line],
}

impl Batch<'_, '_> {
    /// `sums` start as zeros.
    fn sum(&self, rows: &Range<u64>, sums: &mut [Line]) -> Result<()> {
        let columns = self.job.matrix.columns;
        if columns <= SEGMENT_COLUMNS {
            return self.sum_segment(rows, 0..columns, sums);
        }
        let width = columns.div_ceil(columns.div_ceil(SEGMENT_COLUMNS)).next_multiple_of(2 * SPAN as u64);
        let mut totals = vec![0.0; sums.len() * PANEL_VECTORS];
        for segment in pieces(0..columns, width) {
            interrupt::check()?;
            self.sum_segment(rows, segment, sums)?;
            for (total, sum) in totals.iter_mut().zip(floats_of(sums)) {
                *total += f64::from(std::mem::take(sum));
            }
        }
        floats_of(sums).iter_mut().zip(totals).for_each(|(sum, total)| *sum = total as f32);
        Ok(())
    }

    fn sum_segment(&self, rows: &Range<u64>, columns: Range<u64>, sums: &mut [Line]) -> Result<()> {
        while !with_scratch(|scratch| self.try_sum_segment(rows, columns.clone(), scratch, sums))? {
            sums.fill(Line::ZERO);
        }
        Ok(())
    }

    /// Says whether the bytes were true.
    fn try_sum_segment(
        &self,
        rows: &Range<u64>,
        columns: Range<u64>,
        scratch: &mut [u8],
        sums: &mut [Line],
    ) -> Result<bool> {
        let Job { matrix, reader, form, .. } = self.job;
        for columns in pieces(columns, self.tile_width()) {
            let first_column = columns.start as usize;
            let tile = Tile { rows: rows.clone(), columns };
            let add =
                |weights: Rows| self.kernel.add_products(weights, first_column, self.panels, scratch, sums);
            if !matrix.try_borrow_rows(reader, &tile, form, add)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Stored weights are lent where they lie. Any that must be computed have to fit the scratch.
    fn tile_width(&self) -> u64 {
        let Job { matrix, form, .. } = self.job;
        if matches!(form, Form::Stored) && !matrix.is_derived() {
            return SEGMENT_COLUMNS;
        }
        (SCRATCH_BYTES / TILE_ROWS) as u64 / matrix.row_bytes(form, SPAN as u64) * SPAN as u64
    }
}

fn floats_of(lines: &mut [Line]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lines)
}
