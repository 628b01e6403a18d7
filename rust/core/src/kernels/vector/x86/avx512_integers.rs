//! The integer kernels on AVX-512 with VNNI: 16 lanes in one register.

use std::arch::x86_64::*;

use super::avx512::Avx512;
use crate::kernels::IntegerKernels;
use crate::kernels::vector::integer::lanes::Integers;
use crate::kernels::vector::integer::layouts::Layout;
use crate::kernels::vector::integer::multiplier::Bytes;
use crate::kernels::vector::integer::{gemm, gemv};
use crate::kernels::vector::{instructions, token};

pub(super) type Vnni = Avx512<true>;

token!(
    Vnni = Avx512,
    is_x86_feature_detected("avx512f", "avx512bw", "avx512vl", "avx512vnni", "f16c", "popcnt")
);

impl Integers for Vnni {
    type Ints = __m512i;

    const HAS_SIGNED_CODES: bool = false;

    fn kernels<L: Layout>() -> IntegerKernels {
        IntegerKernels {
            gemv: gemv::kernel::<Self, Bytes<2>, L>(),
            gemm_int16: gemm::kernel::<Self, Bytes<2>, L, 12>(),
            gemm_int8: gemm::kernel::<Self, Bytes<1>, L, 12>(),
        }
    }

    instructions! {
        fn load_ints(lanes: &[i32; 16]) -> __m512i { _mm512_loadu_si512(lanes.as_ptr().cast()) }
        fn splat_int(value: i32) -> __m512i { _mm512_set1_epi32(value) }
        fn store_ints(lanes: __m512i, out: &mut [i32; 16]) { _mm512_storeu_si512(out.as_mut_ptr().cast(), lanes) }
        fn join_codes(codes: [__m256i; 2]) -> __m512i { _mm512_inserti64x4::<1>(_mm512_castsi256_si512(codes[0]), codes[1]) }
        fn add_ints(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn times_256(lanes: __m512i) -> __m512i { _mm512_slli_epi32::<8>(lanes) }
        fn to_floats(lanes: __m512i) -> __m512 { _mm512_cvtepi32_ps(lanes) }
        fn dot_bytes(partial: __m512i, codes: __m512i, x: __m512i) -> __m512i { _mm512_dpbusd_epi32(partial, codes, x) }
        fn repeat(values: &[f32]) -> __m512 {
            let mut lanes = [0.0; 16];
            for (lane, value) in lanes.iter_mut().enumerate() {
                *value = values[lane * values.len() / 16];
            }
            _mm512_loadu_ps(lanes.as_ptr())
        }
    }
}
