package dev.tensormap.examples.llama

import kotlin.math.abs
import kotlin.math.sqrt

// The JIT vectorises a loop only if it is short and uses one index for all its arrays, so each loop here does one thing.

fun FloatArray.add(other: FloatArray): FloatArray {
    for (i in indices) this[i] += other[i]
    return this
}

/** Scales each vector of [x] to a root mean square of 1, and then by [gains]. */
fun normalised(x: FloatArray, gains: FloatArray, epsilon: Float): FloatArray {
    val result = FloatArray(x.size)
    for (start in x.indices step gains.size) normalise(x, start, gains, epsilon, result)
    return result
}

private fun normalise(x: FloatArray, start: Int, gains: FloatArray, epsilon: Float, result: FloatArray) {
    var squares = 0f
    for (i in gains.indices) squares += x[start + i] * x[start + i]
    val scale = 1 / sqrt(squares / gains.size + epsilon)
    for (i in gains.indices) result[start + i] = x[start + i] * scale * gains[i]
}

/** Multiplies each of [ups] by the SiLU of its gate, which is `gate / (1 + e^-gate)`. It writes over both arrays. */
fun gated(gates: FloatArray, ups: FloatArray): FloatArray {
    for (i in ups.indices) ups[i] *= gates[i]
    for (i in gates.indices) gates[i] = -gates[i]
    exponentiate(gates)
    for (i in ups.indices) ups[i] /= 1 + gates[i]
    return ups
}

/**
 * Replaces each value with e to its power, several times as fast as `exp`. Up to e^10 the error is about 1e-6 of 1 plus the
 * result. Above that it grows, which does not show in a softmax or a sigmoid.
 *
 * It takes a few terms of the series for `e^(x / 256) - 1`, and squares eight times. Leaving out the 1 keeps the small digits.
 */
fun exponentiate(x: FloatArray) {
    // Below -64 the result is 0 anyway, and the series would not hold. This is max(x, -64) / 256, and exact above that.
    for (i in x.indices) x[i] = (x[i] + 0.5f * (abs(x[i] + 64) - (x[i] + 64))) * (1f / 256)
    for (i in x.indices) x[i] *= 1 + x[i] * (1f / 2 + x[i] * (1f / 6 + x[i] * (1f / 24)))
    repeat(4) { squareTwice(x) }
    for (i in x.indices) x[i] += 1
}

/** Replaces each `e - 1` with `e^4 - 1`. */
private fun squareTwice(x: FloatArray) {
    for (i in x.indices) {
        val squared = x[i] * (2 + x[i])
        x[i] = squared * (2 + squared)
    }
}

fun indexOfLargest(values: FloatArray): Int {
    var largest = 0
    for (i in values.indices) if (values[i] > values[largest]) largest = i
    return largest
}
