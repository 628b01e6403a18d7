//! The integer kernels on NEON with `sdot`: 16 lanes in four registers.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Bytes, Floats, Neon};
use crate::kernels::IntegerKernels;
use crate::kernels::vector::integer::lanes::{Bytes32, Integers};
use crate::kernels::vector::integer::layouts::Layout;
use crate::kernels::vector::integer::{gemm, gemv, multiplier};
use crate::kernels::vector::lanes::Bytes16;
use crate::kernels::vector::{instructions, token};

pub(super) type Dotprod = Neon<true>;

token!(Dotprod = Neon, is_aarch64_feature_detected("neon", "dotprod"));

/// For calling one operation from another.
const V: Dotprod = Neon;

type Codes = [Bytes; 2];
type Ints = [int32x4_t; 4];

impl Bytes32 for Dotprod {
    type Codes = Codes;

    instructions! {
        fn load_codes(bytes: &[u8; 32]) -> Codes { [V.load_at(bytes, 0), V.load_at(bytes, 16)] }
        fn fill_codes(value: u8) -> Codes { [V.byte(value); 2] }
        fn split_nibbles(bytes: &[u8; 16]) -> Codes { [V.field(V.load(bytes), 4, 0), V.field(V.load(bytes), 4, 1)] }
        fn stream_nibbles(bytes: &[u8; 16]) -> Codes {
            let [low, high] = V.split_nibbles(bytes);
            V.interleave(low, high)
        }
        fn bit_field(codes: Codes, from: usize, width: usize, place: usize) -> Codes {
            let distance = vdupq_n_s8(place as i8 - from as i8);
            let mask = ((1 << width) - 1) << place;
            [V.mask(vshlq_u8(codes[0], distance), mask), V.mask(vshlq_u8(codes[1], distance), mask)]
        }
        fn fifth_bits(bits: &[u8; 4]) -> Codes {
            let [a, b, c, d] = *bits;
            [V.mask(V.spread(u16::from_le_bytes([a, b])), 16), V.mask(V.spread(u16::from_le_bytes([c, d])), 16)]
        }
        fn merge(a: Codes, b: Codes) -> Codes { [V.xor(a[0], b[0]), V.xor(a[1], b[1])] }
        fn look_up(table: [u8; 16], indices: Codes) -> Codes {
            [V.lookup(V.load(&table), indices[0]), V.lookup(V.load(&table), indices[1])]
        }
    }
}

impl Integers for Dotprod {
    type Ints = Ints;

    const HAS_SIGNED_CODES: bool = true;

    fn kernels<L: Layout>() -> IntegerKernels {
        IntegerKernels {
            gemv: gemv::kernel::<Self, multiplier::Bytes<2>, L>(),
            gemm_int16: gemm::kernel::<Self, multiplier::Bytes<2>, L, 3>(),
            gemm_int8: gemm::kernel::<Self, multiplier::Bytes<1>, L, 3>(),
        }
    }

    instructions! {
        fn load_ints(lanes: &[i32; 16]) -> Ints {
            let int32x4x4_t(a, b, c, d) = vld1q_s32_x4(lanes.as_ptr());
            [a, b, c, d]
        }
        fn splat_int(value: i32) -> Ints { [vdupq_n_s32(value); 4] }
        fn store_ints(lanes: Ints, out: &mut [i32; 16]) {
            vst1q_s32_x4(out.as_mut_ptr(), int32x4x4_t(lanes[0], lanes[1], lanes[2], lanes[3]));
        }
        fn join_codes(codes: [Codes; 2]) -> Ints {
            let [[a, b], [c, d]] = codes;
            [vreinterpretq_s32_u8(a), vreinterpretq_s32_u8(b), vreinterpretq_s32_u8(c), vreinterpretq_s32_u8(d)]
        }
        fn codes_for_dot(codes: [Codes; 2], center: u8) -> Ints {
            let [[a, b], [c, d]] = codes;
            V.join_codes([[V.minus(a, center), V.minus(b, center)], [V.minus(c, center), V.minus(d, center)]])
        }
        fn add_ints(a: Ints, b: Ints) -> Ints {
            [vaddq_s32(a[0], b[0]), vaddq_s32(a[1], b[1]), vaddq_s32(a[2], b[2]), vaddq_s32(a[3], b[3])]
        }
        fn times_256(a: Ints) -> Ints {
            [vshlq_n_s32::<8>(a[0]), vshlq_n_s32::<8>(a[1]), vshlq_n_s32::<8>(a[2]), vshlq_n_s32::<8>(a[3])]
        }
        fn to_floats(a: Ints) -> Floats {
            [vcvtq_f32_s32(a[0]), vcvtq_f32_s32(a[1]), vcvtq_f32_s32(a[2]), vcvtq_f32_s32(a[3])]
        }
        fn dot_bytes(sums: Ints, codes: Ints, x: Ints) -> Ints {
            let [a, b, c, d] = sums;
            [sdot(a, codes[0], x[0]), sdot(b, codes[1], x[1]), sdot(c, codes[2], x[2]), sdot(d, codes[3], x[3])]
        }
        fn repeat(values: &[f32]) -> Floats {
            let [a, b, c, d] = if values.len() == 2 { [0, 0, 1, 1] } else { [0, 1, 2, 3] };
            [vdupq_n_f32(values[a]), vdupq_n_f32(values[b]), vdupq_n_f32(values[c]), vdupq_n_f32(values[d])]
        }
        fn first_eight(values: Floats) -> Floats { [values[0], values[1], vdupq_n_f32(0.0), vdupq_n_f32(0.0)] }
    }
}

/// Adds to each lane the products of four signed bytes of `a` and `b`. Its intrinsic is not stable.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn sdot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: this function's features give the instruction, which touches only these registers.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
            sums = inout(vreg) sums,
            a = in(vreg) a,
            b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}
