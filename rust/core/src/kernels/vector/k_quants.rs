//! ggml's blocks with two levels of scales. `scalar::k_quants` gives the layouts.

#![forbid(unsafe_code)]

use super::lanes::{Consumer, Lanes, unrolled};
use super::quants::levels;
use crate::kernels::scalar::k_quants::{iq4_xs_scale, scales_and_minimums};
use crate::kernels::scalar::quants::IQ4_LEVELS;
use crate::kernels::scalar::{bytes_at, groups, u32_at};

#[inline(always)]
pub(super) fn q2_k<V: Lanes>(v: V, block: &[u8; 84], out: &mut [f32; 256]) {
    let packed = v.load_at(block, 0);
    let scales = v.scales(v.half_at(block, 80), v.field(packed, 4, 0));
    let minimums = v.scales(v.half_at(block, 82), v.field(packed, 4, 1));
    for (run, out) in groups::<128>(out) {
        unrolled!(g in [0, 1, 2, 3, 4, 5, 6, 7] {
            let codes = v.field(v.load_at(block, 16 + 32 * run + g % 2 * 16), 2, g / 2);
            v.put(out, g, v.sub(v.scaled(scales[8 * run + g], codes), v.splat(minimums[8 * run + g])));
        });
    }
}

/// The 16 signed scales of a Q3_K block.
#[inline(always)]
pub(super) fn q3_k_scales<V: Lanes>(v: V, block: &[u8]) -> V::Bytes {
    let low = u64::from_le_bytes(*bytes_at(block, 96));
    let high = u64::from(u32_at(block, 104));
    let high = high | (high >> 2) << 32;
    let six_bits = v.or(v.mask(v.join(low, low >> 4), 0x0F), v.mask(v.join(high << 4, high), 0x30));
    v.minus(six_bits, 32)
}

#[inline(always)]
pub(super) fn q3_k<V: Lanes>(v: V, block: &[u8; 110], out: &mut [f32; 256]) {
    let scales = v.scales(v.half_at(block, 108), q3_k_scales(v, block));
    for (run, out) in groups::<128>(out) {
        unrolled!(g in [0, 1, 2, 3, 4, 5, 6, 7] {
            let low = v.field(v.load_at(block, 32 + 32 * run + g % 2 * 16), 2, g / 2);
            let third = v.field_at(v.shift_right(v.load_at(block, g % 2 * 16), 4 * run), 1, g / 2, 2);
            v.put(out, g, v.scaled(scales[8 * run + g], v.minus(v.or(low, third), 4)));
        });
    }
}

/// Q4_K, or with `FIFTH_BITS` Q5_K.
#[inline(always)]
fn with_minimums<V: Lanes, const FIFTH_BITS: bool>(v: V, block: &[u8], out: &mut impl Consumer<V, 256>) {
    let [scales, minimums] = scales_and_minimums(block);
    let both = v.join(scales, minimums);
    let scales = v.scales(v.half_at(block, 0), both);
    let biases = v.scales(-v.half_at(block, 2), both);
    let nibbles = &block[if FIFTH_BITS { 48 } else { 16 }..];
    unrolled!(g in [0, 1, 2, 3, 4, 5, 6, 7] {
        for half in 0..2 {
            let packed = bytes_at(nibbles, g / 2 * 32 + 16 * half);
            let values = if FIFTH_BITS {
                let fifth = v.field_at(v.load_at(block, 16 + 16 * half), 1, g, 4);
                let codes = v.or(v.field(v.load(packed), 4, g % 2), fifth);
                v.add(v.scaled(scales[g], codes), v.splat(biases[8 + g]))
            } else {
                v.scaled_nibbles(packed, g % 2, scales[g], biases[8 + g])
            };
            out.put(v, 2 * g + half, values);
        }
    });
}

#[inline(always)]
pub(super) fn q4_k<V: Lanes>(v: V, block: &[u8; 144], out: &mut impl Consumer<V, 256>) {
    with_minimums::<V, false>(v, block, out);
}

#[inline(always)]
pub(super) fn q5_k<V: Lanes>(v: V, block: &[u8; 176], out: &mut impl Consumer<V, 256>) {
    with_minimums::<V, true>(v, block, out);
}

#[inline(always)]
pub(super) fn q6_k<V: Lanes>(v: V, block: &[u8; 210], out: &mut impl Consumer<V, 256>) {
    let scales = v.scales(v.half_at(block, 208), v.load_at(block, 192));
    unrolled!(run in [0, 1] {
        unrolled!(g in [0, 1, 2, 3, 4, 5, 6, 7] {
            let low = v.field(v.load_at(block, 64 * run + g % 4 * 16), 4, g / 4);
            let high = v.field_at(v.load_at(block, 128 + 32 * run + g % 2 * 16), 2, g / 2, 4);
            out.put(v, 8 * run + g, v.scaled(scales[8 * run + g], v.minus(v.or(low, high), 32)));
        });
    });
}

#[inline(always)]
pub(super) fn iq4_xs<V: Lanes>(v: V, block: &[u8; 136], out: &mut [f32; 256]) {
    let d = v.half_at(block, 0);
    for (g, out) in groups::<32>(out) {
        levels(v, IQ4_LEVELS, d * iq4_xs_scale(block, g), v.load_at(block, 8 + 16 * g), out);
    }
}
