//! The AArch64 back end: 16 floats in four 128-bit registers.

mod integers;

use std::arch::aarch64::*;
use std::arch::asm;

use self::integers::Dotprod;
use super::lanes::{Bytes16, Lanes};
use super::{InstructionSet, floats, instructions, integer, token};
use crate::kernels::Kernels;

#[derive(Clone, Copy)]
struct Neon<const HAS_DOTPROD: bool = false>;

token!(Neon<false> = Neon, is_aarch64_feature_detected("neon"));

pub(super) fn detect_dotprod() -> Option<Kernels> {
    Dotprod::is_detected().then(|| integer::add_to::<Dotprod>(floats::table::<Neon, 6>("neon-dotprod")))
}

pub(super) fn detect() -> Option<Kernels> {
    Neon::<false>::is_detected().then(|| floats::table::<Neon, 6>("neon"))
}

type Bytes = uint8x16_t;
type Floats = [float32x4_t; 4];

impl<const HAS_DOTPROD: bool> Bytes16 for Neon<HAS_DOTPROD> {
    type Bytes = Bytes;

    instructions! {
        fn load(bytes: &[u8; 16]) -> Bytes { vld1q_u8(bytes.as_ptr()) }
        fn join(first: u64, second: u64) -> Bytes { vcombine_u8(vcreate_u8(first), vcreate_u8(second)) }
        fn byte(value: u8) -> Bytes { vdupq_n_u8(value) }
        fn and(a: Bytes, b: Bytes) -> Bytes { vandq_u8(a, b) }
        fn or(a: Bytes, b: Bytes) -> Bytes { vorrq_u8(a, b) }
        fn xor(a: Bytes, b: Bytes) -> Bytes { veorq_u8(a, b) }
        fn wrapping_add(a: Bytes, b: Bytes) -> Bytes { vaddq_u8(a, b) }
        fn wrapping_sub(a: Bytes, b: Bytes) -> Bytes { vsubq_u8(a, b) }
        fn min(a: Bytes, b: Bytes) -> Bytes { vminq_u8(a, b) }
        fn equal(a: Bytes, b: Bytes) -> Bytes { vceqq_u8(a, b) }
        fn shift_left(a: Bytes, bits: usize) -> Bytes { vshlq_u8(a, vdupq_n_s8(bits as i8)) }
        fn shift_right(a: Bytes, bits: usize) -> Bytes { vshlq_u8(a, vdupq_n_s8(-(bits as i8))) }
        fn lookup(table: Bytes, indices: Bytes) -> Bytes { vqtbl1q_u8(table, indices) }
        fn prefetch(address: *const u8) { asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) }
        fn interleave(a: Bytes, b: Bytes) -> [Bytes; 2] { [vzip1q_u8(a, b), vzip2q_u8(a, b)] }
        fn interleave_words(a: Bytes, b: Bytes) -> [Bytes; 2] {
            let a = vreinterpretq_u32_u8(a);
            let b = vreinterpretq_u32_u8(b);
            [vreinterpretq_u8_u32(vzip1q_u32(a, b)), vreinterpretq_u8_u32(vzip2q_u32(a, b))]
        }
        fn store_bytes(a: Bytes, out: &mut [u8; 16]) { vst1q_u8(out.as_mut_ptr(), a) }
    }
}

impl<const HAS_DOTPROD: bool> Lanes for Neon<HAS_DOTPROD>
where
    Self: InstructionSet,
{
    type Floats = Floats;

    instructions! {
        fn half(bits: u16) -> f32 { vgetq_lane_f32::<0>(halves(vreinterpretq_u8_u16(vdupq_n_u16(bits)))[0]) }
        fn splat(value: f32) -> Floats { [vdupq_n_f32(value); 4] }
        fn load_floats(values: &[f32; 16]) -> Floats {
            let float32x4x4_t(a, b, c, d) = vld1q_f32_x4(values.as_ptr());
            [a, b, c, d]
        }
        // The table is looked up as 64 bytes, so index `i` becomes the bytes `4i` to `4i + 3`.
        fn choose(table: Floats, indices: Bytes) -> Floats {
            let [a, b, c, d] = table.map(|floats| vreinterpretq_u8_f32(floats));
            let [low, high] = Neon::<false>.interleave(indices, indices);
            let [first, second] = Neon::<false>.interleave(low, low);
            let [third, fourth] = Neon::<false>.interleave(high, high);
            let within = vreinterpretq_u8_u32(vdupq_n_u32(0x0302_0100));
            [first, second, third, fourth].map(|repeated| {
                let bytes = vorrq_u8(vshlq_n_u8::<2>(repeated), within);
                vreinterpretq_f32_u8(vqtbl4q_u8(uint8x16x4_t(a, b, c, d), bytes))
            })
        }
        fn widen_i8(bytes: Bytes) -> Floats {
            let bytes = vreinterpretq_s8_u8(bytes);
            words(vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes))
        }
        fn widen_u8(bytes: Bytes) -> Floats {
            words(vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(bytes))), vreinterpretq_s16_u16(vmovl_high_u8(bytes)))
        }
        fn widen_f16(bytes: [Bytes; 2]) -> Floats {
            let ([a, b], [c, d]) = (halves(bytes[0]), halves(bytes[1]));
            [a, b, c, d]
        }
        fn widen_bf16(bytes: [Bytes; 2]) -> Floats {
            let zero = vdupq_n_u16(0);
            let low = vreinterpretq_u16_u8(bytes[0]);
            let high = vreinterpretq_u16_u8(bytes[1]);
            [vzip1q_u16(zero, low), vzip2q_u16(zero, low), vzip1q_u16(zero, high), vzip2q_u16(zero, high)]
                .map(|bits| vreinterpretq_f32_u16(bits))
        }
        fn add(a: Floats, b: Floats) -> Floats {
            [vaddq_f32(a[0], b[0]), vaddq_f32(a[1], b[1]), vaddq_f32(a[2], b[2]), vaddq_f32(a[3], b[3])]
        }
        fn sub(a: Floats, b: Floats) -> Floats {
            [vsubq_f32(a[0], b[0]), vsubq_f32(a[1], b[1]), vsubq_f32(a[2], b[2]), vsubq_f32(a[3], b[3])]
        }
        fn mul(a: Floats, b: Floats) -> Floats {
            [vmulq_f32(a[0], b[0]), vmulq_f32(a[1], b[1]), vmulq_f32(a[2], b[2]), vmulq_f32(a[3], b[3])]
        }
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats {
            [vfmaq_f32(c[0], a[0], b[0]), vfmaq_f32(c[1], a[1], b[1]), vfmaq_f32(c[2], a[2], b[2]), vfmaq_f32(c[3], a[3], b[3])]
        }
        fn sum(values: Floats) -> f32 {
            vaddvq_f32(vaddq_f32(vaddq_f32(values[0], values[1]), vaddq_f32(values[2], values[3])))
        }
        fn store(values: Floats, out: &mut [f32; 16]) {
            vst1q_f32(out.as_mut_ptr(), values[0]);
            vst1q_f32(out[4..].as_mut_ptr(), values[1]);
            vst1q_f32(out[8..].as_mut_ptr(), values[2]);
            vst1q_f32(out[12..].as_mut_ptr(), values[3]);
        }
    }
}

#[inline]
#[target_feature(enable = "neon")]
fn words(low: int16x8_t, high: int16x8_t) -> Floats {
    [
        vcvtq_f32_s32(vmovl_s16(vget_low_s16(low))),
        vcvtq_f32_s32(vmovl_high_s16(low)),
        vcvtq_f32_s32(vmovl_s16(vget_low_s16(high))),
        vcvtq_f32_s32(vmovl_high_s16(high)),
    ]
}

/// Widens eight F16s. The intrinsics for this are newer than the oldest supported Rust.
#[inline]
#[target_feature(enable = "neon")]
fn halves(bytes: Bytes) -> [float32x4_t; 2] {
    let (low, high);
    // SAFETY: both instructions are in every AArch64 CPU with NEON, and touch only these registers.
    unsafe {
        asm!(
            "fcvtl {low:v}.4s, {bytes:v}.4h",
            "fcvtl2 {high:v}.4s, {bytes:v}.8h",
            bytes = in(vreg) bytes,
            low = out(vreg) low,
            high = lateout(vreg) high,
            options(pure, nomem, nostack),
        );
    }
    [low, high]
}
