//! Dtypes without a scale. The 8-bit and 4-bit floats are rewritten as F16 or BF16, which the CPU widens.

#![forbid(unsafe_code)]

use super::lanes::{Consumer, Lanes};

#[inline(always)]
pub(super) fn boolean<V: Lanes>(v: V, src: &[u8; 16], out: &mut [f32; 16]) {
    v.put(out, 0, v.widen_u8(v.min(v.load(src), v.byte(1))));
}

#[inline(always)]
pub(super) fn unsigned<V: Lanes>(v: V, src: &[u8; 16], out: &mut [f32; 16]) {
    v.put(out, 0, v.widen_u8(v.load(src)));
}

#[inline(always)]
pub(super) fn signed<V: Lanes>(v: V, src: &[u8; 16], out: &mut [f32; 16]) {
    v.put(out, 0, v.widen_i8(v.load(src)));
}

/// A copy, since every back end is little-endian.
#[inline(always)]
pub(super) fn float32<V: Lanes>(v: V, src: &[u8; 64], out: &mut impl Consumer<V, 16>) {
    out.put(v, 0, v.load_floats(&bytemuck::cast(*src)));
}

#[inline(always)]
pub(super) fn float16<V: Lanes>(v: V, src: &[u8; 32], out: &mut impl Consumer<V, 16>) {
    out.put(v, 0, v.widen_f16([v.load_at(src, 0), v.load_at(src, 16)]));
}

#[inline(always)]
pub(super) fn bf16<V: Lanes>(v: V, src: &[u8; 32], out: &mut impl Consumer<V, 16>) {
    out.put(v, 0, v.widen_bf16([v.load_at(src, 0), v.load_at(src, 16)]));
}

/// The high byte of the quiet F16 NaN.
const NAN: u8 = 0x7E;

/// The F16s with these low bytes, and these high bytes under the top bit of `signs`.
#[inline(always)]
fn halves<V: Lanes>(v: V, low: V::Bytes, high: V::Bytes, signs: V::Bytes) -> V::Floats {
    v.widen_f16(v.interleave(low, v.or(high, v.mask(signs, 0x80))))
}

#[inline(always)]
pub(super) fn f8_e5m2<V: Lanes>(v: V, src: &[u8; 16], out: &mut [f32; 16]) {
    v.put(out, 0, v.widen_f16(v.interleave(v.byte(0), v.load(src))));
}

/// The fields move one bit down into an F16, whose bias is 8 more.
#[inline(always)]
pub(super) fn f8_e4m3<V: Lanes>(v: V, src: &[u8; 16], out: &mut impl Consumer<V, 16>) {
    let x = v.load(src);
    let magnitude = v.mask(x, 0x7F);
    let nan = v.is(magnitude, 0x7F);
    let low = v.shift_left(v.xor(x, nan), 7);
    let high = v.xor(v.shift_right(magnitude, 1), v.mask(nan, (0x7F >> 1) ^ NAN));
    out.put(v, 0, v.mul(halves(v, low, high, x), v.splat(256.0)));
}

/// The fields move one bit down into an F16, whose bias is 7 more.
#[inline(always)]
pub(super) fn f8_e4m3fnuz<V: Lanes>(v: V, src: &[u8; 16], out: &mut [f32; 16]) {
    let x = v.load(src);
    let high = v.or(v.shift_right(v.mask(x, 0x7F), 1), v.mask(v.is(x, 0x80), NAN));
    v.put(out, 0, v.mul(halves(v, v.shift_left(x, 7), high, x), v.splat(128.0)));
}

/// An F16's bias is one less, so the exponent drops by one. Magnitudes below 8 become subnormal, and are halved.
#[inline(always)]
pub(super) fn f8_e5m2fnuz<V: Lanes>(v: V, src: &[u8; 16], out: &mut [f32; 16]) {
    let x = v.load(src);
    let magnitude = v.mask(x, 0x7F);
    let small = v.min(magnitude, v.byte(8));
    let high = v.wrapping_add(v.wrapping_sub(magnitude, small), v.shift_right(small, 1));
    v.put(out, 0, halves(v, v.shift_left(small, 7), v.or(high, v.mask(v.is(x, 0x80), NAN)), x));
}

/// The byte is a BF16's exponent. At both ends the top mantissa bit is set too, giving 2^-127 and NaN.
#[inline(always)]
pub(super) fn f8_e8m0<V: Lanes>(v: V, src: &[u8; 16], out: &mut [f32; 16]) {
    let x = v.load(src);
    let low = v.or(v.shift_left(x, 7), v.mask(v.or(v.is(x, 0), v.is(x, 0xFF)), 0x40));
    v.put(out, 0, v.widen_bf16(v.interleave(low, v.shift_right(x, 1))));
}

/// Every E2M1 value fits the high byte of an F16.
#[inline(always)]
pub(super) fn f4<V: Lanes>(v: V, src: &[u8; 16], out: &mut [f32; 32]) {
    const HIGH_BYTES: [u8; 16] =
        [0x00, 0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44, 0x46, 0x80, 0xB8, 0xBC, 0xBE, 0xC0, 0xC2, 0xC4, 0xC6];
    let x = v.load(src);
    for (g, codes) in v.interleave(v.field(x, 4, 0), v.field(x, 4, 1)).into_iter().enumerate() {
        v.put(out, g, v.widen_f16(v.interleave(v.byte(0), v.lookup(v.load(&HIGH_BYTES), codes))));
    }
}
