//! The dtype table.

use std::fmt;

/// How a tensor's elements are stored: alone, or in blocks that share bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DType(u8);

macro_rules! dtypes {
    ($($name:ident $elements:literal $bytes:literal,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Position { $($name),* }
        const TABLE: &[(&str, u64, u64)] = &[$((stringify!($name), $elements, $bytes)),*];
        impl DType { $(#[doc = stringify!($name)] pub const $name: Self = Self(Position::$name as u8);)* }
    };
}

dtypes! {
    UNKNOWN 1 1, BOOL 1 1, U8 1 1, I8 1 1, U16 1 2, I16 1 2, U32 1 4, I32 1 4, U64 1 8, I64 1 8,
    U4 2 1, I4 2 1, U2 4 1, I2 4 1, F16 1 2, BF16 1 2, F32 1 4, F64 1 8, C64 1 8, C128 1 16,
    F8_E4M3 1 1, F8_E5M2 1 1, F8_E4M3FNUZ 1 1, F8_E5M2FNUZ 1 1, F8_E8M0 1 1, F4 2 1, F6_E2M3 4 3, F6_E3M2 4 3,
    Q4_0 32 18, Q4_1 32 20, Q5_0 32 22, Q5_1 32 24, Q8_0 32 34, Q8_1 32 36, Q2_K 256 84, Q3_K 256 110,
    Q4_K 256 144, Q5_K 256 176, Q6_K 256 210, Q8_K 256 292, IQ2_XXS 256 66, IQ2_XS 256 74, IQ3_XXS 256 98,
    IQ1_S 256 50, IQ4_NL 32 18, IQ3_S 256 110, IQ2_S 256 82, IQ4_XS 256 136, IQ1_M 256 56, TQ1_0 256 54,
    TQ2_0 256 66, MXFP4 32 17, NVFP4 64 36, Q1_0 128 18, Q2_0 64 18,
}

/// Turns whole blocks into one value for each element.
pub(crate) type Decoder<T> = fn(src: &[u8], dst: &mut [T]);

impl DType {
    /// Every dtype.
    pub fn all() -> impl ExactSizeIterator<Item = Self> {
        (0..TABLE.len() as u8).map(Self)
    }

    /// The dtype that [`name`](Self::name) calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|dtype| dtype.name() == name)
    }

    /// The safetensors name, or ggml's for a quantised dtype.
    pub fn name(self) -> &'static str {
        TABLE[usize::from(self.0)].0
    }

    /// Elements in one block; 1 for whole-byte dtypes.
    pub fn block_elements(self) -> u64 {
        TABLE[usize::from(self.0)].1
    }

    /// Bytes in one block.
    pub fn block_bytes(self) -> u64 {
        TABLE[usize::from(self.0)].2
    }

    /// Whether each block carries its own scale, as ggml's do.
    pub fn is_quantized(self) -> bool {
        self.block_elements() >= 32
    }

    /// The bytes that `elements` take. Packed dtypes such as F4 round up to a whole byte.
    /// `None` on overflow, and for a part of a quantised block.
    pub fn size_in_bytes(self, elements: u64) -> Option<u64> {
        if self.is_quantized() && !elements.is_multiple_of(self.block_elements()) {
            return None;
        }
        (u128::from(elements) * u128::from(self.block_bytes()))
            .div_ceil(self.block_elements().into())
            .try_into()
            .ok()
    }

    /// The fastest decoder to f32 on this CPU, if the dtype has real values.
    pub(crate) fn float_decoder(self) -> Option<Decoder<f32>> {
        None
    }

    /// The decoder to i64, for integers and BOOL. U64 keeps its bits.
    pub(crate) fn integer_decoder(self) -> Option<Decoder<i64>> {
        None
    }

    /// The function that turns whole big-endian blocks little-endian in place, if that is defined.
    pub(crate) fn byte_swapper(self) -> Option<fn(&mut [u8])> {
        None
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
