//! The operations on bytes, which every x86-64 back end shares.

use std::arch::x86_64::*;

use super::HasAvx2;
use crate::kernels::vector::instructions;
use crate::kernels::vector::integer::lanes::Bytes32;
use crate::kernels::vector::lanes::Bytes16;

impl<T: HasAvx2> Bytes16 for T {
    type Bytes = __m128i;

    instructions! {
        fn load(bytes: &[u8; 16]) -> __m128i { _mm_loadu_si128(bytes.as_ptr().cast()) }
        fn join(first: u64, second: u64) -> __m128i { _mm_set_epi64x(second as i64, first as i64) }
        fn byte(value: u8) -> __m128i { _mm_set1_epi8(value as i8) }
        fn and(a: __m128i, b: __m128i) -> __m128i { _mm_and_si128(a, b) }
        fn or(a: __m128i, b: __m128i) -> __m128i { _mm_or_si128(a, b) }
        fn xor(a: __m128i, b: __m128i) -> __m128i { _mm_xor_si128(a, b) }
        fn wrapping_add(a: __m128i, b: __m128i) -> __m128i { _mm_add_epi8(a, b) }
        fn wrapping_sub(a: __m128i, b: __m128i) -> __m128i { _mm_sub_epi8(a, b) }
        fn min(a: __m128i, b: __m128i) -> __m128i { _mm_min_epu8(a, b) }
        fn equal(a: __m128i, b: __m128i) -> __m128i { _mm_cmpeq_epi8(a, b) }
        fn lookup(table: __m128i, indices: __m128i) -> __m128i { _mm_shuffle_epi8(table, indices) }
        fn prefetch(address: *const u8) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        fn interleave(a: __m128i, b: __m128i) -> [__m128i; 2] {
            [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)]
        }
        fn interleave_words(a: __m128i, b: __m128i) -> [__m128i; 2] {
            [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)]
        }
        fn store_bytes(a: __m128i, out: &mut [u8; 16]) { _mm_storeu_si128(out.as_mut_ptr().cast(), a) }
        // x86 shifts words, so the bits that cross between bytes are cleared.
        fn shift_left(a: __m128i, bits: usize) -> __m128i {
            _mm_and_si128(_mm_sll_epi16(a, _mm_cvtsi32_si128(bits as i32)), _mm_set1_epi8(-1 << bits))
        }
        fn shift_right(a: __m128i, bits: usize) -> __m128i {
            let kept = _mm_set1_epi8((u8::MAX >> bits) as i8);
            _mm_and_si128(_mm_srl_epi16(a, _mm_cvtsi32_si128(bits as i32)), kept)
        }
    }
}

impl<T: HasAvx2> Bytes32 for T {
    type Codes = __m256i;

    instructions! {
        fn load_codes(bytes: &[u8; 32]) -> __m256i { _mm256_loadu_si256(bytes.as_ptr().cast()) }
        fn fill_codes(value: u8) -> __m256i { _mm256_set1_epi8(value as i8) }
        fn split_nibbles(bytes: &[u8; 16]) -> __m256i {
            let twice = _mm256_broadcastsi128_si256(_mm_loadu_si128(bytes.as_ptr().cast()));
            let shifted = _mm256_srlv_epi32(twice, _mm256_setr_epi32(0, 0, 0, 0, 4, 4, 4, 4));
            _mm256_and_si256(shifted, _mm256_set1_epi8(0x0F))
        }
        fn stream_nibbles(bytes: &[u8; 16]) -> __m256i {
            let words = _mm256_cvtepu8_epi16(_mm_loadu_si128(bytes.as_ptr().cast()));
            _mm256_and_si256(_mm256_or_si256(words, _mm256_slli_epi16::<4>(words)), _mm256_set1_epi8(0x0F))
        }
        fn bit_field(codes: __m256i, from: usize, width: usize, place: usize) -> __m256i {
            let distance = _mm_cvtsi32_si128(from.abs_diff(place) as i32);
            let moved = if from < place { _mm256_sll_epi16(codes, distance) } else { _mm256_srl_epi16(codes, distance) };
            _mm256_and_si256(moved, _mm256_set1_epi8(((1 << width) - 1) << place))
        }
        fn fifth_bits(bits: &[u8; 4]) -> __m256i {
            let each_byte_eight_times = _mm256_setr_epi64x(0, 0x0101_0101_0101_0101, 0x0202_0202_0202_0202, 0x0303_0303_0303_0303);
            let copies = _mm256_shuffle_epi8(_mm256_set1_epi32(i32::from_le_bytes(*bits)), each_byte_eight_times);
            let places = _mm256_set1_epi64x(0x8040_2010_0804_0201_u64.cast_signed());
            _mm256_and_si256(_mm256_cmpeq_epi8(_mm256_and_si256(copies, places), places), _mm256_set1_epi8(16))
        }
        fn merge(a: __m256i, b: __m256i) -> __m256i { _mm256_xor_si256(a, b) }
        fn look_up(table: [u8; 16], indices: __m256i) -> __m256i {
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast())), indices)
        }
    }
}
