//! Products of a matrix and vectors. They walk the weights in the order in which they are stored.
//!
//! | File | Job |
//! | --- | --- |
//! | `matrix` | lends tiles of the stored matrix, as they are or as floats |
//! | `by_rows` | a view whose rows are stored rows: each result is one row's product |
//! | `by_columns` | a transposed view: each stored row adds to every result |
//! | `by_parts` | a concatenation: each part makes its own product |
//!
//! Threads share out the results, never the terms of one. Each result adds its terms in an order that only the
//! tensor and the size of the batch decide, so it does not depend on the threads or on how the bytes were read.

mod by_columns;
mod by_parts;
mod by_rows;
mod matrix;

use std::ops::Range;

use parking_lot::Mutex;

use self::matrix::Matrix;
use super::{Kind, Tensor};
use crate::error::{Error, Result};
use crate::kernels::Vectors;
use crate::support::scratch::with_scratch_of;
use crate::support::{interrupt, parallel};

/// The multiplications that are worth a thread. A worker that has just finished a call starts within a microsecond.
const WORK_FOR_A_THREAD: u64 = 1 << 15;

impl Tensor {
    /// Multiplies this matrix by `x`, which has a float for each column: `dst[r]` is row `r` times `x`.
    ///
    /// It works on any real dtype, layout and view. The weights are decoded as [`read_floats`](Self::read_floats) decodes
    /// them, `x` is never rounded, and the error is at most 1e-5 of the sum of the products' sizes. The result does not
    /// depend on the number of threads.
    ///
    /// Another rank or another length is an `InvalidArgument`, and nothing is written.
    pub fn dot_rows(&self, x: &[f32], dst: &mut [f32]) -> Result<()> {
        self.dot_rows_batch(x, dst, 1)
    }

    /// Like [`dot_rows`](Self::dot_rows) for `count` vectors, decoding each weight once. `x` is [count, columns] and
    /// `dst` is [count, rows]. A result may differ from that of a single call in its last bits.
    pub fn dot_rows_batch(&self, x: &[f32], dst: &mut [f32], count: usize) -> Result<()> {
        let [rows, _] = self.matrix_shape()?;
        self.dot_row_range(0..rows, x, dst, count)
    }

    /// Like [`dot_rows_batch`](Self::dot_rows_batch) for some of the rows. `dst` is [count, the length of `rows`].
    pub fn dot_row_range(&self, rows: Range<u64>, x: &[f32], dst: &mut [f32], count: usize) -> Result<()> {
        let [all_rows, columns] = self.matrix_shape()?;
        let row_count = rows.end.saturating_sub(rows.start);
        self.check_range("rows", rows.start, row_count, all_rows)?;
        for (what, found, length) in [("x", x.len(), columns), ("dst", dst.len(), row_count)] {
            if length.checked_mul(count as u64) != Some(found as u64) {
                let message = format!("{what} has {found} floats; expected {count} × {length}");
                return Err(self.named(Error::invalid_argument(message)));
            }
        }
        self.check_not_codes()?;
        self.float_decoder()?;
        if x.is_empty() || dst.is_empty() {
            dst.fill(0.0);
            return Ok(());
        }
        let results = Results { step: dst.len() / count, floats: dst };
        interrupt::watching(|| self.product(rows, &Padded::of(x, count), results))
    }

    /// Neither `rows` nor `x` is empty.
    fn product(&self, rows: Range<u64>, x: &Padded, results: Results) -> Result<()> {
        if let Kind::Concat(concat) = &self.kind {
            return by_parts::product(concat, rows, x, results);
        }
        if rows == (0..self.shape()[0]) {
            self.prepare_whole_read()?;
        } else {
            let row_bytes = self.size_in_bytes().div_ceil(self.shape()[0]);
            self.prepare_read(rows.start * row_bytes..rows.end * row_bytes)?;
        }
        self.multiply(rows, x, results).map_err(|error| self.named(error))?;
        self.check_unchanged()
    }

    fn matrix_shape(&self) -> Result<[u64; 2]> {
        self.shape().try_into().map_err(|_| {
            let message = format!(
                "a product needs a matrix, and its shape is {:?}; select gives one of a stack",
                self.shape()
            );
            self.named(Error::invalid_argument(message))
        })
    }

    fn multiply(&self, rows: Range<u64>, x: &Padded, results: Results) -> Result<()> {
        if !self.shape()[1].is_multiple_of(self.dtype.block_elements()) {
            return self.decoded()?.multiply(rows, x, results);
        }
        let matrix = Matrix::of(self)?;
        let work = ((rows.end - rows.start) * x.count as u64).saturating_mul(self.shape()[1]);
        let threads = if matrix.is_sequential() { 1 } else { self.threads() as u64 };
        let threads = threads.min(work.div_ceil(WORK_FOR_A_THREAD)) as usize;
        let x = x.vectors();
        let tasks = if matrix.is_transposed {
            by_columns::tasks(&matrix, rows.clone(), threads, x.count)
        } else {
            by_rows::tasks(&matrix, rows.clone(), threads, x.count)
        };
        let dst = Mutex::new(results.floats);
        let lender = matrix.lender();
        let add_sums = if matrix.is_transposed { by_columns::add_sums } else { by_rows::add_sums };
        parallel::for_each(threads, tasks.into_iter(), |task| {
            // Closing does not wait for a long product.
            self.check_open()?;
            let first = (task.start - rows.start) as usize;
            let length = (task.end - task.start) as usize;
            with_zeros(x.count * length, |sums| {
                add_sums(&matrix, &lender, task, x, sums)?;
                for (dst, sums) in dst.lock().chunks_mut(results.step).zip(sums.chunks(length)) {
                    dst[first..].iter_mut().zip(sums).for_each(|(result, sum)| *result = *sum as f32);
                }
                Ok(())
            })
        })
    }
}

/// Where the results go: those of each vector start `step` after those of the one before.
struct Results<'a> {
    floats: &'a mut [f32],
    step: usize,
}

/// Lends `work` sums that are zero. A task can take as little as a microsecond, so allocating them would show.
fn with_zeros<T>(count: usize, work: impl FnOnce(&mut [f64]) -> T) -> T {
    with_scratch_of(count * size_of::<f64>(), |bytes| {
        bytes.fill(0);
        work(bytemuck::cast_slice_mut(bytes))
    })
}

/// Floats that start on a cache line, in equal shares that do so too. The padding is zeros.
struct Padded {
    values: Vec<f32>,
    start: usize,
    step: usize,
    count: usize,
}

impl Padded {
    const LINE_FLOATS: usize = 16;

    fn zeros(length: usize, count: usize) -> Self {
        let step = length.next_multiple_of(Self::LINE_FLOATS);
        let values = vec![0.0; count * step + Self::LINE_FLOATS];
        let start = values.as_ptr().addr().wrapping_neg() / size_of::<f32>() % Self::LINE_FLOATS;
        Self { values, start, step, count }
    }

    fn of(vectors: &[f32], count: usize) -> Self {
        let length = vectors.len() / count;
        let mut padded = Self::zeros(length, count);
        let step = padded.step;
        for (share, vector) in padded.floats_mut().chunks_mut(step).zip(vectors.chunks(length)) {
            share[..length].copy_from_slice(vector);
        }
        padded
    }

    /// The given columns of each vector.
    fn narrow(&self, columns: Range<usize>) -> Self {
        let vectors = self.vectors().values.chunks(self.step);
        Self::of(
            &vectors.flat_map(|vector| &vector[columns.clone()]).copied().collect::<Vec<_>>(),
            self.count,
        )
    }

    fn floats_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..][..self.count * self.step]
    }

    fn vectors(&self) -> Vectors<'_> {
        Vectors {
            values: &self.values[self.start..][..self.count * self.step],
            step: self.step,
            count: self.count,
        }
    }
}

/// `range` in pieces of `length`, but for a shorter last one.
fn pieces(range: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(length as usize).map(move |start| start..range.end.min(start + length))
}
