//! The product of a concatenation, which each part makes in the way that suits it.

use std::ops::Range;

use super::Results;
use crate::error::Result;
use crate::kernels::Vectors;
use crate::tensor::Concat;

pub(super) fn product(concat: &Concat, rows: Range<u64>, x: Vectors, results: Results) -> Result<()> {
    if concat.axis == 0 { of_rows(concat, rows, x, results) } else { of_columns(concat, rows, x, results) }
}

/// Each part gives some of the results.
fn of_rows(concat: &Concat, rows: Range<u64>, x: Vectors, results: Results) -> Result<()> {
    concat.shares_of(rows.clone()).try_for_each(|(part, first_row, share)| {
        let skipped = (first_row + share.start - rows.start) as usize;
        part.product(share, x, Results { floats: &mut results.floats[skipped..], step: results.step })
    })
}

/// Each part adds to every result.
fn of_columns(concat: &Concat, rows: Range<u64>, x: Vectors, results: Results) -> Result<()> {
    let row_count = (rows.end - rows.start) as usize;
    let mut terms = vec![0.0; x.count * row_count];
    let mut sums = vec![0.0; terms.len()];
    for (part, first_column, share) in concat.shares_of(0..u64::MAX) {
        let x = x.columns(first_column as usize, share.end as usize);
        part.product(rows.clone(), x, Results { floats: &mut terms, step: row_count })?;
        sums.iter_mut().zip(&terms).for_each(|(sum, term)| *sum += f64::from(*term));
    }
    for (dst, sums) in results.floats.chunks_mut(results.step).zip(sums.chunks(row_count)) {
        dst.iter_mut().zip(sums).for_each(|(result, sum)| *result = *sum as f32);
    }
    Ok(())
}
