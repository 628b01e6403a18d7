package dev.tensormap.internal.store

import java.io.InterruptedIOException
import java.lang.invoke.MethodHandle
import java.lang.invoke.MethodHandles
import java.lang.invoke.MethodType
import java.util.concurrent.Callable
import java.util.concurrent.CountDownLatch
import java.util.concurrent.Semaphore
import java.util.concurrent.SynchronousQueue
import java.util.concurrent.ThreadPoolExecutor
import java.util.concurrent.TimeUnit

/**
 * Platform threads that make the native calls of virtual threads, where those calls read a store.
 *
 * A virtual thread cannot leave its carrier while it has a native frame, so a few that waited for a server there would stop
 * every virtual thread of the JVM. Each store has its own limit on threads, so one that stalls holds up no other.
 */
internal class StoreThreads {
    private val places = Semaphore(MOST_THREADS, true)

    /** Whether the current thread must not call the core itself. */
    val isNeeded: Boolean get() = IS_VIRTUAL != null && IS_VIRTUAL.invokeExact(Thread.currentThread()) as Boolean

    /** Runs [work] on the current thread if that may wait under a native frame, and otherwise as [call] does. */
    fun <T> callIfNeeded(work: Callable<T>): T = if (isNeeded) call(work) else work.call()

    /** Runs [work] on a platform thread, and passes an interrupt on to it. When this returns or throws, [work] is not running. */
    fun <T> call(work: Callable<T>): T {
        takePlace()
        try {
            return Handover(work).also(pool::execute).await()
        } finally {
            places.release()
        }
    }

    /** An interrupted thread still gets a place that is free, since a platform thread's call would start too. */
    private fun takePlace() {
        try {
            if (places.hasQueuedThreads() || !places.tryAcquire()) places.acquire()
        } catch (_: InterruptedException) {
            Thread.currentThread().interrupt()
            throw InterruptedIOException("interrupted while waiting for a turn to read the checkpoint")
        }
    }

    private class Handover<T>(private val work: Callable<T>) : Runnable {
        /** A provider of java.nio may look classes up by it. */
        private val callersLoader = Thread.currentThread().contextClassLoader
        private val ended = CountDownLatch(1)
        private var outcome: Result<T>? = null

        // Guarded by this object's monitor.
        private var runner: Thread? = null
        private var isInterrupted = false

        override fun run() {
            val thread = Thread.currentThread()
            thread.contextClassLoader = callersLoader
            setRunner(thread)
            outcome = runCatching(work::call)
            setRunner(null)
            thread.contextClassLoader = null
            ended.countDown()
        }

        /** An interrupt cannot end the wait, since the work may be writing to the caller's memory. It is kept for later. */
        fun await(): T {
            var wasInterrupted = false
            while (true) {
                try {
                    ended.await()
                    break
                } catch (_: InterruptedException) {
                    wasInterrupted = true
                    passInterruptOn()
                }
            }
            if (wasInterrupted) Thread.currentThread().interrupt()
            return checkNotNull(outcome).getOrThrow()
        }

        @Synchronized
        private fun setRunner(thread: Thread?) {
            runner = thread
            if (isInterrupted) thread?.interrupt()
        }

        @Synchronized
        private fun passInterruptOn() {
            isInterrupted = true
            runner?.interrupt()
        }
    }

    private companion object {
        const val MOST_THREADS = 64

        /** All stores share it. Its threads end after a second of rest, so it needs no closing. */
        val pool = ThreadPoolExecutor(0, Int.MAX_VALUE, 1, TimeUnit.SECONDS, SynchronousQueue()) { work ->
            Thread(null, work, "tensormap-store", 0, false).apply { isDaemon = true }
        }

        /** `Thread.isVirtual`, which JDK 17 lacks. */
        val IS_VIRTUAL: MethodHandle? = when {
            Runtime.version().feature() < 21 -> null
            else -> MethodHandles.publicLookup().findVirtual(Thread::class.java, "isVirtual", MethodType.methodType(Boolean::class.java))
        }
    }
}
