package dev.tensormap.internal

import java.lang.ref.Reference
import java.nio.FloatBuffer

/**
 * Gathers rows of one tensor as floats, without allocating. `rows` is an IntArray or a LongArray, and `dst` a
 * FloatArray or a FloatBuffer: a wrapper for either would be garbage on the hottest path.
 */
internal class RowGatherer(private val handle: NativeHandle, private val description: Description, private val threads: Int) {
    private val rowCount = description.shape.firstOrNull() ?: 0
    private val rowLength = description.elementsFrom(1)

    fun gather(rows: Any, count: Int, dst: FloatArray, dstOffset: Int) = handle.use { tensor ->
        check(rows, count, dstOffset, dst.size)
        copy(tensor, rows, count, dst, dstOffset)
    }

    fun gather(rows: Any, count: Int, dst: FloatBuffer) = handle.use { tensor ->
        val start = dst.position()
        val floats = check(rows, count, start, dst.limit())
        val address = addressIn(dst, start, floats)
        if (address == 0L) {
            copy(tensor, rows, count, dst, start)
        } else {
            inBatches(rows, 0, count) { scratch, first, batch ->
                val to = address + first * rowLength * Float.SIZE_BYTES
                NativeTensor.gatherRows(tensor, scratch.addressOfRow(0), batch, to, (batch * rowLength).toInt())
            }
            Reference.reachabilityFence(dst)
        }
        dst.position(start + floats)
    }

    /** Returns how many floats the rows make. */
    private fun check(rows: Any, count: Int, dstOffset: Int, dstSize: Int): Int {
        require(description.shape.isNotEmpty()) { "tensor '${description.name}': a scalar has no rows" }
        for (position in 0 until count) {
            val row = rowAt(rows, position)
            if (row < 0 || row >= rowCount) outOfBounds("row $row is not among its $rowCount rows")
        }
        if (dstOffset < 0 || dstOffset > dstSize || (count > 0 && rowLength > (dstSize - dstOffset) / count)) {
            outOfBounds("$count rows of $rowLength floats do not fit a destination of $dstSize from $dstOffset")
        }
        return (count * rowLength).toInt()
    }

    private fun outOfBounds(cause: String): Nothing = throw IndexOutOfBoundsException("tensor '${description.name}': $cause")

    private fun copy(tensor: Long, rows: Any, count: Int, dst: Any, dstOffset: Int) {
        if (threads == 1 || count * rowLength < PARALLEL_FLOATS) return copyRange(tensor, rows, 0, count, dst, dstOffset)
        val step = maxOf(1, TASK_FLOATS / rowLength).toInt()
        Workers.forEachRange(count, step, threads) { start, length -> copyRange(tensor, rows, start, length, dst, dstOffset) }
    }

    private fun copyRange(tensor: Long, rows: Any, start: Int, count: Int, dst: Any, dstOffset: Int) =
        inBatches(rows, start, count) { scratch, first, batch ->
            val at = dstOffset + (first * rowLength).toInt()
            if (rowLength <= Scratch.FLOATS) {
                copyShortRows(tensor, scratch, batch, dst, at)
            } else {
                if (batch > 1) NativeTensor.prefetchRows(tensor, scratch.addressOfRow(0), batch)
                repeat(batch) { copyLongRow(tensor, scratch, rowAt(rows, first + it), dst, at + (it * rowLength).toInt()) }
            }
        }

    /** Takes what is cached; at the first row that is not, announces all the rest before waiting for any. */
    private fun copyShortRows(tensor: Long, scratch: Scratch, count: Int, dst: Any, dstOffset: Int) {
        val length = rowLength.toInt()
        val step = Scratch.FLOATS / maxOf(1, length)
        var announced = count <= step
        var done = 0
        while (done < count) {
            val piece = minOf(step, count - done)
            val rows = scratch.addressOfRow(done)
            if (announced || !NativeTensor.gatherCachedRows(tensor, rows, piece, scratch.address, piece * length)) {
                if (!announced) NativeTensor.prefetchRows(tensor, rows, count - done)
                announced = true
                NativeTensor.gatherRows(tensor, rows, piece, scratch.address, piece * length)
            }
            deliver(scratch, piece * length, dst, dstOffset + done * length)
            done += piece
        }
    }

    private fun copyLongRow(tensor: Long, scratch: Scratch, row: Long, dst: Any, dstOffset: Int) {
        for (done in 0 until rowLength.toInt() step Scratch.FLOATS) {
            val piece = minOf(Scratch.FLOATS, rowLength.toInt() - done)
            NativeTensor.readFloats(tensor, row * rowLength + done, scratch.address, piece)
            deliver(scratch, piece, dst, dstOffset + done)
        }
    }

    private fun deliver(scratch: Scratch, count: Int, dst: Any, dstOffset: Int) {
        if (dst is FloatArray) {
            scratch.floats.get(
                0,
                dst,
                dstOffset,
                count,
            )
        } else {
            (dst as FloatBuffer).put(dstOffset, scratch.floats, 0, count)
        }
    }

    /** Runs [work] with the numbers of each batch of rows in the scratch memory, where the core can read them. */
    private inline fun inBatches(rows: Any, start: Int, count: Int, work: (Scratch, first: Int, batch: Int) -> Unit) =
        Scratch.use { scratch ->
            var done = 0
            while (done < count) {
                val batch = minOf(Scratch.ROWS, count - done)
                for (position in 0 until batch) scratch.putRow(position, rowAt(rows, start + done + position))
                work(scratch, start + done, batch)
                done += batch
            }
        }

    private fun rowAt(rows: Any, position: Int): Long = if (rows is IntArray) rows[position].toLong() else (rows as LongArray)[position]

    private companion object {
        /** Handing work to other threads allocates a little, so only a very large gather does it. */
        const val PARALLEL_FLOATS = 16 shl 20
        const val TASK_FLOATS = 4 shl 20
    }
}
