package dev.tensormap.examples.llama

import dev.tensormap.DType
import dev.tensormap.TensorStorage
import java.nio.IntBuffer
import java.util.stream.IntStream

/** A weight matrix that stays in its file. */
class Matrix(private val tensor: TensorStorage) {
    private val rows = Math.toIntExact(tensor.shape[0])
    private val columns = Math.toIntExact(tensor.shape[1])

    /** BF16 is used straight from the mapping, two weights to an Int. Any other dtype is decoded a row at a time. */
    private val pairs: IntBuffer? = if (tensor.dtype == DType.BF16 && columns % 2 == 0) tensor.byteBuffer().asIntBuffer() else null

    fun row(index: Int): FloatArray = FloatArray(columns).also { tensor.gatherRows(intArrayOf(index), it) }

    operator fun times(x: FloatArray): FloatArray {
        require(x.size == columns) { "$tensor cannot multiply a vector of ${x.size}" }
        val y = FloatArray(rows)
        IntStream.range(0, rows).parallel().forEach { y[it] = if (pairs != null) dotBf16(pairs, it, x) else dot(row(it), 0, x, 0, columns) }
        return y
    }

    private fun dotBf16(pairs: IntBuffer, row: Int, x: FloatArray): Float {
        val start = row * (columns / 2)
        var even = 0f
        var odd = 0f
        for (i in 0 until columns / 2) {
            val pair = pairs[start + i]
            even += Float.fromBits(pair shl 16) * x[2 * i]
            odd += Float.fromBits(pair and 0xFFFF.inv()) * x[2 * i + 1]
        }
        return even + odd
    }
}

fun dot(a: FloatArray, aOffset: Int, b: FloatArray, bOffset: Int, count: Int): Float {
    var sum = 0f
    for (i in 0 until count) sum += a[aOffset + i] * b[bOffset + i]
    return sum
}
