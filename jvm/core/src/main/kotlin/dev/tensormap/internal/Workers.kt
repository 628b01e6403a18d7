package dev.tensormap.internal

import java.util.concurrent.atomic.AtomicInteger
import java.util.concurrent.atomic.AtomicLong
import java.util.concurrent.atomic.AtomicReference
import java.util.concurrent.atomic.AtomicReferenceArray
import java.util.concurrent.locks.LockSupport

/** Work that any thread can do a range of. */
internal fun interface RangeTask {
    fun run(start: Int, count: Int)

    /**
     * Whether the ranges should start in order, as read-ahead wants. Otherwise the workers start from the far end, so
     * that each core writes the same part of a reused destination every time and need not fetch it from another's cache.
     */
    val isOrdered: Boolean get() = true
}

/**
 * Threads that help with large reads into arrays, which native threads cannot fill. They start when first needed and
 * end after a second of rest.
 *
 * They serve one caller at a time, through the fields below, so that handing work over allocates nothing. A second
 * caller works alone: the cores are busy anyway.
 */
internal object Workers {
    /** Waking a parked thread takes about this long, so spinning for longer cannot pay. */
    private const val SPIN_NANOS = 50_000L
    private const val REST_NANOS = 1_000_000_000L

    private val workers = AtomicReferenceArray<Worker?>(Runtime.getRuntime().availableProcessors() - 1)
    private val owner = AtomicReference<Thread?>()

    /** The first range that nobody has claimed, in the high half, and how many there are, in the low one. */
    private val unclaimed = AtomicLong()
    private val unfinished = AtomicInteger()
    private val failure = AtomicReference<Throwable?>()

    @Volatile private var helpers = 0

    @Volatile private var isOrdered = true

    // Written before `unclaimed` is set, and read only by a thread that has claimed a range.
    private var task: RangeTask? = null
    private var count = 0
    private var step = 0

    /**
     * Covers `0 until count` with calls of [task], [step] at a time, on up to [threads] threads, the caller's among
     * them. When this returns or throws, no call is running.
     */
    fun forEachRange(count: Int, step: Int, threads: Int, task: RangeTask) {
        val ranges = ((count.toLong() + step - 1) / step).toInt()
        val helpers = minOf(threads - 1, ranges / 2, workers.length())
        if (helpers == 0 || !owner.compareAndSet(null, Thread.currentThread())) {
            for (number in 0 until ranges) task.run(number * step, minOf(step, count - number * step))
            return
        }
        this.task = task
        this.count = count
        this.step = step
        isOrdered = task.isOrdered
        this.helpers = helpers
        unfinished.set(ranges)
        unclaimed.set(ranges.toLong())
        try {
            for (slot in 0 until helpers) wake(slot)
        } catch (_: Throwable) {
            // No thread could be started, so the others do its share. Leaving now would free what they are reading.
        }
        runRanges(fromFront = true)
        awaitRanges()
        this.task = null
        val thrown = failure.getAndSet(null)
        owner.set(null)
        if (thrown != null) throw thrown
    }

    private fun wake(slot: Int) {
        val worker = workers.get(slot)
        if (worker != null && worker.isAlive) LockSupport.unpark(worker) else workers.set(slot, Worker(slot).apply { start() })
    }

    private fun runRanges(fromFront: Boolean) {
        while (true) {
            val state = unclaimed.get()
            val left = state.toInt()
            if (left == 0) return
            if (!unclaimed.compareAndSet(state, state - 1 + if (fromFront) 1L shl 32 else 0)) continue
            val start = ((state shr 32).toInt() + if (fromFront) 0 else left - 1) * step
            val waiter = owner.get()
            try {
                if (failure.get() == null) task?.run(start, minOf(step, count - start))
            } catch (thrown: Throwable) {
                failure.compareAndSet(null, thrown)
            }
            if (unfinished.decrementAndGet() == 0 && waiter !== Thread.currentThread()) LockSupport.unpark(waiter)
        }
    }

    /** An interrupt cannot end the wait, since the workers are writing to the caller's array. It is kept for later. */
    private fun awaitRanges() {
        if (spinUntil { unfinished.get() == 0 }) return
        var interrupted = false
        while (unfinished.get() != 0) {
            interrupted = Thread.interrupted() || interrupted
            LockSupport.park(this)
        }
        if (interrupted) Thread.currentThread().interrupt()
    }

    private inline fun spinUntil(condition: () -> Boolean): Boolean {
        val start = System.nanoTime()
        while (!condition()) {
            if (System.nanoTime() - start > SPIN_NANOS) return false
            Thread.onSpinWait()
        }
        return true
    }

    private class Worker(private val slot: Int) : Thread(null, null, "tensormap-reader", 0, false) {
        init {
            isDaemon = true
            contextClassLoader = null
        }

        override fun run() {
            var lastNeeded = System.nanoTime()
            while (System.nanoTime() - lastNeeded < REST_NANOS && !interrupted()) {
                if (spinUntil { unclaimed.get().toInt() > 0 && slot < helpers }) {
                    runRanges(fromFront = isOrdered)
                    lastNeeded = System.nanoTime()
                } else {
                    LockSupport.parkNanos(this, REST_NANOS)
                }
            }
            workers.compareAndSet(slot, this, null)
        }
    }
}
