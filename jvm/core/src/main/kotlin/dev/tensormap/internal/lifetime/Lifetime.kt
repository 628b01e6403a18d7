package dev.tensormap.internal.lifetime

import dev.tensormap.internal.store.StoreThreads
import java.lang.ref.Reference
import java.nio.ByteBuffer
import java.util.Collections
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.atomic.AtomicLong

/**
 * Owns native objects that close together, and counts the calls that are using them.
 *
 * Closing refuses new calls and waits for none: the last call to end frees everything.
 *
 * Any method call can throw a [StackOverflowError], so each step here either happens whole or can be repeated, and
 * [close] finishes whatever an overflow has left undone.
 */
internal class Lifetime(
    private val closedMessage: String,
    /** The buffers that its tensors read, by the core's numbers for its sources. Native code holds them only weakly. */
    val backings: List<ByteBuffer?> = Collections.emptyList(),
    /** Whatever else keeps such buffers reachable. */
    @Suppress("unused") private val retained: Any? = null,
    /** A lifetime whose closing also refuses the calls of this one. It is not told of this one, which can be collected first. */
    private val parent: Lifetime? = null,
    /** Set if its calls may read a store of the JVM. */
    val storeThreads: StoreThreads? = null,
) {
    /** The calls in flight, plus [CLOSED] once closed. */
    private val state = AtomicLong()
    private val owned: MutableSet<Free> = ConcurrentHashMap.newKeySet()

    /**
     * How many calls have ever ended with no stack left to count themselves out. No lock guards it, since even taking a
     * monitor can overflow. Threads that race can only make it too small, and then the objects wait for a collection.
     */
    @Volatile
    @JvmField
    var abandonedCalls = 0L

    /** How many of those [close] has counted out. Guarded by this lifetime's monitor. */
    private var settledCalls = 0L

    /** Guarded by this lifetime's monitor. */
    private var lastAction: Runnable? = null

    val isOpen: Boolean get() = state.get() >= 0 && (parent == null || parent.isOpen)

    /** The lifetime that stands for the whole checkpoint. */
    val root: Lifetime get() = parent?.root ?: this

    fun child(closedMessage: String) = Lifetime(closedMessage, backings, parent = this, storeThreads = storeThreads)

    fun checkOpen() = check(isOpen) { closedMessage }

    fun enter() {
        parent?.checkOpen()
        do {
            val calls = state.get()
            check(calls >= 0) { closedMessage }
        } while (!state.compareAndSet(calls, calls + 1))
    }

    /** Inline, because the call to it could overflow too. Writing a field cannot. */
    @Suppress("NOTHING_TO_INLINE")
    inline fun leave() {
        val wasLast = try {
            countOut()
        } catch (overflow: StackOverflowError) {
            abandonedCalls++
            throw overflow
        }
        if (wasLast) freeAll()
    }

    /** For [leave] alone. Says whether the lifetime is closed and now has no call in flight. */
    fun countOut(): Boolean = state.decrementAndGet() == CLOSED

    /** Runs [lastAction], if this is the first close, once no call is in flight and before anything is freed. */
    fun close(lastAction: Runnable? = null) {
        synchronized(this) {
            if (state.get() >= 0) {
                this.lastAction = lastAction
                state.addAndGet(CLOSED)
            }
            val unsettled = abandonedCalls - settledCalls
            if (unsettled > 0) {
                state.addAndGet(-unsettled)
                settledCalls += unsettled
            }
        }
        if (state.get() == CLOSED) freeAll()
    }

    /** For [leave] and [close] alone. */
    @Synchronized
    fun freeAll() {
        lastAction?.run()
        lastAction = null
        for (free in owned) free.now()
    }

    /** Takes over a native object. The caller is inside a call, or has not yet shared this lifetime. */
    fun own(address: Long): NativeHandle {
        val free = Free(address, owned)
        try {
            val handle = NativeHandle(this, address)
            owned.add(free)
            free.whenCollected(handle)
            return handle
        } catch (failure: Throwable) {
            free.now()
            throw failure
        }
    }

    companion object {
        private const val CLOSED = Long.MIN_VALUE

        /** For a tensor that is made from tensors of the given lifetimes. [retained] keeps their buffers reachable. */
        fun spanning(lifetimes: List<Lifetime>, retained: Any): Lifetime {
            val first = lifetimes[0]
            if (lifetimes.all { it === first }) return first
            // Without a common root, the core refuses its calls once any of their checkpoints is closed.
            val root = first.root.takeIf { root -> lifetimes.all { it.root === root } }
            val storeThreads = lifetimes.firstNotNullOfOrNull { it.storeThreads }
            return Lifetime(root?.closedMessage ?: "the tensor is closed", retained = retained, parent = root, storeThreads = storeThreads)
        }

        /** For tensors in memory, which nobody closes. */
        fun over(backing: ByteBuffer) = Lifetime("the tensor is closed", Collections.singletonList(backing))
    }
}

/** A native object, freed when its [lifetime] closes or when this is collected. */
internal class NativeHandle(val lifetime: Lifetime, private val address: Long) {
    /** Null once it is known that no call on this object reads a store. */
    @JvmField var storeThreads: StoreThreads? = lifetime.storeThreads

    /** Gives [call] the address. A virtual thread hands a call that may read a store to a platform thread. */
    inline fun <T> use(crossinline call: (address: Long) -> T): T {
        val threads = storeThreads
        return if (threads != null && threads.isNeeded) threads.call { useOnThisThread(call) } else useOnThisThread(call)
    }

    /** Lends [call] the address, which stays valid until it returns, on any thread. */
    inline fun <T> useOnThisThread(call: (address: Long) -> T): T {
        // The getter is a call too, so it must not run between the native and `leave`.
        val lifetime = lifetime
        lifetime.enter()
        try {
            return call(address)
        } finally {
            lifetime.leave()
            Reference.reachabilityFence(this)
        }
    }

    /** Closes the whole lifetime. [lastCall] gets the address when all other calls have ended. */
    inline fun closeLifetime(crossinline lastCall: (address: Long) -> Unit) = lifetime.close {
        lastCall(address)
        Reference.reachabilityFence(this)
    }

    /** Wraps a new object that has a lifetime to itself, and closes that lifetime if [wrap] fails. */
    inline fun <T> closingOnFailure(wrap: (NativeHandle) -> T): T = try {
        wrap(this)
    } catch (failure: Throwable) {
        lifetime.close()
        throw failure
    }
}
