package dev.tensormap.internal

import java.lang.ref.Reference
import java.nio.Buffer
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.ReadOnlyBufferException
import java.util.Objects

/** Copies ranges of one tensor into arrays and buffers. Bounds are checked before anything is written. */
internal class RangeReader(private val handle: NativeHandle, private val description: Description, private val threads: Int) {
    private val blockElements = description.dtype.blockElements
    private val blockBytes = description.dtype.blockBytes

    fun readBytes(byteOffset: Long, dst: ByteArray, dstOffset: Int, length: Int) = handle.use { tensor ->
        description.checkBytes(byteOffset, length)
        Objects.checkFromIndexSize(dstOffset, length, dst.size)
        inPieces(length, Byte.SIZE_BYTES) { scratch, done, piece ->
            NativeTensor.readBytes(tensor, byteOffset + done, scratch.address, piece)
            scratch.bytes.get(0, dst, dstOffset + done, piece)
        }
    }

    fun readBytes(byteOffset: Long, dst: ByteBuffer) = handle.use { tensor ->
        val start = dst.position()
        val length = dst.limit() - start
        description.checkBytes(byteOffset, length)
        val address = addressIn(dst, start, length)
        if (address != 0L) {
            NativeTensor.readBytes(tensor, byteOffset, address, length)
            Reference.reachabilityFence(dst)
        } else {
            inPieces(length, Byte.SIZE_BYTES) { scratch, done, piece ->
                NativeTensor.readBytes(tensor, byteOffset + done, scratch.address, piece)
                dst.put(start + done, scratch.bytes, 0, piece)
            }
        }
        dst.position(start + length)
    }

    fun readFloats(elementOffset: Long, dst: FloatArray, dstOffset: Int, count: Int) = handle.use { tensor ->
        checkElements(elementOffset, count)
        Objects.checkFromIndexSize(dstOffset, count, dst.size)
        floatsInPieces(tensor, elementOffset, count, threads) { floats, from, done, piece ->
            floats.get(from, dst, dstOffset + done, piece)
        }
    }

    fun readFloats(elementOffset: Long, dst: FloatBuffer) = handle.use { tensor ->
        val start = dst.position()
        val count = dst.limit() - start
        checkElements(elementOffset, count)
        val address = addressIn(dst, start, count)
        if (address != 0L) {
            NativeTensor.readFloats(tensor, elementOffset, address, count)
            Reference.reachabilityFence(dst)
        } else {
            // A direct buffer may be confined to this thread by its Arena.
            floatsInPieces(tensor, elementOffset, count, if (dst.isDirect) 1 else threads) { floats, from, done, piece ->
                dst.put(start + done, floats, from, piece)
            }
        }
        dst.position(start + count)
    }

    fun readLongs(elementOffset: Long, dst: LongArray, dstOffset: Int, count: Int) = handle.use { tensor ->
        checkElements(elementOffset, count)
        Objects.checkFromIndexSize(dstOffset, count, dst.size)
        inPieces(count, Long.SIZE_BYTES) { scratch, done, piece ->
            NativeTensor.readLongs(tensor, elementOffset + done, scratch.address, piece)
            scratch.longs.get(0, dst, dstOffset + done, piece)
        }
    }

    fun readInts(elementOffset: Long, dst: IntArray, dstOffset: Int, count: Int) = handle.use { tensor ->
        checkElements(elementOffset, count)
        Objects.checkFromIndexSize(dstOffset, count, dst.size)
        inPieces(count, Long.SIZE_BYTES) { scratch, done, piece ->
            NativeTensor.readLongs(tensor, elementOffset + done, scratch.address, piece)
            for (position in 0 until piece) dst[dstOffset + done + position] = exactInt(scratch.longs.get(position))
        }
    }

    private fun exactInt(value: Long): Int {
        if (value.toInt().toLong() == value) return value.toInt()
        throw UnsupportedOperationException("tensor '${description.name}' holds $value, which is not an Int; use readLongs")
    }

    private fun checkElements(offset: Long, count: Int) = description.checkRange("elements", offset, count, description.elementCount)

    /**
     * Lends [copy] the floats, a few at a time. Those of a narrow dtype are read as stored in large pieces, which saves
     * system calls, and decoded in small ones, which are still in the first-level cache when they are copied.
     */
    private inline fun floatsInPieces(
        tensor: Long,
        elementOffset: Long,
        count: Int,
        threads: Int,
        crossinline copy: (FloatBuffer, from: Int, done: Int, piece: Int) -> Unit,
    ) {
        if (count <= 2 * DECODED_FLOATS || blockBytes >= blockElements * Float.SIZE_BYTES) {
            return inPieces(count, Float.SIZE_BYTES, threads = threads) { scratch, done, piece ->
                NativeTensor.readFloats(tensor, elementOffset + done, scratch.address, piece)
                copy(scratch.floats, 0, done, piece)
            }
        }
        // One block is kept spare for a piece that starts inside a block.
        val step = ((Scratch.BYTES - STORED_START) / blockBytes - 1) * blockElements
        inPieces(count, Float.SIZE_BYTES, step, threads) { scratch, done, piece ->
            val skip = ((elementOffset + done) % blockElements).toInt()
            val stored = scratch.address + STORED_START
            NativeTensor.readBytes(tensor, (elementOffset + done) / blockElements * blockBytes, stored, storedBytes(skip + piece))
            for (first in 0 until skip + piece step DECODED_FLOATS) {
                val end = minOf(skip + piece, first + DECODED_FLOATS)
                val length = storedBytes(end - first)
                NativeTensor.decodeFloats(tensor, stored + storedBytes(first), length, scratch.address, length / blockBytes * blockElements)
                val from = maxOf(first, skip)
                copy(scratch.floats, from - first, done + from - skip, end - from)
            }
        }
    }

    private fun storedBytes(elements: Int) = (elements + blockElements - 1) / blockElements * blockBytes

    /**
     * Runs [copy] at least once, so that the core can refuse an empty read as it would any other. The usual [step] is
     * whole blocks of every dtype, so that a read that starts on one decodes each only once.
     */
    private inline fun inPieces(
        count: Int,
        itemBytes: Int,
        step: Int = PIECE_BYTES / itemBytes,
        threads: Int = this.threads,
        crossinline copy: (Scratch, done: Int, piece: Int) -> Unit,
    ) {
        if (threads > 1 && count >= PARALLEL_BYTES / itemBytes) {
            Workers.forEachRange(count, TASK_BYTES / itemBytes, threads) { start, length -> copyRange(start, length, step, copy) }
        } else {
            copyRange(0, count, step, copy)
        }
    }

    private inline fun copyRange(start: Int, count: Int, step: Int, copy: (Scratch, Int, Int) -> Unit) = Scratch.use { scratch ->
        var done = 0
        do {
            val piece = minOf(step, count - done)
            copy(scratch, start + done, piece)
            done += piece
        } while (done < count)
    }

    private companion object {
        const val PIECE_BYTES = 128 shl 10

        /** Whole blocks of every dtype. They lie at the start of the scratch, and the stored bytes after them. */
        const val DECODED_FLOATS = 4096
        const val STORED_START = DECODED_FLOATS * Float.SIZE_BYTES

        /** A smaller read is over before another thread has started. */
        const val PARALLEL_BYTES = 4 shl 20
        const val TASK_BYTES = 1 shl 20
    }
}

internal fun Description.checkBytes(offset: Long, length: Int) = checkRange("bytes", offset, length, sizeInBytes)

private fun Description.checkRange(unit: String, offset: Long, count: Int, size: Long) {
    if (offset < 0 || count < 0 || offset > size - count) {
        throw IndexOutOfBoundsException("tensor '$name': $count $unit from $offset do not lie within its $size")
    }
}

/** Where the core can write [count] items of [dst] from [start], or 0 if they must be copied there. */
internal fun addressIn(dst: Buffer, start: Int, count: Int): Long {
    if (dst.isReadOnly) throw ReadOnlyBufferException()
    if (!dst.isDirect || count <= 0 || (dst is FloatBuffer && dst.order() != ByteOrder.nativeOrder())) return 0
    // This throws for a buffer whose Arena is closed or confined to another thread, which JNI would not notice.
    if (dst is FloatBuffer) dst.get(start) else (dst as ByteBuffer).get(start)
    val itemBytes = if (dst is FloatBuffer) Float.SIZE_BYTES else Byte.SIZE_BYTES
    val base = NativeMemory.addressOf(dst)
    return if (base == 0L || base % itemBytes != 0L) 0 else base + start.toLong() * itemBytes
}
