package dev.tensormap

import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.lifetime.Lifetime
import java.lang.ref.WeakReference
import java.util.WeakHashMap
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.atomic.AtomicBoolean
import java.util.concurrent.atomic.AtomicLong

/**
 * A checkpoint that a server can replace while its requests use it. Each request takes a [Lease], and sees one version
 * from start to end. Any number of threads may share it.
 *
 * It takes over [first] and every checkpoint that is given to [replace], and closes each when that is no longer the current
 * one and its last lease has ended. Do not close them yourself.
 *
 * @throws IllegalStateException if [first] is closed.
 */
public class SharedCheckpoint(first: Checkpoint) : AutoCloseable {
    private class Version(val checkpoint: Checkpoint, val users: Users)

    /** Guards [usersByRoot] and the changes of [current]. Only [replace] and [close] take it. */
    private val lock = Any()

    /** Views of one checkpoint have one root, and close together. Nothing here keeps a forgotten lease from being collected. */
    private val usersByRoot = WeakHashMap<Lifetime, WeakReference<Users>>()

    /** Null once this is closed. */
    @Volatile private var current: Version? = takeOver(first)

    /**
     * A lease on the current checkpoint, which stays open until the lease is closed. This takes no lock, and never waits.
     *
     * @throws IllegalStateException if this is closed.
     */
    public fun acquire(): Lease {
        NativeLibrary.checkStack()
        while (true) {
            val version = checkNotNull(current) { CLOSED }
            // This fails only for a version that has been replaced meanwhile.
            if (version.users.tryJoin()) return Lease(version.checkpoint, version.users)
        }
    }

    /**
     * Gives [next] to every later lease, and returns at once. The old checkpoint closes with its last lease, or now if it has none.
     *
     * Giving the current checkpoint again changes nothing. Giving a [dequantised view][Checkpoint.dequantized] or a
     * [lifetime][Checkpoint.lifetime] of it, or an earlier checkpoint that still has a lease, keeps that checkpoint open. But
     * [Checkpoint.of] only borrows its tensors, so [next] must not borrow from one that is replaced.
     *
     * @throws IllegalStateException if [next] is closed, and the current checkpoint then stays. Also if this is closed, and
     *   [next] is then closed too.
     */
    public fun replace(next: Checkpoint) {
        NativeLibrary.checkStack()
        val (retired, wasOpen) = synchronized(lock) {
            val version = takeOver(next)
            val previous = current
            if (previous != null) current = version
            (previous ?: version) to (previous != null)
        }
        retired.users.leave()
        check(wasOpen) { CLOSED }
    }

    /**
     * Refuses further leases, and does not wait. Those that are out stay valid, and the checkpoint closes with the last of them.
     * Closing again does nothing.
     */
    override fun close() {
        NativeLibrary.checkStack()
        synchronized(lock) { current.also { current = null } }?.users?.leave()
    }

    override fun toString(): String = "SharedCheckpoint(${current?.checkpoint?.path ?: "closed"})"

    /** Being the current version counts as one user. */
    private fun takeOver(checkpoint: Checkpoint): Version {
        val lifetime = checkpoint.handle.lifetime
        lifetime.checkOpen()
        var users = usersByRoot[lifetime.root]?.get()
        if (users == null || !users.tryJoin()) {
            // The last user may have left and not yet have closed it.
            users?.closeCheckpoints()
            lifetime.checkOpen()
            users = Users()
            usersByRoot[lifetime.root] = WeakReference(users)
        }
        users.add(checkpoint)
        return Version(checkpoint, users)
    }

    /** One request's use of one version. Any thread may use it and close it, so a coroutine may hold it while it is suspended. */
    public class Lease internal constructor(private val leased: Checkpoint, private val users: Users) : AutoCloseable {
        private val isClosed = AtomicBoolean()

        /**
         * The checkpoint that was current when the lease began. Use it and its tensors only until the lease is closed.
         *
         * @throws IllegalStateException if the lease is closed.
         */
        public val checkpoint: Checkpoint
            get() {
                check(!isClosed.get()) { "the lease on ${leased.path} is closed" }
                return leased
            }

        /** Ends the lease. The last one on a checkpoint that was replaced closes that, on this thread. Closing again does nothing. */
        override fun close() {
            NativeLibrary.checkStack()
            if (isClosed.compareAndSet(false, true)) users.leave()
        }

        override fun toString(): String = "Lease(${leased.path})"
    }

    /** Counts the users of a checkpoint and its views, and closes them when the last one leaves. It starts with one user. */
    internal class Users {
        private val count = AtomicLong(1)
        private val checkpoints = ConcurrentHashMap<Lifetime, Checkpoint>()

        fun add(checkpoint: Checkpoint) {
            checkpoints.putIfAbsent(checkpoint.handle.lifetime, checkpoint)
        }

        /** It fails once the last user has left. */
        fun tryJoin(): Boolean {
            do {
                val users = count.get()
                if (users == 0L) return false
            } while (!count.compareAndSet(users, users + 1))
            return true
        }

        fun leave() {
            if (count.decrementAndGet() == 0L) closeCheckpoints()
        }

        fun closeCheckpoints() = checkpoints.values.forEach(Checkpoint::close)
    }
}

private const val CLOSED = "the shared checkpoint is closed"
