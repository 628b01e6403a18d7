package dev.tensormap.internal

import java.lang.ref.Cleaner
import java.lang.ref.Reference
import java.nio.ByteBuffer
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.atomic.AtomicLong

/** Frees native objects whose owners have been collected. Its thread starts with the first of them. */
internal val CLEANER: Cleaner = Cleaner.create()

/**
 * Owns native objects that close together, and counts the calls that are using them.
 *
 * Closing refuses new calls and waits for none: the last call to end frees everything.
 */
internal class Scope(
    private val closedMessage: String,
    /** The buffer that its tensors read, if they are in memory. Native code holds it only weakly. */
    val backing: ByteBuffer? = null,
) {
    /** The calls in flight, plus [CLOSED] once closed. */
    private val state = AtomicLong()
    private val owned: MutableSet<Release> = ConcurrentHashMap.newKeySet()

    @Volatile private var lastAction: Runnable? = null

    val isOpen: Boolean get() = state.get() >= 0

    fun checkOpen() = check(isOpen) { closedMessage }

    fun enter() {
        do {
            val calls = state.get()
            check(calls >= 0) { closedMessage }
        } while (!state.compareAndSet(calls, calls + 1))
    }

    fun leave() {
        if (state.decrementAndGet() != CLOSED) return
        try {
            lastAction?.run()
        } finally {
            lastAction = null
            owned.forEach { it.cleanable?.clean() }
        }
    }

    /** Runs [lastAction], if this is the first close, once no call is in flight and before anything is freed. */
    fun close(lastAction: Runnable? = null) {
        do {
            val calls = state.get()
            if (calls < 0) return
        } while (!state.compareAndSet(calls, calls + 1 + CLOSED))
        this.lastAction = lastAction
        leave()
    }

    /** Takes over a native object. The caller is inside a call, or has not yet shared this scope. */
    fun own(address: Long): NativeHandle {
        val release = Release(address, owned)
        return NativeHandle(this, address).also {
            owned.add(release)
            release.cleanable = CLEANER.register(it, release)
        }
    }

    private class Release(private val address: Long, private val owned: MutableSet<Release>) : Runnable {
        @Volatile var cleanable: Cleaner.Cleanable? = null

        override fun run() {
            owned.remove(this)
            NativeMemory.free(address)
        }
    }

    companion object {
        private const val CLOSED = Long.MIN_VALUE

        /** For tensors in memory, which nobody closes. */
        fun over(backing: ByteBuffer) = Scope("the tensor is closed", backing)
    }
}

/** A native object, freed when its [scope] closes or when this is collected. */
internal class NativeHandle(val scope: Scope, private val address: Long) {
    /** Lends [call] the address, which stays valid until it returns, on any thread. */
    inline fun <T> use(call: (address: Long) -> T): T {
        scope.enter()
        try {
            return call(address)
        } finally {
            scope.leave()
            Reference.reachabilityFence(this)
        }
    }

    /** Closes the whole scope. [lastCall] gets the address when all other calls have ended. */
    fun closeScope(lastCall: (address: Long) -> Unit) = scope.close {
        lastCall(address)
        Reference.reachabilityFence(this)
    }
}

/** Frees a native object that no [Scope] owns. */
internal class Free(private val handle: Long) : Runnable {
    override fun run() = NativeMemory.free(handle)
}
