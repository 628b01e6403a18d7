//! The integer kernels on AVX2: 16 lanes in two 256-bit registers.

use std::arch::asm;
use std::arch::x86_64::*;

use super::avx2::Avx2;
use crate::kernels::IntegerKernels;
use crate::kernels::gemv::RoundedStep;
use crate::kernels::vector::instructions;
use crate::kernels::vector::integer::lanes::Integers;
use crate::kernels::vector::integer::layouts::Layout;
use crate::kernels::vector::integer::multiplier::{Bytes, Multiplier, load};
use crate::kernels::vector::integer::{gemm, gemv};
use crate::kernels::vector::lanes::unrolled;

type Ints = [__m256i; 2];
type Floats = [__m256; 2];

impl Integers for Avx2 {
    type Ints = Ints;

    const HAS_SIGNED_CODES: bool = false;

    fn kernels<L: Layout>() -> IntegerKernels {
        let gemm_int16 = gemm::kernel::<Self, Words, L, 4>();
        // A partial sum is two of 16 bits, each with half of its products. Wider codes fill them sooner.
        let gemm_int8 = match L::BITS {
            ..=4 => gemm::kernel::<Self, Bytes<1, 8>, L, 4>(),
            5 => gemm::kernel::<Self, Bytes<1, 4>, L, 3>(),
            6 => gemm::kernel::<Self, Bytes<1, 2>, L, 3>(),
            _ => gemm_int16,
        };
        IntegerKernels { gemv: gemv::kernel::<Self, Words, L>(), gemm_int16, gemm_int8 }
    }

    instructions! {
        fn load_ints(lanes: &[i32; 16]) -> Ints {
            [_mm256_loadu_si256(lanes.as_ptr().cast()), _mm256_loadu_si256(lanes[8..].as_ptr().cast())]
        }
        fn splat_int(value: i32) -> Ints { [_mm256_set1_epi32(value); 2] }
        fn store_ints(lanes: Ints, out: &mut [i32; 16]) {
            _mm256_storeu_si256(out.as_mut_ptr().cast(), lanes[0]);
            _mm256_storeu_si256(out[8..].as_mut_ptr().cast(), lanes[1]);
        }
        fn join_codes(codes: Ints) -> Ints { codes }
        fn add_ints(a: Ints, b: Ints) -> Ints { [_mm256_add_epi32(a[0], b[0]), _mm256_add_epi32(a[1], b[1])] }
        fn times_256(lanes: Ints) -> Ints { [_mm256_slli_epi32::<8>(lanes[0]), _mm256_slli_epi32::<8>(lanes[1])] }
        fn to_floats(lanes: Ints) -> Floats { [_mm256_cvtepi32_ps(lanes[0]), _mm256_cvtepi32_ps(lanes[1])] }
        fn dot_bytes(partial: Ints, codes: Ints, x: Ints) -> Ints {
            let [low, high] = in_order([_mm256_maddubs_epi16(codes[0], x[0]), _mm256_maddubs_epi16(codes[1], x[1])]);
            in_order([_mm256_add_epi16(partial[0], low), _mm256_add_epi16(partial[1], high)])
        }
        fn finish_sums(partial: Ints) -> Ints {
            let ones = _mm256_set1_epi16(1);
            [_mm256_madd_epi16(partial[0], ones), _mm256_madd_epi16(partial[1], ones)]
        }
        fn repeat(values: &[f32]) -> Floats {
            if values.len() == 2 {
                return [_mm256_set1_ps(values[0]), _mm256_set1_ps(values[1])];
            }
            [in_halves(values[0], values[1]), in_halves(values[2], values[3])]
        }
        fn first_eight(values: Floats) -> Floats { [values[0], _mm256_setzero_ps()] }
    }
}

/// Multiplies 16-bit words. A quad's first word holds its even columns, and its second the odd ones.
struct Words;

impl Multiplier<Avx2> for Words {
    const VALUE_WORDS: usize = 2;
    const CODE_WORDS: usize = 2;
    const CENTERS_CODES: bool = true;

    #[inline(always)]
    fn words_of([a, b, c, d]: [i32; 4]) -> [i32; 2] {
        [(a & 0xFFFF) | c << 16, (b & 0xFFFF) | d << 16]
    }

    #[inline(always)]
    fn unpack(v: Avx2, codes: Ints, center: u8) -> [Ints; 2] {
        let [even, odd] = v.even_and_odd(codes);
        [v.words_minus(even, center), v.words_minus(odd, center)]
    }

    #[inline(always)]
    fn dot_step(v: Avx2, codes: Ints, center: u8, x: &RoundedStep) -> Ints {
        // Full bytes are stored with their sign, and are cheaper to keep so than to start the sums for.
        let is_signed = center == 128;
        let [even, odd] = if is_signed { v.signed_even_and_odd(codes) } else { v.even_and_odd(codes) };
        let sums =
            v.add_ints(v.dot_words(even, load(v, &x.values[0])), v.dot_words(odd, load(v, &x.values[1])));
        if center == 0 || is_signed { sums } else { v.add_ints(sums, load(v, &x.starts)) }
    }

    #[inline(always)]
    fn dot_group<const ROWS: usize>(
        v: Avx2,
        quads: usize,
        code_word: impl Fn(usize, usize, usize) -> i32,
        value_word: impl Fn(usize, usize) -> Ints,
    ) -> [Ints; ROWS] {
        let mut sums = [v.splat_int(0); ROWS];
        unrolled!(word in [0, 1] {
            unrolled!(quad in [0, 1, 2, 3, 4, 5, 6, 7] {
                if quad < quads {
                    let x = value_word(quad, word);
                    for (row, sum) in sums.iter_mut().enumerate() {
                        let products = v.in_order(v.dot_words(v.splat_int(code_word(row, quad, word)), x));
                        *sum = v.in_order(v.add_ints(*sum, products));
                    }
                }
            });
        });
        sums
    }
}

impl Avx2 {
    instructions! {
        fn even_and_odd(bytes: Ints) -> [Ints; 2] {
            let low_bytes = _mm256_set1_epi16(0xFF);
            let even = [_mm256_and_si256(bytes[0], low_bytes), _mm256_and_si256(bytes[1], low_bytes)];
            [even, [_mm256_srli_epi16::<8>(bytes[0]), _mm256_srli_epi16::<8>(bytes[1])]]
        }
        fn signed_even_and_odd(bytes: Ints) -> [Ints; 2] {
            let low = _mm256_xor_si256(bytes[0], _mm256_set1_epi8(i8::MIN));
            let high = _mm256_xor_si256(bytes[1], _mm256_set1_epi8(i8::MIN));
            let first_of_two = _mm256_set1_epi16(1);
            let even = [_mm256_maddubs_epi16(first_of_two, low), _mm256_maddubs_epi16(first_of_two, high)];
            [even, [_mm256_srai_epi16::<8>(low), _mm256_srai_epi16::<8>(high)]]
        }
        fn words_minus(words: Ints, value: u8) -> Ints {
            let value = _mm256_set1_epi16(value.into());
            [_mm256_sub_epi16(words[0], value), _mm256_sub_epi16(words[1], value)]
        }
        fn dot_words(a: Ints, b: Ints) -> Ints { [_mm256_madd_epi16(a[0], b[0]), _mm256_madd_epi16(a[1], b[1])] }
        fn in_order(sums: Ints) -> Ints { in_order(sums) }
    }
}

/// Has both registers computed by this point. The compiler would otherwise regroup the additions, and run out of registers.
#[inline]
#[target_feature(enable = "avx2")]
fn in_order([mut low, mut high]: Ints) -> Ints {
    // SAFETY: there is no instruction.
    unsafe {
        asm!("/* {0} {1} */", inout(ymm_reg) low, inout(ymm_reg) high, options(nomem, nostack, preserves_flags))
    };
    [low, high]
}

/// Four copies of `low`, and four of `high`.
#[inline]
#[target_feature(enable = "avx2")]
fn in_halves(low: f32, high: f32) -> __m256 {
    let mut low = _mm256_set1_ps(low);
    let mut high = _mm256_set1_ps(high);
    // A broadcast is a free part of a load. Left to itself, the compiler turns the two into slow shuffles.
    // SAFETY: there is no instruction.
    unsafe {
        asm!("/* {0} {1} */", inout(ymm_reg) low, inout(ymm_reg) high, options(pure, nomem, nostack, preserves_flags))
    };
    _mm256_blend_ps::<0xF0>(low, high)
}
