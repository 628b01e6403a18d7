package dev.tensormap.examples.llama

import dev.tensormap.DType
import dev.tensormap.TensorStorage
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.util.Arrays

/** The keys and values of one head, for all the tokens so far. Once they are remembered, several threads may ask at once. */
class Attention(private val size: Int) {
    private val keys = GrowingMatrix(size)

    // Each value ends with a 1, so that mixing the values also adds up their shares.
    private val values = GrowingMatrix(size + 1)

    fun remember(key: FloatArray, value: FloatArray) {
        keys.add(key)
        values.add(value + 1f)
    }

    /**
     * For each of [queries], the values mixed by how well their keys match it. Query number `n` sees the first `seenBy(n)` tokens.
     * The queries, which are already scaled, and the answers each lie one after another.
     */
    fun answer(queries: FloatArray, seenBy: (Int) -> Int): FloatArray {
        val count = queries.size / size
        val shares = keys.rows.dotRows(queries)
        val width = shares.size / count
        for (query in 0 until count) subtractHighest(shares, query * width, query * width + seenBy(query))
        exponentiate(shares)
        for (query in 0 until count) Arrays.fill(shares, query * width + seenBy(query), (query + 1) * width, 0f)

        val sums = values.columns.dotRows(shares)
        val answers = FloatArray(queries.size)
        for (query in 0 until count) {
            val start = query * (size + 1)
            val scale = 1 / sums[start + size]
            for (i in 0 until size) answers[query * size + i] = sums[start + i] * scale
        }
        return answers
    }
}

private fun subtractHighest(scores: FloatArray, from: Int, to: Int) {
    var highest = scores[from]
    for (i in from until to) if (scores[i] > highest) highest = scores[i]
    for (i in from until to) scores[i] -= highest
}

/** A matrix of floats outside the heap. Its tensors end with some rows of zeros, so that not every new row needs new ones. */
private class GrowingMatrix(private val width: Int) {
    private val rowBytes = width * Float.SIZE_BYTES
    private var bytes = ByteBuffer.allocateDirect(0)
    private var count = 0

    lateinit var rows: TensorStorage
        private set

    /** The transposition of [rows]. */
    lateinit var columns: TensorStorage
        private set

    fun add(row: FloatArray) {
        if (count % ROWS_AT_A_TIME == 0) grow(count + ROWS_AT_A_TIME)
        bytes.asFloatBuffer().put(count++ * width, row)
    }

    private fun grow(height: Int) {
        if (height * rowBytes > bytes.capacity()) {
            bytes = ByteBuffer.allocateDirect(2 * height * rowBytes).order(ByteOrder.LITTLE_ENDIAN).put(0, bytes, 0, count * rowBytes)
        }
        val used = bytes.slice(0, height * rowBytes).order(ByteOrder.LITTLE_ENDIAN)
        rows = TensorStorage.wrap(used, listOf(height.toLong(), width.toLong()), DType.F32)
        columns = rows.transpose(0, 1)
    }
}

private const val ROWS_AT_A_TIME = 32
