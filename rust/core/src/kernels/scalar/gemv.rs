//! Multiplications of rows of F32, for a CPU with no back end.

use crate::kernels::{BLOCK, Rows};

fn floats(row: &[u8]) -> impl Iterator<Item = f32> {
    row.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

pub(crate) fn dot(rows: Rows, x: &[f32], sums: &mut [f64]) {
    for (number, sum) in sums.iter_mut().enumerate() {
        *sum = floats(rows.row(number)).zip(x).map(|(weight, x)| f64::from(weight) * f64::from(*x)).sum();
    }
}

pub(crate) fn accumulate(rows: Rows, x: &[f32], y: &mut [f32]) {
    for (number, x) in x[..rows.count].iter().enumerate() {
        for (y, weight) in y.iter_mut().zip(floats(rows.row(number))) {
            *y += weight * x;
        }
    }
}

/// The bits of the largest size. They order as the sizes do, with NaN on top.
#[inline(always)]
pub(crate) fn largest_size_bits(block: &[f32; BLOCK]) -> u32 {
    block.iter().fold(0, |largest, value| largest.max(value.abs().to_bits()))
}

#[inline(always)]
pub(crate) fn has_moderate_blocks(x: &[f32]) -> bool {
    let moderate = 1e-20_f32.to_bits()..=1e20_f32.to_bits();
    for block in x.as_chunks().0 {
        let largest = largest_size_bits(block);
        if largest != 0 && !moderate.contains(&largest) {
            return false;
        }
    }
    true
}
