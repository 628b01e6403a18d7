package dev.tensormap.internal

import java.lang.ref.Reference
import java.nio.FloatBuffer
import java.util.concurrent.atomic.AtomicBoolean
import java.util.concurrent.atomic.AtomicReferenceArray

/**
 * Gathers rows of one tensor as floats, without allocating. `rows` is an IntArray or a LongArray, and `dst` a
 * FloatArray or a FloatBuffer: a wrapper for either would be garbage on the hottest path.
 */
internal class RowGatherer(private val handle: NativeHandle, private val description: Description, private val threads: Int) {
    private val rowCount = if (description.shape.isEmpty()) 0 else description.shape[0]
    private val rowLength = description.elementsFrom(1)

    fun gather(rows: Any, count: Int, dst: FloatArray, dstOffset: Int) = handle.use { tensor ->
        check(rows, count, dstOffset, dst.size)
        Gather.run(tensor, rowLength.toInt(), rows, count, dst, dstOffset, 0, threads)
    }

    fun gather(rows: Any, count: Int, dst: FloatBuffer) = handle.use { tensor ->
        val start = dst.position()
        val floats = check(rows, count, start, dst.limit())
        val address = addressIn(dst, start, floats)
        // A buffer that is copied to may be confined to this thread by its Arena.
        Gather.run(tensor, rowLength.toInt(), rows, count, dst, start, address, if (address == 0L) 1 else threads)
        Reference.reachabilityFence(dst)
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
}

private fun rowAt(rows: Any?, position: Int): Long = if (rows is IntArray) rows[position].toLong() else (rows as LongArray)[position]

/** One checked gather, cut into pieces that fit the scratch memory. Instances are reused. */
private class Gather : RangeTask {
    private var tensor = 0L
    private var rowLength = 0
    private var rows: Any? = null
    private var rowsInAll = 0
    private var dst: Any? = null
    private var dstOffset = 0

    /** Where the core can write the first float itself, or 0. */
    private var address = 0L
    private val announced = AtomicBoolean()

    override val isOrdered: Boolean get() = false

    /** Takes what is cached; at the first row that is not, announces the whole batch before waiting for any. */
    override fun run(start: Int, count: Int) = Scratch.use { scratch ->
        val fits = address != 0L || rowLength <= Scratch.FLOATS
        val to = if (address != 0L) address + start.toLong() * rowLength * Float.SIZE_BYTES else scratch.address
        val floats = count * rowLength
        if (!fits || announced.get() || !NativeTensor.gatherCachedRows(tensor, load(scratch, start, count), count, to, floats)) {
            if (announced.compareAndSet(false, true)) announce(scratch)
            if (!fits) return copyLongRow(scratch, start)
            NativeTensor.gatherRows(tensor, load(scratch, start, count), count, to, floats)
        }
        if (address == 0L) deliver(scratch, floats, start * rowLength)
    }

    private fun announce(scratch: Scratch) {
        var first = 0
        while (first < rowsInAll) {
            val count = minOf(Scratch.ROWS, rowsInAll - first)
            NativeTensor.prefetchRows(tensor, load(scratch, first, count), count)
            first += count
        }
    }

    /** Puts row numbers where the core can read them, and returns that address. */
    private fun load(scratch: Scratch, start: Int, count: Int): Long {
        for (position in 0 until count) scratch.putRow(position, rowAt(rows, start + position))
        return scratch.addressOfRows
    }

    private fun copyLongRow(scratch: Scratch, position: Int) {
        var done = 0
        while (done < rowLength) {
            val piece = minOf(Scratch.FLOATS, rowLength - done)
            NativeTensor.readFloats(tensor, rowAt(rows, position) * rowLength + done, scratch.address, piece)
            deliver(scratch, piece, position * rowLength + done)
            done += piece
        }
    }

    private fun deliver(scratch: Scratch, count: Int, at: Int) {
        when (val dst = dst) {
            is FloatArray -> scratch.floats.get(0, dst, dstOffset + at, count)
            is FloatBuffer -> dst.put(dstOffset + at, scratch.floats, 0, count)
        }
    }

    companion object {
        /** A smaller gather is over before another thread is awake. */
        private const val PARALLEL_FLOATS = 1 shl 18

        private val idle = AtomicReferenceArray<Gather?>(POOL_SLOTS)

        fun run(tensor: Long, rowLength: Int, rows: Any, count: Int, dst: Any, dstOffset: Int, address: Long, threads: Int) {
            if (count == 0 || rowLength == 0) return
            val step = maxOf(1, minOf(Scratch.ROWS, Scratch.FLOATS / rowLength))
            val gather = idle.takeAny() ?: Gather()
            gather.tensor = tensor
            gather.rowLength = rowLength
            gather.rows = rows
            gather.rowsInAll = count
            gather.dst = dst
            gather.dstOffset = dstOffset
            gather.address = address
            // The core announces the rows of one piece by itself.
            gather.announced.set(count <= step)
            try {
                Workers.forEachRange(count, step, if (count * rowLength < PARALLEL_FLOATS) 1 else threads, gather)
            } finally {
                gather.rows = null
                gather.dst = null
                idle.offer(gather)
            }
        }
    }
}
