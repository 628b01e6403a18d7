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
        val shares = keys.asRows.dotRows(queries)
        val width = shares.size / count
        for (query in 0 until count) subtractHighest(shares, query * width, query * width + seenBy(query))
        exponentiate(shares)
        for (query in 0 until count) Arrays.fill(shares, query * width + seenBy(query), (query + 1) * width, 0f)

        val sums = values.asColumns.dotRows(shares)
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

/**
 * A vector for each token, outside the heap. They are stored as columns, since long rows multiply faster than short ones.
 * The tensors end with some vectors of zeros, so that not every token needs new ones.
 */
private class GrowingMatrix(private val size: Int) {
    private var bytes = ByteBuffer.allocateDirect(0)
    private var count = 0
    private var capacity = 0

    lateinit var asColumns: TensorStorage
        private set

    lateinit var asRows: TensorStorage
        private set

    fun add(vector: FloatArray) {
        if (count == capacity) grow()
        for (i in vector.indices) bytes.putFloat((i * capacity + count) * Float.SIZE_BYTES, vector[i])
        count++
    }

    private fun grow() {
        val old = bytes
        val oldRowBytes = capacity * Float.SIZE_BYTES
        capacity += TOKENS_AT_A_TIME
        val rowBytes = capacity * Float.SIZE_BYTES
        if (size * rowBytes > bytes.capacity()) bytes = ByteBuffer.allocateDirect(2 * size * rowBytes).order(ByteOrder.LITTLE_ENDIAN)
        // The last row moves first, so that none is written over.
        for (row in size - 1 downTo 0) {
            bytes.put(row * rowBytes, old, row * oldRowBytes, oldRowBytes)
            bytes.put(row * rowBytes + oldRowBytes, ZEROS)
        }
        val used = bytes.slice(0, size * rowBytes).order(ByteOrder.LITTLE_ENDIAN)
        asColumns = TensorStorage.wrap(used, listOf(size.toLong(), capacity.toLong()), DType.F32)
        asRows = asColumns.transpose(0, 1)
    }
}

private const val TOKENS_AT_A_TIME = 32
private val ZEROS = ByteArray(TOKENS_AT_A_TIME * Float.SIZE_BYTES)
