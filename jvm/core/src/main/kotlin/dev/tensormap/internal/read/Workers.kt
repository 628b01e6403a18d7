package dev.tensormap.internal.read

import java.util.concurrent.atomic.AtomicInteger
import java.util.concurrent.atomic.AtomicReference
import java.util.concurrent.atomic.AtomicReferenceArray
import java.util.concurrent.locks.LockSupport

/**
 * Threads that help to copy a large read into an array, which native threads cannot fill unless it is pinned. They start
 * when first needed, and end after a second of rest.
 *
 * They serve one caller at a time, through the fields below, so that handing work over allocates nothing. A second
 * caller works alone: the cores are busy anyway.
 *
 * 1. The caller becomes the [owner], writes the read into the fields, and offers the lanes from 1 up in [lanes].
 * 2. A worker takes a lane by moving it from offered to running, in one atomic step. Only then does it read the fields.
 * 3. The caller copies lane 0. The plan gives each lane work for as long as there is any, so none is left afterwards.
 * 4. The caller withdraws the lanes that are still on offer, and waits until none is running.
 */
internal object Workers {
    /** Waking a parked thread takes about this long, so spinning for longer cannot pay. */
    private const val SPIN_NANOS = 50_000L
    private const val REST_NANOS = 1_000_000_000L

    private const val ONE_RUNNING = 1 shl 16
    private const val OFFERED = ONE_RUNNING - 1

    private val workers = AtomicReferenceArray<Worker?>(Runtime.getRuntime().availableProcessors() - 1)
    private val owner = AtomicReference<Thread?>()

    /** How many lanes are running, in the high half, and how many are on offer, in the low one. */
    private val lanes = AtomicInteger()
    private val failure = AtomicReference<Throwable?>()

    private var plan = 0L
    private var dst: Any? = null
    private var dstOffset = 0
    private var tensorName = ""

    /** Runs [copyPieces] in up to [laneCount] lanes, the first on this thread. When this returns or throws, none is running. */
    fun copyInLanes(plan: Long, laneCount: Int, dst: Any, dstOffset: Int, tensorName: String) {
        val helpers = minOf(laneCount - 1, workers.length())
        if (helpers == 0 || !owner.compareAndSet(null, Thread.currentThread())) {
            return copyPieces(plan, lane = 0, dst, dstOffset, tensorName)
        }
        this.plan = plan
        this.dst = dst
        this.dstOffset = dstOffset
        this.tensorName = tensorName
        lanes.set(helpers)
        try {
            for (slot in 0 until helpers) wake(slot)
        } catch (_: Throwable) {
            // No thread could be started, so the others do its share. Leaving now would free what they are reading.
        }
        copyLane(0)
        withdrawOffer()
        awaitWorkers()
        this.dst = null
        val thrown = failure.getAndSet(null)
        owner.set(null)
        if (thrown != null) throw thrown
    }

    private fun wake(slot: Int) {
        val worker = workers.get(slot)
        if (worker != null && worker.isAlive) LockSupport.unpark(worker) else workers.set(slot, Worker(slot).apply { start() })
    }

    private fun copyLane(lane: Int) {
        try {
            copyPieces(plan, lane, checkNotNull(dst), dstOffset, tensorName, checkNotNull(owner.get()))
        } catch (thrown: Throwable) {
            failure.compareAndSet(null, thrown)
        }
    }

    /** Takes and copies a lane, and says whether there was one. */
    private fun help(): Boolean {
        val state = lanes.get()
        val lane = state and OFFERED
        if (lane == 0 || !lanes.compareAndSet(state, state - 1 + ONE_RUNNING)) return false
        val waiter = owner.get()
        copyLane(lane)
        if (lanes.addAndGet(-ONE_RUNNING) == 0) LockSupport.unpark(waiter)
        return true
    }

    private fun withdrawOffer() {
        do {
            val state = lanes.get()
        } while (!lanes.compareAndSet(state, state and OFFERED.inv()))
    }

    /** An interrupt cannot end the wait, since the workers are writing to the caller's array. It is kept for later. */
    private fun awaitWorkers() {
        if (spinUntil { lanes.get() == 0 }) return
        var interrupted = false
        while (lanes.get() != 0) {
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
                if (spinUntil { help() }) {
                    lastNeeded = System.nanoTime()
                } else {
                    LockSupport.parkNanos(this, REST_NANOS)
                }
            }
            workers.compareAndSet(slot, this, null)
        }
    }
}
