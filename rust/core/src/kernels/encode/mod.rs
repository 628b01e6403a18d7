//! Encoders of ggml's block types. They give the bytes of ggml's reference encoders, without an importance matrix.
//!
//! Each is written once, as inlined code over arrays, and every back end compiles it with its own instructions. Sums keep
//! ggml's order and nothing is fused, so the bytes are the same on every CPU. The values must be finite, and small enough for
//! the block's F16 scale.

#![forbid(unsafe_code)]

mod k_quants;
mod quants;
mod search;

use half::f16;

pub(crate) use self::k_quants::{q4_k, q5_k, q6_k};
pub(crate) use self::quants::{q4_0, q5_0, q5_1, q8_0};

/// Encodes whole blocks of floats into exactly their bytes.
pub(crate) type Encoder = fn(&[f32], &mut [u8]);

/// Puts every encoder in `$kernels`. The macro `$compile` turns the path of one into an [`Encoder`].
macro_rules! fill_rows {
    ($kernels:ident, $compile:ident) => {
        $kernels[DType::Q4_0].encode = Some($compile!(encode::q4_0));
        $kernels[DType::Q5_0].encode = Some($compile!(encode::q5_0));
        $kernels[DType::Q5_1].encode = Some($compile!(encode::q5_1));
        $kernels[DType::Q8_0].encode = Some($compile!(encode::q8_0));
        $kernels[DType::Q4_K].encode = Some($compile!(encode::q4_k));
        $kernels[DType::Q5_K].encode = Some($compile!(encode::q5_k));
        $kernels[DType::Q6_K].encode = Some($compile!(encode::q6_k));
    };
}
pub(super) use fill_rows;

/// Adding this to a float below 2²² rounds it to an integer, ties to even, which is then the low bits of the sum.
const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
fn nearest(value: f32) -> f32 {
    (value + ROUNDER) - ROUNDER
}

/// Unlike `f32::clamp`, it turns NaN into `low`. The reciprocal of a subnormal scale can lead to one.
#[inline(always)]
fn clamp(value: f32, low: f32, high: f32) -> f32 {
    let raised = if value > low { value } else { low };
    if raised < high { raised } else { high }
}

/// The low byte of the nearest integer. A cast with `as` saturates, which keeps it from being vectorised.
#[inline(always)]
fn nearest_byte(value: f32) -> u8 {
    (value + ROUNDER).to_bits() as u8
}

/// Zero for zero.
#[inline(always)]
fn reciprocal(value: f32) -> f32 {
    if value == 0.0 { 0.0 } else { 1.0 / value }
}

/// Stores `value` as F16, and gives what a decoder will read.
#[inline(always)]
fn store_f16(value: f32, bytes: &mut [u8]) -> f32 {
    let half = f16::from_f32(value);
    bytes[..2].copy_from_slice(&half.to_le_bytes());
    half.to_f32()
}

/// Puts the low four bits of the first half of `codes` in the low nibbles, and those of the second half in the high ones.
#[inline(always)]
fn pack_nibbles(codes: &[u8], bytes: &mut [u8]) {
    let (low, high) = codes.split_at(codes.len() / 2);
    for ((byte, low), high) in bytes.iter_mut().zip(low).zip(high) {
        *byte = low & 15 | high << 4;
    }
}
