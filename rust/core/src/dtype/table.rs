//! One row for each dtype.

use super::DType;
use super::swap::{self, Swapper, halves, nothing, words};
use crate::kernels::Decoder;
use crate::kernels::scalar::{each_block, k_quants, lattice, plain, quants};

pub(super) struct Row {
    pub name: &'static str,
    pub block_elements: u64,
    pub block_bytes: u64,
    pub floats: Option<Decoder<f32>>,
    pub integers: Option<Decoder<i64>>,
    pub swapper: Option<Swapper>,
}

/// A row is `NAME(elements, bytes)` for one block, then what can be done with it. The decoders take one block,
/// so one whose sizes differ from its row's does not compile.
macro_rules! dtypes {
    ($(
        #[doc = $doc:literal]
        $name:ident($elements:literal, $bytes:literal)
        $(floats $floats:path,)? $(integers $integers:path,)? $(swap $swapper:expr)?;
    )*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Position { $($name),* }

        impl DType {
            $(#[doc = $doc] pub const $name: Self = Self(Position::$name as u8);)*
        }

        pub(super) static TABLE: [Row; [$(Position::$name),*].len()] = [$(Row {
            name: stringify!($name),
            block_elements: $elements,
            block_bytes: $bytes,
            floats: optional!($(|src, dst| each_block::<f32, $bytes, $elements>(src, dst, $floats))?),
            integers: optional!($(|src, dst| each_block::<i64, $bytes, $elements>(src, dst, $integers))?),
            swapper: optional!($($swapper)?),
        }),*];
    };
}

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

dtypes! {
    /// A type that the file names and this library does not know.
    UNKNOWN(1, 1) swap nothing;
    /// One byte, which is true unless it is zero.
    BOOL(1, 1) floats plain::boolean, integers plain::boolean, swap nothing;
    /// An unsigned 8-bit integer.
    U8(1, 1) floats plain::u8_float, integers plain::u8_integer, swap nothing;
    /// A signed 8-bit integer.
    I8(1, 1) floats plain::i8_float, integers plain::i8_integer, swap nothing;
    /// An unsigned 16-bit integer.
    U16(1, 2) floats plain::u16_float, integers plain::u16_integer, swap words::<2>;
    /// A signed 16-bit integer.
    I16(1, 2) floats plain::i16_float, integers plain::i16_integer, swap words::<2>;
    /// An unsigned 32-bit integer.
    U32(1, 4) floats plain::u32_float, integers plain::u32_integer, swap words::<4>;
    /// A signed 32-bit integer.
    I32(1, 4) floats plain::i32_float, integers plain::i32_integer, swap words::<4>;
    /// An unsigned 64-bit integer.
    U64(1, 8) floats plain::u64_float, integers plain::u64_integer, swap words::<8>;
    /// A signed 64-bit integer.
    I64(1, 8) floats plain::i64_float, integers plain::i64_integer, swap words::<8>;
    /// An unsigned 4-bit integer, low nibble first.
    U4(2, 1) floats plain::packed_unsigned, integers plain::packed_unsigned, swap nothing;
    /// A signed 4-bit integer, low nibble first.
    I4(2, 1) floats plain::packed_signed, integers plain::packed_signed, swap nothing;
    /// An unsigned 2-bit integer, low bits first.
    U2(4, 1) floats plain::packed_unsigned, integers plain::packed_unsigned, swap nothing;
    /// A signed 2-bit integer, low bits first.
    I2(4, 1) floats plain::packed_signed, integers plain::packed_signed, swap nothing;
    /// IEEE 754 half precision.
    F16(1, 2) floats plain::float16, swap words::<2>;
    /// bfloat16, the top half of an F32.
    BF16(1, 2) floats plain::bf16, swap words::<2>;
    /// IEEE 754 single precision.
    F32(1, 4) floats plain::float32, swap words::<4>;
    /// IEEE 754 double precision.
    F64(1, 8) floats plain::float64, swap words::<8>;
    /// A complex number: two F32, the real part first.
    C64(1, 8) swap words::<4>;
    /// A complex number: two F64, the real part first.
    C128(1, 16) swap words::<8>;
    /// An 8-bit float with 3 mantissa bits and no infinity; PyTorch's `float8_e4m3fn`.
    F8_E4M3(1, 1) floats plain::f8_e4m3, swap nothing;
    /// An 8-bit float with 2 mantissa bits, the top half of an F16.
    F8_E5M2(1, 1) floats plain::f8_e5m2, swap nothing;
    /// An 8-bit float with 3 mantissa bits, no infinity and no negative zero.
    F8_E4M3FNUZ(1, 1) floats plain::f8_e4m3fnuz, swap nothing;
    /// An 8-bit float with 2 mantissa bits, no infinity and no negative zero.
    F8_E5M2FNUZ(1, 1) floats plain::f8_e5m2fnuz, swap nothing;
    /// An 8-bit power of two, used as a scale.
    F8_E8M0(1, 1) floats plain::f8_e8m0, swap nothing;
    /// A 4-bit float (E2M1), low nibble first.
    F4(2, 1) floats plain::f4, swap nothing;
    /// A 6-bit float with 3 mantissa bits. Its bit order is unspecified, so it reads only as bytes.
    F6_E2M3(4, 3);
    /// A 6-bit float with 2 mantissa bits. Its bit order is unspecified, so it reads only as bytes.
    F6_E3M2(4, 3);
    /// ggml's 4-bit codes with one scale.
    Q4_0(32, 18) floats quants::q4_0, swap halves::<18, 0, 1>;
    /// ggml's 4-bit codes with a scale and an offset.
    Q4_1(32, 20) floats quants::q4_1, swap halves::<20, 0, 2>;
    /// ggml's 5-bit codes with one scale.
    Q5_0(32, 22) floats quants::q5_0, swap swap::q5_0;
    /// ggml's 5-bit codes with a scale and an offset.
    Q5_1(32, 24) floats quants::q5_1, swap swap::q5_1;
    /// ggml's 8-bit codes with one scale.
    Q8_0(32, 34) floats quants::q8_0, swap halves::<34, 0, 1>;
    /// ggml's 8-bit codes with a scale and their sum.
    Q8_1(32, 36) floats quants::q8_1, swap halves::<36, 0, 2>;
    /// ggml's 2-bit codes with a scale and a minimum for each 16.
    Q2_K(256, 84) floats k_quants::q2_k, swap halves::<84, 80, 2>;
    /// ggml's 3-bit codes with a scale for each 16.
    Q3_K(256, 110) floats k_quants::q3_k, swap halves::<110, 108, 1>;
    /// ggml's 4-bit codes with a scale and a minimum for each 32.
    Q4_K(256, 144) floats k_quants::q4_k, swap halves::<144, 0, 2>;
    /// ggml's 5-bit codes with a scale and a minimum for each 32.
    Q5_K(256, 176) floats k_quants::q5_k, swap halves::<176, 0, 2>;
    /// ggml's 6-bit codes with a scale for each 16.
    Q6_K(256, 210) floats k_quants::q6_k, swap halves::<210, 208, 1>;
    /// ggml's 8-bit codes with one F32 scale and partial sums.
    Q8_K(256, 292) floats quants::q8_k, swap swap::q8_k;
    /// ggml's points of a grid of 256, at 2.06 bits an element.
    IQ2_XXS(256, 66) floats lattice::iq2_xxs, swap swap::iq2_xxs;
    /// ggml's points of a grid of 512, at 2.31 bits an element.
    IQ2_XS(256, 74) floats lattice::iq2_xs, swap halves::<74, 0, 33>;
    /// ggml's points of a grid of 256, at 3.06 bits an element.
    IQ3_XXS(256, 98) floats lattice::iq3_xxs, swap swap::iq3_xxs;
    /// ggml's points of a grid of 2,048, at 1.56 bits an element.
    IQ1_S(256, 50) floats lattice::iq1_s, swap swap::iq1_s;
    /// ggml's 4-bit codes for uneven levels, with one scale.
    IQ4_NL(32, 18) floats quants::iq4_nl, swap halves::<18, 0, 1>;
    /// ggml's points of a grid of 512, at 3.44 bits an element.
    IQ3_S(256, 110) floats lattice::iq3_s, swap halves::<110, 0, 1>;
    /// ggml's points of a grid of 1,024, at 2.56 bits an element.
    IQ2_S(256, 82) floats lattice::iq2_s, swap halves::<82, 0, 1>;
    /// ggml's 4-bit codes for uneven levels, with a scale for each 32.
    IQ4_XS(256, 136) floats k_quants::iq4_xs, swap halves::<136, 0, 2>;
    /// ggml's points of a grid of 2,048, at 1.75 bits an element.
    IQ1_M(256, 56) floats lattice::iq1_m, swap halves::<56, 48, 4>;
    /// ggml's ternary codes, five to a byte.
    TQ1_0(256, 54) floats quants::tq1_0, swap halves::<54, 52, 1>;
    /// ggml's ternary codes, four to a byte.
    TQ2_0(256, 66) floats quants::tq2_0, swap halves::<66, 64, 1>;
    /// ggml's E2M1 floats with one E8M0 scale.
    MXFP4(32, 17) floats quants::mxfp4, swap nothing;
    /// ggml's E2M1 floats with an E4M3 scale for each 16.
    NVFP4(64, 36) floats quants::nvfp4, swap nothing;
    /// ggml's signs with one scale.
    Q1_0(128, 18) floats quants::q1_0, swap halves::<18, 0, 1>;
    /// ggml's 2-bit codes with one scale.
    Q2_0(64, 18) floats quants::q2_0, swap halves::<18, 0, 1>;
}
