//! Fills a table with a back end's float kernels and routines.

use super::lanes::Lanes;
use super::{gemm, gemv, k_quants, lattice, plain, quants, routines, simd};
use crate::dtype::DType;
use crate::kernels::scalar::gemv::has_moderate_blocks;
use crate::kernels::scalar::{rescale, transpose, unpack};
use crate::kernels::{Kernels, Routines, encode};

/// A line names a dtype and the function that decodes one step of it. The multiplications after that decode in registers.
macro_rules! rows {
    ($kernels:ident: $($dtype:ident $step:path $(, $product:ident)*;)*) => {$(
        let row = &mut $kernels[DType::$dtype];
        row.decode = Some(|src, dst| {
            in_whole_steps::<V, _, _>($step, src, dst, |src, dst| {
                simd!(|v: V| decode(v, src, dst, #[inline(always)] |step, out| $step(v, step, out)))
            });
        });
        $(row.$product = Some(|rows, x, result| {
            simd!(|v: V| gemv::$product(v, rows, x, result, #[inline(always)] |step, mut out| $step(v, step, &mut out)));
        });)*
    )*};
}

/// The registers of `V` hold 16 sums for each of `STRIP_ROWS` rows, and their operands.
pub(super) fn table<V: Lanes, const STRIP_ROWS: usize>(name: &'static str) -> Kernels {
    let mut kernels = Kernels::scalar();
    kernels.name = name;
    kernels.routines = routines_of::<V>();
    kernels.scaled_fp8 = Some(|codes, first, group, scales, x| {
        simd!(|v: V| gemv::scaled_fp8(v, codes, first, group, scales, x))
    });
    rows! { kernels:
        BOOL plain::boolean;
        U8 plain::unsigned;
        I8 plain::signed;
        F16 plain::float16, dot, accumulate;
        BF16 plain::bf16, dot, accumulate;
        F32 plain::float32, dot, accumulate;
        F4 plain::f4;
        F8_E4M3 plain::f8_e4m3;
        F8_E4M3FNUZ plain::f8_e4m3fnuz;
        F8_E5M2 plain::f8_e5m2;
        F8_E5M2FNUZ plain::f8_e5m2fnuz;
        F8_E8M0 plain::f8_e8m0;
        Q1_0 quants::q1_0;
        Q2_0 quants::q2_0;
        Q4_0 quants::q4_0, dot;
        Q4_1 quants::q4_1;
        Q5_0 quants::q5_0, dot;
        Q5_1 quants::q5_1;
        Q8_0 quants::q8_0, dot;
        Q8_1 quants::q8_1;
        Q2_K k_quants::q2_k;
        Q3_K k_quants::q3_k;
        Q4_K k_quants::q4_k, dot;
        Q5_K k_quants::q5_k, dot;
        Q6_K k_quants::q6_k, dot;
        Q8_K quants::q8_k;
        IQ1_S lattice::iq1_s;
        IQ1_M lattice::iq1_m;
        IQ2_XXS lattice::iq2_xxs;
        IQ2_XS lattice::iq2_xs;
        IQ2_S lattice::iq2_s;
        IQ3_XXS lattice::iq3_xxs;
        IQ3_S lattice::iq3_s;
        IQ4_NL quants::iq4_nl;
        IQ4_XS k_quants::iq4_xs;
        MXFP4 quants::mxfp4;
        NVFP4 quants::nvfp4;
        TQ1_0 quants::tq1_0;
        TQ2_0 quants::tq2_0;
    }
    macro_rules! vectorised {
        ($encode:path) => {
            |values, bytes| simd!(|_: V| $encode(values, bytes))
        };
    }
    encode::fill_rows!(kernels, vectorised);
    for dtype in DType::all() {
        let row = &mut kernels[dtype];
        row.gemm = row.decode.map(|decode| gemm::kernel::<V, STRIP_ROWS>(dtype, decode));
    }
    kernels
}

fn routines_of<V: Lanes>() -> Routines {
    Routines {
        nibbles: |src, nibbles, dst| simd!(|v: V| routines::nibbles(v, src, *nibbles, dst)),
        rescaled_nibbles: |src, nibbles, group, factors, dst| {
            simd!(|v: V| routines::rescaled_nibbles(v, src, *nibbles, group, factors, dst));
        },
        stream: |src, bits, dst| simd!(|_: V| unpack::stream(src, bits, dst)),
        word_fields: |src, shift, bits, dst| simd!(|_: V| unpack::word_fields(src, shift, bits, dst)),
        rescaled_word_fields: |src, factors, rows, dst| {
            simd!(|_: V| unpack::rescaled_word_fields(src, factors, rows, dst));
        },
        rescale_groups: |values, first, group, factors| {
            simd!(|v: V| routines::rescale_groups(v, values, first, group, factors));
        },
        rescale_each: |values, zeros, scales| simd!(|_: V| rescale::each(values, zeros, scales)),
        transpose_words: |src, shape, dst| simd!(|v: V| routines::transpose_words(v, src, shape, dst)),
        transpose_nibbles: |src, step, width, dst| simd!(|_: V| transpose::nibbles(src, step, width, dst)),
        has_moderate_blocks: |x| simd!(|_: V| has_moderate_blocks(x)),
        prefetch: |bytes| simd!(|v: V| routines::prefetch(v, bytes)),
        copy_past_cache: |src, dst| simd!(|v: V| v.copy_past_cache(src, dst)),
    }
}

#[inline(always)]
fn decode<V: Lanes, const BYTES: usize, const ELEMENTS: usize>(
    v: V,
    src: &[u8],
    dst: &mut [f32],
    decode_step: impl Fn(&[u8; BYTES], &mut [f32; ELEMENTS]),
) {
    for (step, out) in src.as_chunks().0.iter().zip(dst.as_chunks_mut().0) {
        v.prefetch_after(step);
        decode_step(step, out);
    }
}

/// Decodes with `whole_steps`, and pads what is left, which only plain dtypes have, to one more step.
/// `_step` is here for the sizes in its type.
#[inline(always)]
fn in_whole_steps<V, const BYTES: usize, const ELEMENTS: usize>(
    _step: fn(V, &[u8; BYTES], &mut [f32; ELEMENTS]),
    src: &[u8],
    dst: &mut [f32],
    whole_steps: impl Fn(&[u8], &mut [f32]),
) {
    debug_assert_eq!(src.len() * ELEMENTS, dst.len() * BYTES);
    whole_steps(src, dst);
    let src = src.as_chunks::<BYTES>().1;
    let dst = dst.as_chunks_mut::<ELEMENTS>().1;
    if !dst.is_empty() {
        let mut out = [0.0; ELEMENTS];
        whole_steps(&gemv::padded::<BYTES>(src), &mut out);
        dst.copy_from_slice(&out[..dst.len()]);
    }
}
