package dev.tensormap.internal.read

import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.lifetime.POOL_SLOTS
import dev.tensormap.internal.lifetime.offer
import dev.tensormap.internal.lifetime.takeAny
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
 * Going through it, no JNI critical section is held while a read waits for storage, so no collector stalls.
 */
internal class Scratch private constructor(memory: ByteBuffer, private val pages: Long) {
    val bytes: ByteBuffer = memory.order(ByteOrder.nativeOrder())
    val floats: FloatBuffer = bytes.asFloatBuffer()
    val longs: LongBuffer = bytes.asLongBuffer()
    val address: Long = NativeMemory.addressOf(bytes)

    /** Copies its first [count] items to an array or a buffer, from [dstOffset]. For an IntArray they are Longs. */
    fun copyTo(dst: Any, dstOffset: Int, count: Int, tensorName: String) {
        when (dst) {
            is FloatArray -> floats.get(0, dst, dstOffset, count)
            is ByteArray -> bytes.get(0, dst, dstOffset, count)
            is LongArray -> longs.get(0, dst, dstOffset, count)
            is IntArray -> for (item in 0 until count) dst[dstOffset + item] = exactInt(longs.get(item), tensorName)
            is FloatBuffer -> dst.put(dstOffset, floats, 0, count)
            else -> (dst as ByteBuffer).put(dstOffset, bytes, 0, count)
        }
    }

    private fun exactInt(value: Long, tensorName: String): Int {
        if (value.toInt().toLong() == value) return value.toInt()
        throw UnsupportedOperationException("tensor '$tensorName' holds $value, which is not an Int; use readLongs")
    }

    companion object {
        /** `Plan::SCRATCH_BYTES` in the core. */
        const val BYTES = 136 shl 10
        private const val PAGE_BYTES = 4096

        /**
         * Where the memory starts in its page. A large array starts just after the edge of one, and a copy is slower if each
         * store falls on the place in a page that the next load does.
         */
        private const val PAGE_OFFSET = PAGE_BYTES / 2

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
                    val memory = ByteBuffer.allocateDirect(BYTES + 2 * PAGE_BYTES).alignedSlice(PAGE_BYTES)
                    return Scratch(memory.slice(PAGE_OFFSET, BYTES), pages = 0)
                } catch (_: OutOfMemoryError) {
                    pooled.set(POOL_SLOTS)
                }
            }
            val pages = NativeMemory.allocate(BYTES)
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
