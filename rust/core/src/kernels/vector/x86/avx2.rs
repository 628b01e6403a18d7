//! 16 floats in two 256-bit registers.

use std::arch::asm;
use std::arch::x86_64::*;

use crate::kernels::vector::lanes::Lanes;
use crate::kernels::vector::{instructions, token};

#[derive(Clone, Copy)]
pub(super) struct Avx2;

token!(Avx2 = Avx2, is_x86_feature_detected("avx2", "fma", "f16c", "popcnt"));

impl super::HasAvx2 for Avx2 {}

type Floats = [__m256; 2];

impl Lanes for Avx2 {
    type Floats = Floats;

    instructions! {
        fn copy_past_cache(src: &[u8], dst: &mut [u8]) { super::copy_past_cache(src, dst) }
        fn half(bits: u16) -> f32 { super::widen_half(bits) }
        fn splat(value: f32) -> Floats { [_mm256_set1_ps(value); 2] }
        fn load_floats(values: &[f32; 16]) -> Floats {
            [_mm256_loadu_ps(values.as_ptr()), _mm256_loadu_ps(values[8..].as_ptr())]
        }
        fn choose(table: Floats, indices: __m128i) -> Floats { choose_by_bytes(table, indices) }
        fn widen_i8(bytes: __m128i) -> Floats {
            let low = _mm256_cvtepi8_epi32(bytes);
            let high = _mm256_cvtepi8_epi32(_mm_srli_si128::<8>(bytes));
            [_mm256_cvtepi32_ps(low), _mm256_cvtepi32_ps(high)]
        }
        fn widen_u8(bytes: __m128i) -> Floats {
            let low = _mm256_cvtepu8_epi32(bytes);
            let high = _mm256_cvtepu8_epi32(_mm_srli_si128::<8>(bytes));
            [_mm256_cvtepi32_ps(low), _mm256_cvtepi32_ps(high)]
        }
        fn nibbles_minus(packed: &[u8; 16], half: usize, offset: u8) -> Floats {
            let [low, high] = widen_nibbles(packed, half);
            let offset = _mm256_set1_epi32(offset.into());
            [_mm256_cvtepi32_ps(_mm256_sub_epi32(low, offset)), _mm256_cvtepi32_ps(_mm256_sub_epi32(high, offset))]
        }
        fn scaled_nibbles(packed: &[u8; 16], half: usize, scale: f32, bias: f32) -> Floats {
            let [low, high] = widen_nibbles(packed, half);
            let scale = _mm256_set1_ps(scale);
            let bias = _mm256_set1_ps(bias);
            [_mm256_fmadd_ps(_mm256_cvtepi32_ps(low), scale, bias), _mm256_fmadd_ps(_mm256_cvtepi32_ps(high), scale, bias)]
        }
        fn widen_f16(bytes: [__m128i; 2]) -> Floats { [_mm256_cvtph_ps(bytes[0]), _mm256_cvtph_ps(bytes[1])] }
        fn widen_bf16(bytes: [__m128i; 2]) -> Floats {
            let low = _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bytes[0]));
            let high = _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bytes[1]));
            [_mm256_castsi256_ps(low), _mm256_castsi256_ps(high)]
        }
        fn add(a: Floats, b: Floats) -> Floats { [_mm256_add_ps(a[0], b[0]), _mm256_add_ps(a[1], b[1])] }
        fn sub(a: Floats, b: Floats) -> Floats { [_mm256_sub_ps(a[0], b[0]), _mm256_sub_ps(a[1], b[1])] }
        fn mul(a: Floats, b: Floats) -> Floats { [_mm256_mul_ps(a[0], b[0]), _mm256_mul_ps(a[1], b[1])] }
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats {
            [_mm256_fmadd_ps(a[0], b[0], c[0]), _mm256_fmadd_ps(a[1], b[1], c[1])]
        }
        fn sum(values: Floats) -> f32 {
            let eight = _mm256_add_ps(values[0], values[1]);
            let four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps::<1>(eight));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn store(values: Floats, out: &mut [f32; 16]) {
            _mm256_storeu_ps(out.as_mut_ptr(), values[0]);
            _mm256_storeu_ps(out[8..].as_mut_ptr(), values[1]);
        }
    }
}

/// Looks up each of a float's four bytes on its own, and weaves them together. Permuting whole floats is slower, since it
/// crosses the halves of a register and sees only three bits of an index.
#[inline]
#[target_feature(enable = "avx2")]
fn choose_by_bytes(table: Floats, indices: __m128i) -> Floats {
    // Weaving works within each half, so the first half needs the indices 0 to 3 and 8 to 11, and the second the others.
    let indices =
        _mm256_set_m128i(_mm_shuffle_epi32::<0b1101>(indices), _mm_shuffle_epi32::<0b1000>(indices));
    let low = _mm256_unpacklo_epi8(look_up_byte(table, 0, indices), look_up_byte(table, 1, indices));
    let high = _mm256_unpacklo_epi8(look_up_byte(table, 2, indices), look_up_byte(table, 3, indices));
    [
        _mm256_castsi256_ps(_mm256_unpacklo_epi16(low, high)),
        _mm256_castsi256_ps(_mm256_unpackhi_epi16(low, high)),
    ]
}

/// Byte number `byte` of each chosen float. The compiler gathers those of the table once, outside the caller's loop.
#[inline]
#[target_feature(enable = "avx2")]
fn look_up_byte(table: Floats, byte: usize, indices: __m256i) -> __m256i {
    let floats: [[u8; 4]; 16] = bytemuck::cast(table);
    let bytes: [u8; 16] = std::array::from_fn(|index| floats[index][byte]);
    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytemuck::cast(bytes)), indices)
}

/// Widens the bytes first, straight from memory, and splits them afterwards. Both halves then share the slow step.
#[inline]
#[target_feature(enable = "avx2")]
fn widen_nibbles(packed: &[u8; 16], half: usize) -> [__m256i; 2] {
    let first;
    let second;
    // With intrinsics, the compiler moves the split back before the widening.
    // SAFETY: this function's feature gives the instruction, which reads the 16 bytes of `packed`.
    unsafe {
        asm!(
            "vpmovzxbd {first}, qword ptr [{packed}]",
            "vpmovzxbd {second}, qword ptr [{packed} + 8]",
            packed = in(reg) packed.as_ptr(),
            first = lateout(ymm_reg) first,
            second = lateout(ymm_reg) second,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    if half == 0 {
        let mask = _mm256_set1_epi32(0x0F);
        [_mm256_and_si256(first, mask), _mm256_and_si256(second, mask)]
    } else {
        [_mm256_srli_epi32::<4>(first), _mm256_srli_epi32::<4>(second)]
    }
}
