package dev.tensormap.internal.read

import dev.tensormap.TooManyMappingsException
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.jni.NativeTensor
import dev.tensormap.internal.lifetime.Free
import dev.tensormap.internal.lifetime.NO_COLLECTION
import dev.tensormap.internal.lifetime.NativeHandle
import dev.tensormap.internal.lifetime.collectGarbage
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.util.Collections
import java.util.concurrent.locks.LockSupport

/** Makes the direct buffers of one tensor. */
internal class Mapper(private val handle: NativeHandle, private val description: Description, private val memory: Memory?) {
    fun checkMappable() = handle.use { tensor -> NativeMemory.free(retryingAfterCollection { NativeTensor.mapToUse(tensor, 0, 0) }) }

    /** Never the buffer that JNI made: a `put` on that one would be a segmentation fault. */
    fun readOnly(byteOffset: Long, length: Int): ByteBuffer = memory?.readOnly(byteOffset, length) ?: handle.use { tensor ->
        val mapping = retryingAfterCollection { NativeTensor.mapToUse(tensor, byteOffset, length) }
        wrap(mapping, byteOffset, length).asReadOnlyBuffer().order(ByteOrder.LITTLE_ENDIAN)
    }

    fun copyOnWrite(byteOffset: Long, length: Int): ByteBuffer = handle.use { tensor ->
        val mapping = retryingAfterCollection { NativeTensor.mapCopyOnWrite(tensor, byteOffset, length) }
        wrap(mapping, 0, length).order(ByteOrder.LITTLE_ENDIAN)
    }

    fun windows(maxBytes: Int): List<ByteBuffer> {
        val size = description.sizeInBytes
        if (size <= maxBytes) return Collections.singletonList(readOnly(0, size.toInt()))
        NativeLibrary.checkStack()
        val window = windowBytes(maxBytes)
        return (0 until size step window).map { readOnly(it, minOf(window, size - it).toInt()) }
    }

    /** The most whole rows that fit. Where not even one does, the rows of the next axis are tried. */
    private fun windowBytes(maxBytes: Int): Long {
        val blockElements = description.dtype.blockElements
        val blockBytes = description.dtype.blockBytes
        for (axis in 1..description.shape.size) {
            // Rows of a packed dtype can share a byte, and then only several together end on one.
            val row = description.elementsFrom(axis)
            val blocks = row / row.toBigInteger().gcd(blockElements.toBigInteger()).toLong()
            if (blocks <= maxBytes / blockBytes) return maxBytes / (blocks * blockBytes) * (blocks * blockBytes)
        }
        throw IllegalArgumentException("a window of $maxBytes bytes cannot hold one ${description.dtype} block")
    }

    /** Slices and views keep the buffer that JNI made reachable, so the mapping is released with that one. */
    private fun wrap(mapping: Long, byteOffset: Long, length: Int): ByteBuffer = try {
        NativeMemory.wrapMapping(mapping, byteOffset, length).also { Free(mapping).whenCollected(it) }
    } catch (failure: Throwable) {
        NativeMemory.free(mapping)
        throw failure
    }
}

/** Buffers are tiny on the heap, so unreachable ones can pile up to the limit on mappings before any collection. */
internal inline fun <T> retryingAfterCollection(map: () -> T): T {
    var attempt = 0
    while (true) {
        try {
            return map()
        } catch (refusal: TooManyMappingsException) {
            awaitUnmapping(attempt++, refusal)
        }
    }
}

/** Gives the cleaner's thread twice as long at each attempt, and about a second in all. Then it throws [refusal]. */
internal fun awaitUnmapping(attempt: Int, refusal: TooManyMappingsException) {
    if (attempt == 10) throw if (collectGarbage()) refusal else TooManyMappingsException("${refusal.message}; $NO_COLLECTION")
    if (attempt % 5 == 0) collectGarbage()
    LockSupport.parkNanos(1_000_000L shl attempt)
}
