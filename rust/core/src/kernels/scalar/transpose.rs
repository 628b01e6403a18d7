//! Copies a matrix with its rows as columns.

use crate::kernels::Transposition;

/// The rows of the source that are in use at a time. Their cache lines stay in the first-level cache.
pub(crate) const ROWS_AT_A_TIME: usize = 64;

/// For items of `BYTES` bytes.
pub(crate) fn items<const BYTES: usize>(src: &[u8], shape: Transposition, dst: &mut [u8]) {
    for first in (0..shape.rows).step_by(ROWS_AT_A_TIME) {
        let count = ROWS_AT_A_TIME.min(shape.rows - first);
        for column in 0..shape.columns {
            let out = &mut dst[column * shape.dst_step + first * BYTES..][..count * BYTES];
            for (row, item) in (first..).zip(out.as_chunks_mut::<BYTES>().0) {
                *item = *super::bytes_at(src, row * shape.src_step + column * BYTES);
            }
        }
    }
}

/// Transposes squares of eight by eight nibbles. `src` has rows of `width` words, `step` bytes apart, and `dst` as many.
/// In each band of eight rows, nibble `a` of row `b` becomes nibble `b` of row `a`.
#[inline(always)]
pub(crate) fn nibbles(src: &[u8], step: usize, width: usize, dst: &mut [u32]) {
    for (band, dst) in dst.chunks_mut(8 * width).enumerate() {
        for (row, dst) in dst.chunks_mut(width).enumerate() {
            let words = src[(8 * band + row) * step..].as_chunks().0;
            dst.iter_mut().zip(words).for_each(|(word, bytes)| *word = u32::from_le_bytes(*bytes));
        }
        // Each round swaps the two corners of smaller squares that lie off their diagonals.
        for (side, mask) in [(4, 0x0000_FFFF), (2, 0x00FF_00FF), (1, 0x0F0F_0F0F)] {
            for squares in dst.chunks_mut(2 * side * width) {
                let (upper, lower) = squares.split_at_mut(side * width);
                for (upper, lower) in upper.iter_mut().zip(lower) {
                    let difference = (*upper >> (4 * side) ^ *lower) & mask;
                    *upper ^= difference << (4 * side);
                    *lower ^= difference;
                }
            }
        }
    }
}
