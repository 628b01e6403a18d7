package dev.tensormap.internal

import dev.tensormap.TensorStorage
import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.jni.NativeTensor
import dev.tensormap.internal.lifetime.Free
import dev.tensormap.internal.read.retryingAfterCollection

/**
 * Keeps the bytes of a tensor mapped, read-only, until it is closed. No collection releases it.
 *
 * This is all that tensormap-ffm uses of the core's internals.
 */
internal class MappingLease(tensor: TensorStorage) : AutoCloseable {
    private val mapping: Long = tensor.handle.use { handle -> retryingAfterCollection { NativeTensor.map(handle) } }
    private val free = Free(mapping)

    /** Where the tensor's first byte lies. It must not be called once this may have been closed. */
    fun address(): Long = NativeMemory.addressOf(NativeMemory.wrapMapping(mapping, 0, 0))

    override fun close() = free.now()
}
