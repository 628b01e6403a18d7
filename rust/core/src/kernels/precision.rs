/// How a matrix multiplication treats its vectors when the weights are integer codes.
///
/// The integer precisions round each block of 32 values of a vector to whole multiples of one scale. The bounds below are
/// for one block, and a result's error is at most their sum. `W` is the sum of the sizes of the block's weights, and `m`
/// the size of its largest value. Every precision also accumulates in f32, which adds at most 1e-5 of the sum of the
/// products' sizes. Where a weight is a scaled code plus an offset, those two count as separate products.
///
/// Float weights always use `F32`. So do vectors with a NaN, an infinity, or a block whose `m` is above 1e20 or below 1e-20.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// The vectors are not rounded.
    F32,
    /// Rounds to 16 bits, which adds at most `W × m / 64,000`.
    #[default]
    Int16,
    /// Rounds to 8 bits, as llama.cpp does, which adds at most `W × m / 253`. It is faster on batches.
    Int8,
}

impl Precision {
    /// The integer that a block's largest value becomes.
    pub(super) fn largest_integer(self) -> f32 {
        match self {
            Self::Int8 => 127.0,
            // The largest that is 256 × one signed byte + another.
            Self::F32 | Self::Int16 => 32_639.0,
        }
    }
}
