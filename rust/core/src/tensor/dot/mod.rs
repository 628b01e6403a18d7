//! Matrix multiplication. It walks the weights in the order in which they are stored, and never copies them whole.
//!
//! | File | Job |
//! | --- | --- |
//! | `matrix` | lends tiles of the weights, in the form that a kernel takes |
//! | `strategy` | chooses the kernel and that form, once for a call |
//! | `gemv` | a few vectors: each row meets one after another |
//! | `gemm` | a batch: blocked multiplication |
//! | `by_columns` | a few vectors and transposed floats: each stored row adds to every result |
//! | `by_parts` | a concatenation: each part makes its own product |
//! | `schedule` | shares out the rows among threads, and takes their results |
//!
//! Threads share out the results, never the terms of one. Each result adds its terms in an order that only the
//! tensor and the strategy decide, so it does not depend on the threads or on how the bytes were read.

mod by_columns;
mod by_parts;
mod gemm;
mod gemv;
mod matrix;
mod schedule;
mod strategy;

use std::ops::Range;

use self::matrix::Matrix;
use self::schedule::{Job, Results};
use self::strategy::Strategy;
use super::{Kind, Tensor};
use crate::error::{Error, Result};
use crate::kernels::Vectors;
use crate::support::interrupt;

/// A larger batch is multiplied in parts of this size, which bounds the scratch memory.
pub const MOST_VECTORS: usize = 256;

impl Tensor {
    /// Multiplies this matrix by `x`, which has a float for each column: `dst[r]` is row `r` times `x`.
    ///
    /// It works on any real dtype, layout and view. [`Precision`](crate::Precision) says whether `x` is rounded, and bounds
    /// the error. The result does not depend on the number of threads.
    ///
    /// Another rank or another length is an `InvalidArgument`, and nothing is written.
    pub fn dot_rows(&self, x: &[f32], dst: &mut [f32]) -> Result<()> {
        self.dot_rows_batch(x, dst, 1)
    }

    /// Multiplies this matrix by `count` vectors. `x` is [count, columns] and `dst` is [count, rows]. A result may differ
    /// from that of [`dot_rows`](Self::dot_rows) in its last bits.
    pub fn dot_rows_batch(&self, x: &[f32], dst: &mut [f32], count: usize) -> Result<()> {
        let [rows, _] = self.matrix_shape()?;
        self.dot_row_range(0..rows, x, dst, count)
    }

    /// Multiplies some of the rows by `count` vectors. `x` is [count, columns] and `dst` is [count, the length of `rows`].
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
        let x = Vectors { values: x, length: columns as usize, step: columns as usize, count };
        let step = row_count as usize;
        let mut batches = x.chunks(MOST_VECTORS).zip(dst.chunks_mut(MOST_VECTORS * step));
        interrupt::watching(|| {
            batches.try_for_each(|(x, floats)| self.product(rows.clone(), x, Results { floats, step }))
        })
    }

    /// Neither `rows` nor `x` is empty.
    fn product(&self, rows: Range<u64>, x: Vectors, results: Results) -> Result<()> {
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

    fn multiply(&self, rows: Range<u64>, x: Vectors, results: Results) -> Result<()> {
        if !self.shape()[1].is_multiple_of(self.dtype.block_elements()) {
            return self.decoded()?.multiply(rows, x, results);
        }
        let matrix = Matrix::of(self)?;
        let (strategy, form) = strategy::choose(&matrix, x)?;
        let job = Job::new(&matrix, form, rows, x, results);
        match strategy {
            Strategy::Dot(kernel) => gemv::in_floats(&job, kernel),
            Strategy::DerivedDot(kernel) => gemv::by_derivation(&job, &kernel),
            Strategy::IntegerDot(kernel) => gemv::in_integers(&job, kernel),
            Strategy::Accumulate(kernel) => by_columns::multiply(&job, kernel),
            Strategy::Gemm(kernel) => gemm::multiply(&job, kernel),
        }
    }
}

/// `range` in pieces of `length`, but for a shorter last one.
fn pieces(range: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(length as usize).map(move |start| start..range.end.min(start + length))
}
