package dev.tensormap.internal

import java.util.concurrent.RejectedExecutionException
import java.util.concurrent.Semaphore
import java.util.concurrent.SynchronousQueue
import java.util.concurrent.ThreadPoolExecutor
import java.util.concurrent.TimeUnit
import java.util.concurrent.atomic.AtomicInteger
import java.util.concurrent.atomic.AtomicReference

/** Threads that help with large reads into arrays, which native threads cannot fill. They end after a second of rest. */
internal object Workers {
    private val executor =
        ThreadPoolExecutor(0, Runtime.getRuntime().availableProcessors(), 1, TimeUnit.SECONDS, SynchronousQueue()) { work ->
            Thread(null, work, "tensormap-reader", 0, false).apply {
                isDaemon = true
                contextClassLoader = null
            }
        }

    /**
     * Covers `0 until count` with calls of [task], [step] at a time, on up to [threads] threads, the caller's among
     * them. When this returns or throws, no task is running.
     */
    fun forEachRange(count: Int, step: Int, threads: Int, task: (start: Int, count: Int) -> Unit) {
        val tasks = ((count.toLong() + step - 1) / step).toInt()
        val next = AtomicInteger()
        val ended = Semaphore(0)
        val failure = AtomicReference<Throwable>()
        val drain = Runnable {
            while (true) {
                val number = next.getAndIncrement()
                if (number >= tasks) break
                try {
                    if (failure.get() == null) task(number * step, minOf(step, count - number * step))
                } catch (thrown: Throwable) {
                    failure.compareAndSet(null, thrown)
                } finally {
                    ended.release()
                }
            }
        }
        try {
            repeat(minOf(threads, tasks) - 1) { executor.execute(drain) }
        } catch (_: RejectedExecutionException) {
            // Every worker is busy, so every core is.
        } catch (_: OutOfMemoryError) {
            // No thread could be started. Those already working must still be waited for.
        }
        drain.run()
        ended.acquireUninterruptibly(tasks)
        failure.get()?.let { throw it }
    }
}
