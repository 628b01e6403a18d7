//! The [`Routines`](crate::kernels::Routines) that the compiler does not vectorise by itself. Each leaves its tail to
//! the scalar code.

#![forbid(unsafe_code)]

use super::lanes::Lanes;
use crate::kernels::scalar::transpose::ROWS_AT_A_TIME;
use crate::kernels::scalar::{rescale, transpose, unpack};
use crate::kernels::{Factors, Nibbles, Transposition};

#[inline(always)]
pub(super) fn nibbles<V: Lanes>(v: V, src: &[u8], nibbles: Nibbles, dst: &mut [f32]) {
    let (body, tail) = dst.as_chunks_mut::<{ Nibbles::STEP }>();
    let (src_body, src_tail) = src.split_at(16 * body.len());
    for (step, out) in src_body.as_chunks().0.iter().zip(body) {
        for (half, levels) in levels_of(v, step, nibbles).into_iter().enumerate() {
            v.put(out, half, levels);
        }
    }
    unpack::nibbles(src_tail, &nibbles, tail);
}

#[inline(always)]
pub(super) fn rescaled_nibbles<V: Lanes>(
    v: V,
    src: &[u8],
    nibbles: Nibbles,
    group: usize,
    Factors { zeros, scales, biases }: Factors,
    dst: &mut [f32],
) {
    let groups = src.chunks(group / 2).zip(dst.chunks_mut(group));
    for (((src, dst), zero), (scale, bias)) in groups.zip(zeros).zip(scales.iter().zip(biases)) {
        let factors = [*zero, *scale, *bias];
        for (step, out) in src.as_chunks().0.iter().zip(dst.as_chunks_mut::<{ Nibbles::STEP }>().0) {
            for (half, levels) in levels_of(v, step, nibbles).into_iter().enumerate() {
                v.put(out, half, rescaled(v, levels, factors));
            }
        }
    }
}

/// `nibbles` is a copy, which no store can change. So the compiler arranges its table once, outside the loop.
#[inline(always)]
fn levels_of<V: Lanes>(v: V, step: &[u8; 16], nibbles: Nibbles) -> [V::Floats; 2] {
    let levels = v.load_floats(&nibbles.levels);
    let order = u64::from_le_bytes(nibbles.order);
    let order = v.join(order, order + 0x0808_0808_0808_0808);
    v.prefetch_after(step);
    let packed = v.load(step);
    let [first, second] = v.interleave(v.field(packed, 4, 0), v.field(packed, 4, 1));
    [v.choose(levels, v.lookup(first, order)), v.choose(levels, v.lookup(second, order))]
}

#[inline(always)]
fn rescaled<V: Lanes>(v: V, values: V::Floats, [zero, scale, bias]: [f32; 3]) -> V::Floats {
    v.add(v.mul(v.sub(values, v.splat(zero)), v.splat(scale)), v.splat(bias))
}

#[inline(always)]
pub(super) fn rescale_groups<V: Lanes>(
    v: V,
    values: &mut [f32],
    first: usize,
    group: usize,
    factors: Factors,
) {
    rescale::for_each_group(
        values,
        first,
        group,
        factors,
        #[inline(always)]
        |values, factors| {
            let (body, tail) = values.as_chunks_mut();
            for lanes in body {
                v.store(rescaled(v, v.load_floats(lanes), factors), lanes);
            }
            if !tail.is_empty() {
                rescale::one_group(tail, factors);
            }
        },
    );
}

/// Moves squares of four by four items.
#[inline(always)]
pub(super) fn transpose_words<V: Lanes>(v: V, src: &[u8], shape: Transposition, dst: &mut [u8]) {
    let Transposition { src_step, dst_step, .. } = shape;
    let rows = shape.rows / 4 * 4;
    let columns = shape.columns / 4 * 4;
    for first in (0..rows).step_by(ROWS_AT_A_TIME) {
        let count = ROWS_AT_A_TIME.min(rows - first);
        for column in (0..columns).step_by(4) {
            let src = &src[first * src_step + 4 * column..];
            let dst = &mut dst[column * dst_step + 4 * first..];
            let (first_row, dst) = dst.split_at_mut(dst_step);
            let (second_row, dst) = dst.split_at_mut(dst_step);
            let (third_row, fourth_row) = dst.split_at_mut(dst_step);
            let mut outs = [first_row, second_row, third_row, fourth_row]
                .map(|row| &mut row.as_chunks_mut::<16>().0[..count / 4]);
            for square in 0..count / 4 {
                let src = &src[4 * square * src_step..];
                let even = v.interleave_words(v.load_at(src, 0), v.load_at(src, 2 * src_step));
                let odd = v.interleave_words(v.load_at(src, src_step), v.load_at(src, 3 * src_step));
                let [a, b] = v.interleave_words(even[0], odd[0]);
                let [c, d] = v.interleave_words(even[1], odd[1]);
                for (out, items) in outs.iter_mut().zip([a, b, c, d]) {
                    // Each turn of `first` writes this far further on.
                    v.prefetch(out[square].as_ptr().wrapping_add(4 * ROWS_AT_A_TIME));
                    v.store_bytes(items, &mut out[square]);
                }
            }
        }
    }
    if rows < shape.rows {
        let last_rows = Transposition { rows: shape.rows - rows, ..shape };
        transpose::items::<4>(&src[rows * src_step..], last_rows, &mut dst[4 * rows..]);
    }
    if columns < shape.columns {
        let last_columns = Transposition { rows, columns: shape.columns - columns, ..shape };
        transpose::items::<4>(&src[4 * columns..], last_columns, &mut dst[columns * dst_step..]);
    }
}

#[inline(always)]
pub(super) fn prefetch<V: Lanes>(v: V, bytes: &[u8]) {
    for byte in bytes.iter().step_by(64).chain(bytes.last()) {
        v.prefetch(byte);
    }
}
