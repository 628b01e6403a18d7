package dev.tensormap.internal.read

import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.jni.NativeRead
import dev.tensormap.internal.lifetime.NativeHandle
import java.io.InterruptedIOException
import java.lang.ref.Reference
import java.nio.Buffer
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.ReadOnlyBufferException
import java.util.Objects

/**
 * The copying reads of one tensor. It checks the bounds before anything is written, has the core plan the read, and
 * chooses how the items get to the destination. None of that allocates.
 *
 * | Destination | Way |
 * | --- | --- |
 * | a direct buffer in native order | the core writes to its address |
 * | an array, where [Pinning] allows it | the core writes to the pinned array |
 * | any other | the core makes small pieces, and [copyPieces] copies them |
 */
internal class TensorReader(private val handle: NativeHandle, private val description: Description) {
    private val rowCount = if (description.shape.isEmpty()) 0 else description.shape[0]
    private val rowLength = description.elementsFrom(1)

    /** [dst] is an array of [dstSize] items, which suit [output]. */
    fun read(output: Int, first: Long, dst: Any, dstSize: Int, dstOffset: Int, count: Int) = handle.use { tensor ->
        checkRange(output, first, count)
        Objects.checkFromIndexSize(dstOffset, count, dstSize)
        copyRange(tensor, output, first, count, dst, dstOffset)
    }

    /** Fills the rest of [dst], a ByteBuffer or a FloatBuffer to suit [output]. */
    fun read(output: Int, first: Long, dst: Buffer) {
        handle.scope.checkOpen()
        val start = dst.position()
        val count = dst.limit() - start
        checkRange(output, first, count)
        val address = writableAddress(dst)
        when {
            address != 0L -> handle.use { tensor -> NativeRead.readRange(tensor, output, first, count, address) }
            needsThisThread(dst) -> throughArray(dst as FloatBuffer, count) { read(output, first, it, count, 0, count) }
            dst.hasArray() -> handle.use { tensor -> copyRange(tensor, output, first, count, dst.array(), dst.arrayOffset() + start) }
            else -> handle.use { tensor -> copyRange(tensor, output, first, count, dst, start) }
        }
        Reference.reachabilityFence(dst)
        dst.position(start + count)
    }

    /** [rows] is an IntArray or a LongArray of [count] rows. A wrapper for either would be garbage on the hottest path. */
    fun gather(rows: Any, count: Int, dst: FloatArray, dstOffset: Int) = handle.use { tensor ->
        val floats = checkRows(rows, count, dstOffset, dst.size)
        if (count == 1 && isWorthOneCall(floats)) {
            copyRange(tensor, NativeRead.FLOATS, rowAt(rows, 0) * rowLength, floats, dst, dstOffset)
        } else if (floats > 0) {
            planRows(tensor, rows, count).runAndFree { plan -> copy(plan, floats, dst, dstOffset) }
        }
    }

    fun gather(rows: Any, count: Int, dst: FloatBuffer) {
        handle.scope.checkOpen()
        val start = dst.position()
        val floats = checkRows(rows, count, start, dst.limit())
        val address = writableAddress(dst)
        if (address == 0L && needsThisThread(dst)) {
            throughArray(dst, floats) { gather(rows, count, it, 0) }
        } else if (floats > 0) {
            handle.use { tensor ->
                planRows(tensor, rows, count).runAndFree { plan ->
                    when {
                        address != 0L -> NativeRead.fill(plan, address)
                        dst.hasArray() -> copy(plan, floats, dst.array(), dst.arrayOffset() + start)
                        else -> copy(plan, floats, dst, start)
                    }
                }
            }
        }
        Reference.reachabilityFence(dst)
        dst.position(start + floats)
    }

    /** Whether another thread would make the call, while [dst] may be confined to this one by its Arena. */
    private fun needsThisThread(dst: Buffer) = dst is FloatBuffer && dst.isDirect && handle.storeThreads?.isNeeded == true

    private inline fun throughArray(dst: FloatBuffer, count: Int, fill: (FloatArray) -> Unit) {
        dst.put(dst.position(), FloatArray(count).also(fill))
    }

    /** Whether a row of [floats] is best read into the scratch whole. Pinning the array spares a longer one its copy. */
    private fun isWorthOneCall(floats: Int) = floats <= SHORT_ROW_FLOATS || (floats <= ONE_PIECE_ITEMS && !Pinning.isAllowed(floats))

    private fun planRows(tensor: Long, rows: Any, count: Int): Long = when {
        // One row is a range, which spares the core a copy of the array.
        count == 1 -> NativeRead.planRange(tensor, NativeRead.FLOATS, rowAt(rows, 0) * rowLength, rowLength.toInt())

        rows is IntArray -> NativeRead.planIntRows(tensor, rows)

        else -> NativeRead.planLongRows(tensor, rows as LongArray)
    }

    private fun rowAt(rows: Any, position: Int): Long = if (rows is IntArray) rows[position].toLong() else (rows as LongArray)[position]

    private fun copyRange(tensor: Long, output: Int, first: Long, count: Int, dst: Any, dstOffset: Int) {
        if (count > ONE_PIECE_ITEMS) {
            return NativeRead.planRange(tensor, output, first, count).runAndFree { plan -> copy(plan, count, dst, dstOffset) }
        }
        Scratch.use { scratch ->
            NativeRead.readRange(tensor, output, first, count, scratch.address)
            scratch.copyTo(dst, dstOffset, count, description.name)
        }
    }

    /** Runs a plan of [count] items into an array, or a buffer that has neither an array nor a usable address. */
    private fun copy(plan: Long, count: Int, dst: Any, dstOffset: Int) {
        // The core gives Longs for an IntArray.
        val holdsTheItems = dst !is Buffer && dst !is IntArray
        if (holdsTheItems && Pinning.isAllowed(count) && NativeRead.fillPinned(plan, dst, dstOffset)) return
        // A direct buffer may be confined to this thread by its Arena.
        val lanes = if (dst is Buffer && dst.isDirect) 1 else NativeRead.threads(plan)
        if (lanes > 1) {
            Workers.copyInLanes(plan, lanes, dst, dstOffset, description.name)
        } else {
            copyPieces(plan, lane = 0, dst, dstOffset, description.name)
        }
    }

    private inline fun Long.runAndFree(run: (plan: Long) -> Unit) {
        try {
            run(this)
        } finally {
            NativeMemory.free(this)
        }
    }

    private fun checkRange(output: Int, first: Long, count: Int) = when (output) {
        NativeRead.BYTES -> description.checkBytes(first, count)
        else -> description.checkRange("elements", first, count, description.elementCount)
    }

    /** Returns how many floats the rows make. */
    private fun checkRows(rows: Any, count: Int, dstOffset: Int, dstSize: Int): Int {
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

    private fun writableAddress(dst: Buffer): Long = if (dst.isReadOnly) throw ReadOnlyBufferException() else dst.addressOfRest()
}

/** Where the core can reach the remaining items of a ByteBuffer or a FloatBuffer, or 0 if they must be copied. */
internal fun Buffer.addressOfRest(): Long {
    if (!isDirect || !hasRemaining() || (this is FloatBuffer && order() != ByteOrder.nativeOrder())) return 0
    // This throws for a buffer whose Arena is closed or confined to another thread, which JNI would not notice.
    if (this is FloatBuffer) get(position()) else (this as ByteBuffer).get(position())
    val itemBytes = if (this is FloatBuffer) Float.SIZE_BYTES else Byte.SIZE_BYTES
    val base = NativeMemory.addressOf(this)
    return if (base == 0L || base % itemBytes != 0L) 0 else base + position().toLong() * itemBytes
}

/** A range this short is read into the scratch whole, which saves the calls that make and free a plan. */
private const val ONE_PIECE_ITEMS = 4096
private const val SHORT_ROW_FLOATS = 1024

/** How long a read goes on once its thread is seen to be interrupted. A short one therefore ends normally, as in the core. */
private const val GRACE_NANOS = 10_000_000L

/** Copies the pieces of one lane of [plan] to their places in [dst], which count from [dstOffset]. [caller] made the read. */
internal fun copyPieces(plan: Long, lane: Int, dst: Any, dstOffset: Int, tensorName: String, caller: Thread = Thread.currentThread()) {
    Scratch.use { scratch ->
        var wasInterrupted = false
        var deadline = 0L
        while (true) {
            val piece = NativeRead.nextPiece(plan, lane, scratch.address, Scratch.BYTES)
            if (piece == 0L) break
            val place = (piece ushr Int.SIZE_BITS).toInt()
            scratch.copyTo(dst, dstOffset + place, count = piece.toInt(), tensorName)
            if (wasInterrupted) {
                if (System.nanoTime() - deadline > 0) throw InterruptedIOException("tensor '$tensorName': the call was interrupted")
            } else if (caller.isInterrupted) {
                wasInterrupted = true
                deadline = System.nanoTime() + GRACE_NANOS
            }
        }
    }
}

internal fun Description.checkBytes(offset: Long, length: Int) = checkRange("bytes", offset, length, sizeInBytes)

internal fun Description.checkRange(unit: String, offset: Long, count: Int, size: Long) {
    if (offset < 0 || count < 0 || offset > size - count) {
        throw IndexOutOfBoundsException("tensor '$name': $count $unit from $offset do not lie within its $size")
    }
}
