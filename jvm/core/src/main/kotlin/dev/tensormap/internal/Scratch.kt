package dev.tensormap.internal

import java.lang.ref.Reference
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.LongBuffer
import java.util.concurrent.atomic.AtomicReferenceArray

/**
 * Native memory that stays in the CPU's cache between being filled by the core and being copied to an array.
 *
 * Going through it, no JNI critical section is held while a read waits for storage, so the collector never stalls.
 */
internal class Scratch private constructor(pages: Long) {
    private val cleanable = CLEANER.register(this, Free(pages))

    /** [BYTES] of data, followed by room for [ROWS] row numbers. */
    val bytes: ByteBuffer = NativeMemory.wrapAllocation(pages).order(ByteOrder.nativeOrder())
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

        // Pooled and not thread-local, since there may be a million virtual threads.
        private val idle = AtomicReferenceArray<Scratch?>(maxOf(64, 2 * Runtime.getRuntime().availableProcessors()))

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
            return Scratch(NativeMemory.allocate(BYTES + ROWS * Long.SIZE_BYTES))
        }

        fun giveBack(scratch: Scratch) {
            probe { slot -> if (idle.get(slot) == null && idle.compareAndSet(slot, null, scratch)) return }
            scratch.cleanable.clean()
        }

        /** Each thread starts at a slot of its own, and so tends to get back the memory that its core has cached. */
        private inline fun probe(visit: (slot: Int) -> Unit) {
            val first = System.identityHashCode(Thread.currentThread()) % idle.length()
            for (step in 0 until idle.length()) visit((first + step) % idle.length())
        }
    }
}

/** Frees a native object that no [Scope] owns. */
internal class Free(private val handle: Long) : Runnable {
    override fun run() = NativeMemory.free(handle)
}
