package dev.tensormap.internal

import java.lang.ref.Reference
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.LongBuffer
import java.util.concurrent.atomic.AtomicInteger
import java.util.concurrent.atomic.AtomicReferenceArray

/**
 * Native memory that stays in the CPU's cache between being filled by the core and being copied to an array.
 *
 * Going through it, no JNI critical section is held while a read waits for storage, so the collector never stalls.
 */
internal class Scratch private constructor(memory: ByteBuffer, private val pages: Long) {
    /** [BYTES] of data, followed by room for [ROWS] row numbers. */
    val bytes: ByteBuffer = memory.order(ByteOrder.nativeOrder())
    val floats: FloatBuffer = bytes.asFloatBuffer()
    val longs: LongBuffer = bytes.asLongBuffer()
    val address: Long = NativeMemory.addressOf(bytes)

    fun putRow(position: Int, row: Long) {
        longs.put(LONGS + position, row)
    }

    val addressOfRows: Long get() = address + BYTES

    companion object {
        const val BYTES = 160 shl 10
        const val FLOATS = BYTES / Float.SIZE_BYTES
        const val LONGS = BYTES / Long.SIZE_BYTES
        const val ROWS = 4096
        private const val SIZE = BYTES + ROWS * Long.SIZE_BYTES
        private const val ALIGNMENT = 4096

        private val idle = AtomicReferenceArray<Scratch?>(POOL_SLOTS)
        private val pooled = AtomicInteger()

        inline fun <T> use(work: (Scratch) -> T): T {
            val scratch = take()
            try {
                return work(scratch)
            } finally {
                giveBack(scratch)
                Reference.reachabilityFence(scratch)
            }
        }

        fun take(): Scratch = idle.takeAny() ?: make()

        /**
         * What stays in the pool belongs to the JVM, since a cleaner of ours would keep this class loader alive. More
         * threads than that get native memory for one call, so that they cannot exhaust the JVM's direct memory.
         */
        private fun make(): Scratch {
            if (pooled.get() < POOL_SLOTS && pooled.getAndIncrement() < POOL_SLOTS) {
                try {
                    return Scratch(ByteBuffer.allocateDirect(SIZE + ALIGNMENT).alignedSlice(ALIGNMENT), pages = 0)
                } catch (_: OutOfMemoryError) {
                    pooled.set(POOL_SLOTS)
                }
            }
            val pages = NativeMemory.allocate(SIZE)
            return Scratch(NativeMemory.wrapAllocation(pages), pages)
        }

        fun giveBack(scratch: Scratch) {
            if (scratch.pages != 0L) {
                NativeMemory.free(scratch.pages)
            } else if (!idle.offer(scratch)) {
                pooled.decrementAndGet()
            }
        }
    }
}
