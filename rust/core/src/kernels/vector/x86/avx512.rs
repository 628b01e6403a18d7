//! 16 floats in one 512-bit register.

use std::arch::x86_64::*;

use crate::kernels::vector::lanes::Lanes;
use crate::kernels::vector::{InstructionSet, instructions, token};

#[derive(Clone, Copy)]
pub(super) struct Avx512<const HAS_VNNI: bool = false>;

token!(Avx512<false> = Avx512, is_x86_feature_detected("avx512f", "avx512bw", "avx512vl", "f16c", "popcnt"));

impl<const HAS_VNNI: bool> super::HasAvx2 for Avx512<HAS_VNNI> {}

impl<const HAS_VNNI: bool> Lanes for Avx512<HAS_VNNI>
where
    Self: InstructionSet,
{
    type Floats = __m512;

    instructions! {
        fn of_nibbles(packed: __m128i, half: usize, value: impl Fn(__m128i) -> __m512) -> __m512 {
            let values = value(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
            let bytes = _mm512_cvtepu8_epi32(packed);
            _mm512_permutexvar_ps(if half == 0 { bytes } else { _mm512_srli_epi32::<4>(bytes) }, values)
        }
        fn copy_past_cache(src: &[u8], dst: &mut [u8]) { super::copy_past_cache(src, dst) }
        fn half(bits: u16) -> f32 { super::widen_half(bits) }
        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn load_floats(values: &[f32; 16]) -> __m512 { _mm512_loadu_ps(values.as_ptr()) }
        fn choose(table: __m512, indices: __m128i) -> __m512 { _mm512_permutexvar_ps(_mm512_cvtepu8_epi32(indices), table) }
        fn widen_i8(bytes: __m128i) -> __m512 { _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(bytes)) }
        fn widen_u8(bytes: __m128i) -> __m512 { _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes)) }
        fn widen_f16(bytes: [__m128i; 2]) -> __m512 { _mm512_cvtph_ps(_mm256_set_m128i(bytes[1], bytes[0])) }
        fn widen_bf16(bytes: [__m128i; 2]) -> __m512 {
            let words = _mm512_cvtepu16_epi32(_mm256_set_m128i(bytes[1], bytes[0]));
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(words))
        }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn sum(values: __m512) -> f32 { _mm512_reduce_add_ps(values) }
        fn store(values: __m512, out: &mut [f32; 16]) { _mm512_storeu_ps(out.as_mut_ptr(), values) }
    }
}
