//! Multiplications of integer codes by vectors that have been rounded to integers.
//!
//! | File | Job |
//! | --- | --- |
//! | `lanes` | the instructions that a back end supplies |
//! | `layouts` | where each dtype keeps its codes and their scales |
//! | `multiplier` | how codes and rounded values meet in a 32-bit lane |
//! | `gemv`, `gemm` | the kernels, for any layout and multiplier |
//!
//! The products of a group of columns are summed exactly, in integers. Only then are they scaled, in floats.

#![forbid(unsafe_code)]

pub(super) mod gemm;
pub(super) mod gemv;
pub(super) mod lanes;
pub(super) mod layouts;
pub(super) mod multiplier;

use self::lanes::Integers;
use self::layouts::*;
use crate::dtype::DType;
use crate::kernels::Kernels;

/// Fills in the integer kernels of a table.
pub(super) fn add_to<V: Integers>(mut kernels: Kernels) -> Kernels {
    let rows = [
        (DType::Q4_0, V::kernels::<Q4_0>()),
        (DType::Q4_1, V::kernels::<Q4_1>()),
        (DType::Q5_0, V::kernels::<Q5_0>()),
        (DType::Q5_1, V::kernels::<Q5_1>()),
        (DType::Q8_0, V::kernels::<Q8_0>()),
        (DType::Q2_K, V::kernels::<Q2K>()),
        (DType::Q3_K, V::kernels::<Q3K>()),
        (DType::Q4_K, V::kernels::<Q4K>()),
        (DType::Q5_K, V::kernels::<Q5K>()),
        (DType::Q6_K, V::kernels::<Q6K>()),
        (DType::IQ4_NL, V::kernels::<Iq4Nl>()),
        (DType::IQ4_XS, V::kernels::<Iq4Xs>()),
        (DType::MXFP4, V::kernels::<Mxfp4>()),
    ];
    for (dtype, integers) in rows {
        kernels[dtype].integers = Some(integers);
    }
    kernels.four_bit_spans = Some(V::kernels::<FourBitSpan>());
    kernels.eight_bit_spans = Some(V::kernels::<EightBitSpan>());
    kernels
}

/// The factor that takes a block's largest size to `largest_integer`, and the scale that leads back.
#[inline(always)]
fn factor_and_scale(largest_size: f32, largest_integer: f32) -> (f32, f32) {
    let factor = if largest_size == 0.0 { 0.0 } else { largest_integer / largest_size };
    (factor, largest_size / largest_integer)
}

/// Rounds to the nearest integer, or at a tie to the even one. Unlike a cast, this vectorises.
#[inline(always)]
fn round(value: f32) -> i32 {
    /// Floats of this size are one apart.
    const SHIFT: f32 = 12_582_912.0;
    (value + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()).cast_signed()
}
