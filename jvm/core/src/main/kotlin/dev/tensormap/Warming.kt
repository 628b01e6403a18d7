package dev.tensormap

import dev.tensormap.internal.jni.NativeWarm
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.lifetime.NativeHandle
import java.io.IOException
import java.time.Duration
import java.util.concurrent.TimeUnit
import java.util.concurrent.locks.LockSupport

/**
 * Bytes being read into the page cache in the background, on threads that do not keep the JVM alive.
 *
 * Threads may share it, and it needs no closing: it goes on if it is forgotten, and closing its checkpoint cancels it.
 * If it runs to its end, [bytesRead] and [bytesAlreadyResident] add up to [totalBytes].
 */
public class Warming internal constructor(private val handle: NativeHandle) {
    /** The size of what is being warmed, as stored. */
    public val totalBytes: Long get() = state().totalBytes

    /** The bytes that it has brought in from storage so far. */
    public val bytesRead: Long get() = state().bytesRead

    /** The bytes that it has found cached so far, which includes those that another process has just read. */
    public val bytesAlreadyResident: Long get() = state().bytesAlreadyResident

    /** The share of [totalBytes] that has been read or found cached, from 0 to 1. */
    public val progress: Double
        get() = with(state()) { if (totalBytes == 0L) 1.0 else (bytesRead + bytesAlreadyResident).toDouble() / totalBytes }

    /** Whether it has ended, for any reason, and has no read in flight. */
    public val isDone: Boolean get() = state().isDone

    /** Whether it was cancelled, or its checkpoint closed, before it was done. */
    public val isCancelled: Boolean get() = state().isCancelled

    /** Whether it stopped because the rest would not fit in the available memory. */
    public val isLimitedByMemory: Boolean get() = state().isLimitedByMemory

    /**
     * Waits until it [isDone]. It also returns normally if it [isCancelled] or [isLimitedByMemory]. A virtual thread
     * gives up its carrier meanwhile.
     *
     * @throws IOException if a read failed, or a tensor that it read whole does not match its digest.
     * @throws InterruptedException if this thread is interrupted. The warming goes on.
     */
    @Throws(IOException::class, InterruptedException::class)
    public fun await() {
        await(Duration.ofNanos(Long.MAX_VALUE))
    }

    /** Waits for up to [limit], and says whether it is done. If not, it goes on. */
    @Throws(IOException::class, InterruptedException::class)
    public fun await(limit: Duration): Boolean {
        val start = System.nanoTime()
        val nanoseconds = TimeUnit.NANOSECONDS.convert(limit).coerceAtLeast(0)
        while (true) {
            if (Thread.interrupted()) throw InterruptedException()
            if (handle.use { NativeWarm.waitFor(it, 0) }) return true
            val waited = System.nanoTime() - start
            if (waited >= nanoseconds) return false
            // A native wait would hold the carrier of a virtual thread, and no interrupt could end it. So this polls, with
            // pauses that add about a hundredth to the wait.
            val pause = (waited / 100).coerceIn(SHORTEST_PAUSE_NANOSECONDS, LONGEST_PAUSE_NANOSECONDS)
            LockSupport.parkNanos(this, minOf(pause, nanoseconds - waited))
        }
    }

    /** Starts no further read, and returns at once. What was read stays cached. */
    public fun cancel(): Unit = handle.use(NativeWarm::cancel)

    override fun toString(): String = with(state()) { "Warming($bytesRead read and $bytesAlreadyResident resident of $totalBytes bytes)" }

    private fun state() = State(WireReader(handle.use(NativeWarm::progress)))

    private class State(reader: WireReader) {
        val totalBytes = reader.long()
        val bytesRead = reader.long()
        val bytesAlreadyResident = reader.long()
        val isDone = reader.byte() != 0
        val isCancelled = reader.byte() != 0
        val isLimitedByMemory = reader.byte() != 0
    }
}

private const val SHORTEST_PAUSE_NANOSECONDS = 100_000L
private const val LONGEST_PAUSE_NANOSECONDS = 20_000_000L
