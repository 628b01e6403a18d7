package dev.tensormap.internal.read

import dev.tensormap.DType
import dev.tensormap.LimitExceededException
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativeTensor
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.lifetime.NO_COLLECTION
import dev.tensormap.internal.lifetime.NativeHandle
import dev.tensormap.internal.lifetime.collectGarbage
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.ReadOnlyBufferException
import java.util.Objects

/** The bytes of a tensor that lie in [buffer] from [start], and the reads that are plain copies and need no native code. */
internal class Memory(
    private val description: Description,
    buffer: ByteBuffer,
    start: Int,
    private val lifetime: Lifetime? = null,
    private val isCodes: Boolean = false,
    /** The native tensor, for as long as it has a digest that is left to check. */
    @Volatile private var unchecked: NativeHandle? = null,
    /** The Tenso packet around the bytes, if it has a checksum that the native tensor will not know of. */
    val checksummedPacket: ByteBuffer? = null,
) {
    /** Shared by threads, so its position never moves. */
    val bytes: ByteBuffer = buffer.slice(start, description.sizeInBytes.toInt()).order(ByteOrder.LITTLE_ENDIAN)

    val isChecked: Boolean get() = unchecked == null

    fun readOnly(byteOffset: Long, length: Int): ByteBuffer {
        prepare(byteOffset, length, isMapping = true)
        return bytes.slice(byteOffset.toInt(), length).asReadOnlyBuffer().order(ByteOrder.LITTLE_ENDIAN)
    }

    fun readBytes(byteOffset: Long, dst: ByteArray, dstOffset: Int, length: Int) {
        prepare(byteOffset, length)
        bytes.get(byteOffset.toInt(), dst, dstOffset, length)
    }

    fun readBytes(byteOffset: Long, dst: ByteBuffer) {
        if (dst.isReadOnly) throw ReadOnlyBufferException()
        prepare(byteOffset, dst.remaining())
        dst.put(dst.position(), bytes, byteOffset.toInt(), dst.remaining()).position(dst.limit())
    }

    /** Returns false, having done nothing, if the elements would have to be decoded, or are codes, which the core refuses. */
    fun copyFloats(elementOffset: Long, dst: FloatArray, dstOffset: Int, count: Int): Boolean {
        if (description.dtype !== DType.F32 || isCodes) return false
        lifetime?.checkOpen()
        Objects.checkFromIndexSize(elementOffset, count.toLong(), description.elementCount)
        checkDigests(elementOffset * Float.SIZE_BYTES, count * Float.SIZE_BYTES, isMapping = false)
        bytes.asFloatBuffer().get(elementOffset.toInt(), dst, dstOffset, count)
        return true
    }

    private fun prepare(byteOffset: Long, length: Int, isMapping: Boolean = false) {
        lifetime?.checkOpen()
        Objects.checkFromIndexSize(byteOffset, length.toLong(), description.sizeInBytes)
        checkDigests(byteOffset, length, isMapping)
    }

    private fun checkDigests(byteOffset: Long, length: Int, isMapping: Boolean) {
        val handle = unchecked ?: return
        if (handle.useOnThisThread { NativeTensor.prepareDirectUse(it, byteOffset, length, isMapping) }) unchecked = null
    }
}

/**
 * Refuses a buffer of [dtype] elements whose bytes could be in either order. The JDK makes every buffer big-endian, whether
 * its bytes then come from `putFloat` or from a file. A read-only one has lost the order of the buffer that it was made from.
 */
internal fun requireLittleEndian(bytes: ByteBuffer, dtype: DType) {
    if (bytes.order() == ByteOrder.LITTLE_ENDIAN || bytes.isReadOnly || !bytes.hasRemaining()) return
    require(dtype.blockElements > 1 || dtype.blockBytes == 1) {
        "the buffer is big-endian, and $dtype elements are stored little-endian. If its bytes are little-endian already, call " +
            "order(ByteOrder.LITTLE_ENDIAN) on it. If you fill it with putFloat or the like, call that before you fill it"
    }
}

internal fun littleEndianBuffer(count: Int, itemBytes: Int): ByteBuffer {
    NativeLibrary.checkStack()
    require(count <= MAX_ALIGNED_BYTES / itemBytes) { "$count values take more bytes than a buffer holds" }
    return ByteBuffer.allocate(count * itemBytes).order(ByteOrder.LITTLE_ENDIAN)
}

/** [sizeInBytes] of direct memory at a multiple of 64. */
internal fun allocateAligned(sizeInBytes: Int): ByteBuffer {
    val room = ByteBuffer.allocateDirect(sizeInBytes + ALIGNMENT - 1)
    return room.slice(-room.alignmentOffset(0, ALIGNMENT) and ALIGNMENT - 1, sizeInBytes).order(ByteOrder.LITTLE_ENDIAN)
}

/** Aligned direct memory for a packet. @throws LimitExceededException if the JVM has no room for it. */
internal fun allocatePacket(sizeInBytes: Int): ByteBuffer {
    try {
        return allocateAligned(sizeInBytes)
    } catch (_: OutOfMemoryError) {
        // The JDK has asked for a collection, but in a way that a flag can turn off.
    }
    val hasCollected = collectGarbage()
    try {
        return allocateAligned(sizeInBytes)
    } catch (failure: OutOfMemoryError) {
        val advice = if (hasCollected) "keep fewer packets, or raise -XX:MaxDirectMemorySize" else NO_COLLECTION
        throw LimitExceededException("no room for $sizeInBytes bytes of a Tenso packet (${failure.message}); $advice").initCause(failure)
    }
}

private const val ALIGNMENT = 64

/** The most that [allocateAligned] is asked for. */
internal const val MAX_ALIGNED_BYTES = Int.MAX_VALUE - 4096
