//! Shares out the rows of one multiplication among threads, and takes their results.

use std::ops::Range;

use parking_lot::Mutex;

use super::matrix::{Form, Matrix};
use crate::error::Result;
use crate::kernels::{Line, PANEL_VECTORS, Routines, Transposition, Vectors};
use crate::store::SourceReader;
use crate::support::parallel;
use crate::support::scratch::with_scratch_of;

/// The multiplications that are worth a thread. A worker that has just finished a call starts within a microsecond.
const WORK_FOR_A_THREAD: u64 = 1 << 16;

/// Where the results go: those of each vector start `step` after those of the one before.
pub(super) struct Results<'a> {
    pub floats: &'a mut [f32],
    pub step: usize,
}

/// One multiplication. A task is some of its rows.
pub(super) struct Job<'a> {
    pub matrix: &'a Matrix<'a>,
    pub form: Form<'a>,
    pub reader: SourceReader<'a>,
    pub rows: Range<u64>,
    pub x: Vectors<'a>,
    pub threads: usize,
    results: Mutex<Results<'a>>,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        matrix: &'a Matrix,
        form: Form<'a>,
        rows: Range<u64>,
        x: Vectors<'a>,
        results: Results<'a>,
    ) -> Self {
        let work = ((rows.end - rows.start) * x.count as u64).saturating_mul(matrix.columns);
        let threads = if matrix.is_sequential() { 1 } else { matrix.tensor.threads() as u64 };
        let threads = threads.min(work.div_ceil(WORK_FOR_A_THREAD)) as usize;
        Self { matrix, form, reader: matrix.reader(), rows, x, threads, results: Mutex::new(results) }
    }

    /// Tasks of `least` to `most` rows, in multiples of `multiple`. Long ones come first, so that each thread reads long
    /// runs, and short ones last, so that all finish together.
    pub(super) fn shrinking_tasks(&self, least: u64, most: u64, multiple: u64) -> Vec<Range<u64>> {
        let mut rows = self.rows.clone();
        let mut tasks = Vec::new();
        while !rows.is_empty() {
            let left = rows.end - rows.start;
            let share = if self.threads == 1 { left } else { left / (2 * self.threads as u64) };
            let length = share.max(least).min(most).max(1).next_multiple_of(multiple).min(left);
            tasks.push(rows.start..rows.start + length);
            rows.start += length;
        }
        tasks
    }

    pub(super) fn run(
        &self,
        tasks: Vec<Range<u64>>,
        work: impl Fn(Range<u64>) -> Result<()> + Sync,
    ) -> Result<()> {
        parallel::for_each(self.threads, tasks.into_iter(), |rows| {
            // Closing does not wait for a long product.
            self.matrix.tensor.check_open()?;
            work(rows)
        })
    }

    /// Runs tasks that add their results to sums, one vector's after another's.
    pub(super) fn run_adding(
        &self,
        tasks: Vec<Range<u64>>,
        add: impl Fn(Range<u64>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<()> {
        self.run(tasks, |rows| {
            let first = (rows.start - self.rows.start) as usize;
            let length = (rows.end - rows.start) as usize;
            with_zeros(self.x.count * length, |sums| {
                add(rows, sums)?;
                let Results { floats, step } = &mut *self.results.lock();
                for (dst, sums) in floats.chunks_mut(*step).zip(sums.chunks(length)) {
                    dst[first..].iter_mut().zip(sums).for_each(|(result, sum)| *result = *sum as f32);
                }
                Ok(())
            })
        })
    }

    /// Takes the results of one panel's vectors, in a line for each row from `first_row` on.
    pub(super) fn put_lines(&self, panel: usize, first_row: u64, lines: &[Line]) {
        let first_vector = panel * PANEL_VECTORS;
        let Results { floats, step } = &mut *self.results.lock();
        let shape = Transposition {
            rows: lines.len(),
            columns: PANEL_VECTORS.min(self.x.count - first_vector),
            src_step: size_of::<Line>(),
            dst_step: *step * size_of::<f32>(),
        };
        let dst = &mut floats[first_vector * *step + (first_row - self.rows.start) as usize..];
        (Routines::get().transpose_words)(bytemuck::cast_slice(lines), shape, bytemuck::cast_slice_mut(dst));
    }
}

/// Lends `work` sums that are zero. A task can take as little as a microsecond, so allocating them would show.
pub(super) fn with_zeros<S: bytemuck::Pod, T>(count: usize, work: impl FnOnce(&mut [S]) -> T) -> T {
    with_scratch_of(count * size_of::<S>(), |bytes| {
        bytes.fill(0);
        work(bytemuck::cast_slice_mut(bytes))
    })
}
