package dev.tensormap.internal.read

import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.jni.NativeRead
import dev.tensormap.internal.jni.freedAfter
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
 * The copying reads of one tensor. It checks the destination, has the core check and plan the read, and chooses
 * how the items get to the destination. None of that allocates.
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
        Objects.checkFromIndexSize(dstOffset, count, dstSize)
        copyRange(tensor, output, first, count, dst, dstOffset)
    }

    /** Fills the rest of [dst], a ByteBuffer or a FloatBuffer to suit [output]. */
    fun read(output: Int, first: Long, dst: Buffer) {
        handle.lifetime.checkOpen()
        val start = dst.position()
        val count = dst.limit() - start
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
        val floats = checkRoom(count, dstOffset, dst.size)
        if (isOneRow(rows, count) && isWorthOneCall(floats)) {
            copyRange(tensor, NativeRead.FLOATS, firstOf(rows) * rowLength, floats, dst, dstOffset)
        } else {
            planRows(tensor, rows, count).freedAfter { plan -> copy(plan, floats, dst, dstOffset) }
        }
    }

    fun gather(rows: Any, count: Int, dst: FloatBuffer) {
        handle.lifetime.checkOpen()
        val start = dst.position()
        val floats = checkRoom(count, start, dst.limit())
        val address = writableAddress(dst)
        if (address == 0L && needsThisThread(dst)) {
            throughArray(dst, floats) { gather(rows, count, it, 0) }
        } else {
            handle.use { tensor ->
                planRows(tensor, rows, count).freedAfter { plan ->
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
        isOneRow(rows, count) -> NativeRead.planRange(tensor, NativeRead.FLOATS, firstOf(rows) * rowLength, rowLength.toInt())
        rows is IntArray -> NativeRead.planIntRows(tensor, rows)
        else -> NativeRead.planLongRows(tensor, rows as LongArray)
    }

    /** One row of the tensor is a range, which spares the core a copy of the array. */
    private fun isOneRow(rows: Any, count: Int) = count == 1 && firstOf(rows) in 0 until rowCount

    private fun firstOf(rows: Any): Long = if (rows is IntArray) rows[0].toLong() else (rows as LongArray)[0]

    private fun copyRange(tensor: Long, output: Int, first: Long, count: Int, dst: Any, dstOffset: Int) {
        if (count > ONE_PIECE_ITEMS) {
            return NativeRead.planRange(tensor, output, first, count).freedAfter { plan -> copy(plan, count, dst, dstOffset) }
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
        val slots = if (dst is Buffer && dst.isDirect) 1 else NativeRead.threads(plan)
        if (slots > 1) {
            Workers.copyInSlots(plan, slots, dst, dstOffset, description.name)
        } else {
            copyPieces(plan, slot = 0, dst, dstOffset, description.name)
        }
    }

    /** Returns how many floats [count] rows make. */
    private fun checkRoom(count: Int, dstOffset: Int, dstSize: Int): Int {
        if (dstOffset in 0..dstSize && fits(dstSize - dstOffset, count, rowLength)) return (count * rowLength).toInt()
        throw IndexOutOfBoundsException(
            "tensor '${description.name}': $count rows of $rowLength floats do not fit a destination of $dstSize from $dstOffset",
        )
    }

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

/** Copies the pieces of one slot of [plan] to their places in [dst], which count from [dstOffset]. [caller] made the read. */
internal fun copyPieces(plan: Long, slot: Int, dst: Any, dstOffset: Int, tensorName: String, caller: Thread = Thread.currentThread()) {
    Scratch.use { scratch ->
        var wasInterrupted = false
        var deadline = 0L
        while (true) {
            val piece = NativeRead.nextPiece(plan, slot, scratch.address, Scratch.BYTES)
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
