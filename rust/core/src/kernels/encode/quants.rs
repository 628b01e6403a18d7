//! Q8_0, Q4_0, Q5_0 and Q5_1. The scale of a block of 32 values follows from its extremes, with no search.

use super::{clamp, nearest, nearest_byte, pack_nibbles, reciprocal, store_f16};

type Block = [f32; 32];

#[inline(always)]
pub(crate) fn q8_0(values: &[f32], bytes: &mut [u8]) {
    for (values, block) in values.as_chunks().0.iter().zip(bytes.as_chunks_mut::<34>().0) {
        let (min, max) = extremes(values);
        let scale = min.abs().max(max.abs()) / 127.0;
        store_f16(scale, block);
        let density = reciprocal(scale);
        for (code, value) in block[2..].iter_mut().zip(values) {
            // Ties go away from zero.
            let magnitude = clamp(value.abs() * density, 0.0, 127.0);
            let even = nearest(magnitude);
            let rounded = if magnitude - even == 0.5 { even + 1.0 } else { even };
            *code = nearest_byte(rounded.copysign(*value));
        }
    }
}

#[inline(always)]
pub(crate) fn q4_0(values: &[f32], bytes: &mut [u8]) {
    for (values, block) in values.as_chunks().0.iter().zip(bytes.as_chunks_mut::<18>().0) {
        let codes = symmetric_codes(values, 8.0, block);
        pack_nibbles(&codes, &mut block[2..]);
    }
}

#[inline(always)]
pub(crate) fn q5_0(values: &[f32], bytes: &mut [u8]) {
    for (values, block) in values.as_chunks().0.iter().zip(bytes.as_chunks_mut::<22>().0) {
        let codes = symmetric_codes(values, 16.0, block);
        pack_five_bits(&codes, &mut block[2..]);
    }
}

#[inline(always)]
pub(crate) fn q5_1(values: &[f32], bytes: &mut [u8]) {
    for (values, block) in values.as_chunks().0.iter().zip(bytes.as_chunks_mut::<24>().0) {
        let (mut min, max) = extremes(values);
        if min == 0.0 {
            min = first_of_magnitude(values, 0.0);
        }
        let scale = (max - min).abs() / 31.0;
        store_f16(scale, block);
        store_f16(min, &mut block[2..]);
        let density = reciprocal(scale);
        let mut codes = [0; 32];
        for (code, value) in codes.iter_mut().zip(values) {
            *code = truncated((value - min) * density + 0.5, 31.0);
        }
        pack_five_bits(&codes, &mut block[4..]);
    }
}

/// The value of the largest magnitude gets the code 0, and zero gets `zero_code`. The scale is stored in `block`.
#[inline(always)]
fn symmetric_codes(values: &Block, zero_code: f32, block: &mut [u8]) -> [u8; 32] {
    let (min, max) = extremes(values);
    let mut extreme = if max > -min { max } else { min };
    if max == -min {
        extreme = if max == 0.0 { 0.0 } else { first_of_magnitude(values, max) };
    }
    let scale = extreme / -zero_code;
    store_f16(scale, block);
    let density = reciprocal(scale);
    let mut codes = [0; 32];
    for (code, value) in codes.iter_mut().zip(values) {
        *code = truncated(value * density + (zero_code + 0.5), 2.0 * zero_code - 1.0);
    }
    codes
}

/// The least and the greatest value. They are compared as integers, which the compiler may reorder and so vectorise.
#[inline(always)]
fn extremes(values: &Block) -> (f32, f32) {
    let (mut min, mut max) = (i32::MAX, i32::MIN);
    for value in values {
        let key = in_numeric_order(value.to_bits() as i32);
        min = min.min(key);
        max = max.max(key);
    }
    (f32::from_bits(in_numeric_order(min) as u32), f32::from_bits(in_numeric_order(max) as u32))
}

/// Turns the bits of floats into integers of the same order, and back.
#[inline(always)]
fn in_numeric_order(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}

/// Where two values differ only in their signs, ggml takes the first.
fn first_of_magnitude(values: &Block, magnitude: f32) -> f32 {
    values.iter().copied().find(|value| value.abs() == magnitude).unwrap_or(magnitude)
}

#[inline(always)]
fn truncated(value: f32, top_code: f32) -> u8 {
    let value = clamp(value, 0.0, top_code);
    let rounded = nearest(value);
    nearest_byte(if rounded > value { rounded - 1.0 } else { rounded })
}

/// Four bytes of fifth bits, and then the nibbles.
#[inline(always)]
fn pack_five_bits(codes: &[u8; 32], bytes: &mut [u8]) {
    for (byte, eight) in bytes.iter_mut().zip(codes.as_chunks().0) {
        // The product moves the low bit of each byte into the top byte.
        let low_bits = u64::from_le_bytes(*eight) >> 4 & 0x0101_0101_0101_0101;
        *byte = (low_bits.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    }
    pack_nibbles(codes, &mut bytes[4..]);
}
