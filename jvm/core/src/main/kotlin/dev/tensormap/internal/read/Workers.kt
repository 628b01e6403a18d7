package dev.tensormap.internal.read

import java.util.concurrent.atomic.AtomicInteger
import java.util.concurrent.atomic.AtomicReference
import java.util.concurrent.atomic.AtomicReferenceArray
import java.util.concurrent.locks.LockSupport

/**
 * Threads that help to copy a large read into an array that is not pinned. They start when first needed, and end after a second
 * of rest. The core's workers could do it with `SetFloatArrayRegion`, but on JDK 17 a batch of BF16 rows then takes a third longer.
 *
 * They serve one caller at a time, through the fields below, so that handing work over allocates nothing. A second
 * caller works alone: the cores are busy anyway.
 *
 * 1. The caller becomes the [owner], writes the read into the fields, and offers the slots from 1 up in [slots].
 * 2. A worker takes a slot by moving it from offered to running, in one atomic step. Only then does it read the fields.
 * 3. The caller copies slot 0. The plan gives each slot work for as long as there is any, so none is left afterwards.
 * 4. The caller withdraws the slots that are still on offer, and waits until none is running.
 */
internal object Workers {
    /** Waking a parked thread takes about this long, so spinning for longer cannot pay. */
    private const val SPIN_NANOS = 50_000L
    private const val REST_NANOS = 1_000_000_000L

    private const val ONE_RUNNING = 1 shl 16
    private const val OFFERED = ONE_RUNNING - 1

    private val workers = AtomicReferenceArray<Worker?>(Runtime.getRuntime().availableProcessors() - 1)
    private val owner = AtomicReference<Thread?>()

    /** How many slots are running, in the high half, and how many are on offer, in the low one. */
    private val slots = AtomicInteger()
    private val failure = AtomicReference<Throwable?>()

    private var plan = 0L
    private var dst: Any? = null
    private var dstOffset = 0
    private var tensorName = ""

    /** Runs [copyPieces] in up to [slotCount] slots, the first on this thread. When this returns or throws, none is running. */
    fun copyInSlots(plan: Long, slotCount: Int, dst: Any, dstOffset: Int, tensorName: String) {
        val helpers = minOf(slotCount - 1, workers.length())
        if (helpers == 0 || !owner.compareAndSet(null, Thread.currentThread())) {
            return copyPieces(plan, slot = 0, dst, dstOffset, tensorName)
        }
        this.plan = plan
        this.dst = dst
        this.dstOffset = dstOffset
        this.tensorName = tensorName
        slots.set(helpers)
        try {
            for (index in 0 until helpers) wake(index)
        } catch (_: Throwable) {
            // No thread could be started, so the others do its share. Leaving now would free what they are reading.
        }
        copySlot(0)
        withdrawOffer()
        awaitWorkers()
        this.dst = null
        val thrown = failure.getAndSet(null)
        owner.set(null)
        if (thrown != null) throw thrown
    }

    private fun wake(index: Int) {
        val worker = workers.get(index)
        if (worker != null && worker.isAlive) LockSupport.unpark(worker) else workers.set(index, Worker(index).apply { start() })
    }

    private fun copySlot(slot: Int) {
        try {
            copyPieces(plan, slot, checkNotNull(dst), dstOffset, tensorName, checkNotNull(owner.get()))
        } catch (thrown: Throwable) {
            failure.compareAndSet(null, thrown)
        }
    }

    /** Takes and copies a slot, and says whether there was one. */
    private fun help(): Boolean {
        val state = slots.get()
        val slot = state and OFFERED
        if (slot == 0 || !slots.compareAndSet(state, state - 1 + ONE_RUNNING)) return false
        val waiter = owner.get()
        copySlot(slot)
        if (slots.addAndGet(-ONE_RUNNING) == 0) LockSupport.unpark(waiter)
        return true
    }

    private fun withdrawOffer() {
        do {
            val state = slots.get()
        } while (!slots.compareAndSet(state, state and OFFERED.inv()))
    }

    /** An interrupt cannot end the wait, since the workers are writing to the caller's array. It is kept for later. */
    private fun awaitWorkers() {
        if (spinUntil { slots.get() == 0 }) return
        var interrupted = false
        while (slots.get() != 0) {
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

    private class Worker(private val index: Int) : Thread(null, null, "tensormap-reader", 0, false) {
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
            workers.compareAndSet(index, this, null)
        }
    }
}
