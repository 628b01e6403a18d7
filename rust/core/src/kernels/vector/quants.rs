//! ggml's blocks with one level of scales. `scalar::quants` gives the layouts.

#![forbid(unsafe_code)]

use super::lanes::{Consumer, Lanes, of_nibbles, unrolled};
use crate::kernels::scalar::quants::{FP4_LEVELS, IQ4_LEVELS, NVFP4_SCALES, mxfp4_scale};
use crate::kernels::scalar::{bytes_at, u16_at, u32_at};

#[inline(always)]
pub(super) fn q4_0<V: Lanes>(v: V, block: &[u8; 18], out: &mut impl Consumer<V, 32>) {
    let packed = bytes_at(block, 2);
    out.put_scaled(v, v.half_at(block, 0), [v.nibbles_minus(packed, 0, 8), v.nibbles_minus(packed, 1, 8)]);
}

#[inline(always)]
pub(super) fn q4_1<V: Lanes>(v: V, block: &[u8; 20], out: &mut [f32; 32]) {
    let d = v.half_at(block, 0);
    let m = v.half_at(block, 2);
    let packed = v.load_at(block, 4);
    for g in 0..2 {
        v.put(out, g, of_nibbles!(v, packed, g, |codes| v.add(v.scaled(d, codes), v.splat(m))));
    }
}

/// One half of the 5-bit codes, from a u32 of fifth bits and the 32 nibbles after it.
#[inline(always)]
fn five_bits<V: Lanes>(v: V, codes: &[u8], half: usize) -> V::Bytes {
    v.or(v.field(v.load_at(codes, 4), 4, half), v.mask(v.spread(u16_at(codes, 2 * half)), 16))
}

#[inline(always)]
pub(super) fn q5_0<V: Lanes>(v: V, block: &[u8; 22], out: &mut impl Consumer<V, 32>) {
    let first = v.widen_i8(v.minus(five_bits(v, &block[2..], 0), 16));
    let second = v.widen_i8(v.minus(five_bits(v, &block[2..], 1), 16));
    out.put_scaled(v, v.half_at(block, 0), [first, second]);
}

#[inline(always)]
pub(super) fn q5_1<V: Lanes>(v: V, block: &[u8; 24], out: &mut [f32; 32]) {
    let d = v.half_at(block, 0);
    let m = v.half_at(block, 2);
    for g in 0..2 {
        v.put(out, g, v.add(v.scaled(d, five_bits(v, &block[4..], g)), v.splat(m)));
    }
}

#[inline(always)]
fn signed_bytes<V: Lanes, const ELEMENTS: usize>(
    v: V,
    d: f32,
    codes: &[u8],
    out: &mut impl Consumer<V, ELEMENTS>,
) {
    for g in 0..ELEMENTS / 16 {
        out.put(v, g, v.scaled(d, v.load_at(codes, 16 * g)));
    }
}

#[inline(always)]
pub(super) fn q8_0<V: Lanes>(v: V, block: &[u8; 34], out: &mut impl Consumer<V, 32>) {
    out.put_scaled(
        v,
        v.half_at(block, 0),
        [v.widen_i8(v.load_at(block, 2)), v.widen_i8(v.load_at(block, 18))],
    );
}

#[inline(always)]
pub(super) fn q8_1<V: Lanes>(v: V, block: &[u8; 36], out: &mut [f32; 32]) {
    signed_bytes(v, v.half_at(block, 0), &block[4..], out);
}

#[inline(always)]
pub(super) fn q8_k<V: Lanes>(v: V, block: &[u8; 292], out: &mut [f32; 256]) {
    signed_bytes(v, f32::from_bits(u32_at(block, 0)), &block[4..], out);
}

#[inline(always)]
pub(super) fn q1_0<V: Lanes>(v: V, block: &[u8; 18], out: &mut [f32; 128]) {
    let d = v.half_at(block, 0);
    for g in 0..8 {
        v.put(out, g, v.scaled(d, v.or(v.spread(!u16_at(block, 2 + 2 * g)), v.byte(1))));
    }
}

#[inline(always)]
pub(super) fn q2_0<V: Lanes>(v: V, block: &[u8; 18], out: &mut [f32; 64]) {
    let d = v.half_at(block, 0);
    let packed = v.load_at(block, 2);
    let nibbles = v.interleave(v.field(packed, 4, 0), v.field(packed, 4, 1));
    unrolled!(g in [0, 1, 2, 3] {
        let codes = v.interleave(v.field(nibbles[g / 2], 2, 0), v.field(nibbles[g / 2], 2, 1));
        v.put(out, g, v.scaled(d, v.minus(codes[g % 2], 1)));
    });
}

/// 32 nibbles that choose among `levels`.
#[inline(always)]
pub(super) fn levels<V: Lanes>(v: V, levels: [i8; 16], scale: f32, packed: V::Bytes, out: &mut [f32; 32]) {
    let levels = v.load(&bytemuck::cast(levels));
    for g in 0..2 {
        v.put(out, g, of_nibbles!(v, packed, g, |codes| v.scaled(scale, v.lookup(levels, codes))));
    }
}

#[inline(always)]
pub(super) fn iq4_nl<V: Lanes>(v: V, block: &[u8; 18], out: &mut [f32; 32]) {
    levels(v, IQ4_LEVELS, v.half_at(block, 0), v.load_at(block, 2), out);
}

#[inline(always)]
pub(super) fn mxfp4<V: Lanes>(v: V, block: &[u8; 17], out: &mut [f32; 32]) {
    levels(v, FP4_LEVELS, mxfp4_scale(block[0]), v.load_at(block, 1), out);
}

#[inline(always)]
pub(super) fn nvfp4<V: Lanes>(v: V, block: &[u8; 36], out: &mut [f32; 64]) {
    let levels = v.load(&bytemuck::cast(FP4_LEVELS));
    for g in 0..4 {
        let packed = u64::from_le_bytes(*bytes_at(block, 4 + 8 * g));
        let codes = v.mask(v.join(packed, packed >> 4), 0x0F);
        v.put(out, g, v.scaled(NVFP4_SCALES[usize::from(block[g])], v.lookup(levels, codes)));
    }
}

/// The first base-3 digit of each fraction of 256, less one.
#[inline(always)]
fn first_trit<V: Lanes>(v: V, fractions: V::Bytes) -> V::Bytes {
    let below_a_third = v.equal(v.min(fractions, v.byte(85)), fractions);
    let above_two_thirds = v.is(v.min(fractions, v.byte(171)), 171);
    v.wrapping_sub(below_a_third, above_two_thirds)
}

#[inline(always)]
pub(super) fn tq1_0<V: Lanes>(v: V, block: &[u8; 54], out: &mut [f32; 256]) {
    let d = v.half_at(block, 52);
    for (offset, first_group, stride) in [(0, 0, 2), (16, 1, 2), (32, 10, 1)] {
        let mut fractions = v.load_at(block, offset);
        for digit in 0..5 {
            v.put(out, first_group + stride * digit, v.scaled(d, first_trit(v, fractions)));
            fractions = v.wrapping_add(fractions, v.wrapping_add(fractions, fractions));
        }
    }
    let last = std::array::from_fn(|i| block[48 + i % 4].wrapping_mul([1, 3, 9, 27][i / 4]));
    v.put(out, 15, v.scaled(d, first_trit(v, v.load(&last))));
}

#[inline(always)]
pub(super) fn tq2_0<V: Lanes>(v: V, block: &[u8; 66], out: &mut [f32; 256]) {
    let d = v.half_at(block, 64);
    for (run, out) in out.as_chunks_mut::<128>().0.iter_mut().enumerate() {
        unrolled!(g in [0, 1, 2, 3, 4, 5, 6, 7] {
            let codes = v.field(v.load_at(block, 32 * run + g % 2 * 16), 2, g / 2);
            v.put(out, g, v.scaled(d, v.minus(codes, 1)));
        });
    }
}
