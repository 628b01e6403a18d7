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

    fun addressOfRow(position: Int): Long = address + BYTES + position * Long.SIZE_BYTES

    companion object {
        const val BYTES = 160 shl 10
        const val FLOATS = BYTES / Float.SIZE_BYTES
        const val LONGS = BYTES / Long.SIZE_BYTES
        const val ROWS = 4096
        private const val SIZE = BYTES + ROWS * Long.SIZE_BYTES
        private const val ALIGNMENT = 4096

        // Pooled and not thread-local, since there may be a million virtual threads.
        private val idle = AtomicReferenceArray<Scratch?>(maxOf(16, 2 * Runtime.getRuntime().availableProcessors()))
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

        fun take(): Scratch {
            probe { slot -> if (idle.get(slot) != null) idle.getAndSet(slot, null)?.let { return it } }
            return make()
        }

        /**
         * What stays in the pool belongs to the JVM, since a cleaner of ours would keep this class loader alive. More
         * threads than that get native memory for one call, so that they cannot exhaust the JVM's direct memory.
         */
        private fun make(): Scratch {
            if (pooled.getAndUpdate { minOf(it + 1, idle.length()) } < idle.length()) {
                try {
                    return Scratch(ByteBuffer.allocateDirect(SIZE + ALIGNMENT).alignedSlice(ALIGNMENT), pages = 0)
                } catch (_: OutOfMemoryError) {
                    pooled.set(idle.length())
                }
            }
            val pages = NativeMemory.allocate(SIZE)
            return Scratch(NativeMemory.wrapAllocation(pages), pages)
        }

        fun giveBack(scratch: Scratch) {
            if (scratch.pages != 0L) return NativeMemory.free(scratch.pages)
            while (true) probe { slot -> if (idle.get(slot) == null && idle.compareAndSet(slot, null, scratch)) return }
        }

        /** Each thread starts at a slot of its own, and so tends to get back the memory that its core has cached. */
        private inline fun probe(visit: (slot: Int) -> Unit) {
            val first = System.identityHashCode(Thread.currentThread()) % idle.length()
            for (step in 0 until idle.length()) visit((first + step) % idle.length())
        }
    }
}
