//! One row for each dtype.

use super::DType;
use super::swap::{Swapper, nothing, words};
use crate::kernels::Decoder;
use crate::kernels::scalar::{each_block, plain};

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
    /// ggml's Q4_0.
    Q4_0(32, 18);
    /// ggml's Q4_1.
    Q4_1(32, 20);
    /// ggml's Q5_0.
    Q5_0(32, 22);
    /// ggml's Q5_1.
    Q5_1(32, 24);
    /// ggml's Q8_0.
    Q8_0(32, 34);
    /// ggml's Q8_1.
    Q8_1(32, 36);
    /// ggml's Q2_K.
    Q2_K(256, 84);
    /// ggml's Q3_K.
    Q3_K(256, 110);
    /// ggml's Q4_K.
    Q4_K(256, 144);
    /// ggml's Q5_K.
    Q5_K(256, 176);
    /// ggml's Q6_K.
    Q6_K(256, 210);
    /// ggml's Q8_K.
    Q8_K(256, 292);
    /// ggml's IQ2_XXS.
    IQ2_XXS(256, 66);
    /// ggml's IQ2_XS.
    IQ2_XS(256, 74);
    /// ggml's IQ3_XXS.
    IQ3_XXS(256, 98);
    /// ggml's IQ1_S.
    IQ1_S(256, 50);
    /// ggml's IQ4_NL.
    IQ4_NL(32, 18);
    /// ggml's IQ3_S.
    IQ3_S(256, 110);
    /// ggml's IQ2_S.
    IQ2_S(256, 82);
    /// ggml's IQ4_XS.
    IQ4_XS(256, 136);
    /// ggml's IQ1_M.
    IQ1_M(256, 56);
    /// ggml's TQ1_0.
    TQ1_0(256, 54);
    /// ggml's TQ2_0.
    TQ2_0(256, 66);
    /// ggml's MXFP4.
    MXFP4(32, 17);
    /// ggml's NVFP4.
    NVFP4(64, 36);
    /// ggml's Q1_0.
    Q1_0(128, 18);
    /// ggml's Q2_0.
    Q2_0(64, 18);
}
