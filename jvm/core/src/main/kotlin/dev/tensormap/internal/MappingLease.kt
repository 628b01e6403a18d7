package dev.tensormap.internal

import dev.tensormap.TensorStorage
import java.util.concurrent.atomic.AtomicLong

/**
 * Keeps the bytes of a tensor mapped, read-only, until it is closed. No collection releases it.
 *
 * This is all that tensormap-ffm uses of the core's internals. Builds can mix versions of the two jars, so its
 * signatures must stay as they are.
 */
internal class MappingLease(tensor: TensorStorage) : AutoCloseable {
    private val mapping = AtomicLong(tensor.handle.use { handle -> mapPatiently { NativeTensor.map(handle) } })

    /** Where the tensor's first byte lies. It must not be called once this may have been closed. */
    fun address(): Long = NativeMemory.addressOf(NativeMemory.wrapMapping(mapping.get(), 0, 0))

    override fun close() {
        val held = mapping.getAndSet(0)
        if (held != 0L) NativeMemory.free(held)
    }
}
