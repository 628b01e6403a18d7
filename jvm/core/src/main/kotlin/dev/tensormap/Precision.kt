package dev.tensormap

/**
 * How [TensorStorage.dotRows] treats its vectors when the weights are integer codes. See [OpenOptions.precision].
 *
 * The integer precisions round each block of 32 values of a vector to whole multiples of one scale. The bounds below are for one
 * block, and a result's error is at most their sum. `W` is the sum of the sizes of the block's weights, and `m` the size of its
 * largest value. Every precision also accumulates in floats, which adds at most 1e-5 of the sum of the products' sizes. Where a
 * weight is a scaled code plus an offset, those two count as separate products.
 *
 * Float weights always use [F32]. So do vectors with a NaN, an infinity, or a block whose `m` is above 1e20 or below 1e-20.
 */
public enum class Precision {
    /** The vectors are not rounded. */
    F32,

    /** The default. It rounds to 16 bits, which adds at most `W × m / 64,000`. */
    INT16,

    /** Rounds to 8 bits, as llama.cpp does, which adds at most `W × m / 253`. It is faster on batches. */
    INT8,
}
