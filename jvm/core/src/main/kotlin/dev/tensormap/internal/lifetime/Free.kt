package dev.tensormap.internal.lifetime

import dev.tensormap.internal.jni.NativeMemory
import java.lang.ref.Cleaner

/** Frees a native object, once, however often it is asked to. Then it leaves the set of its [Lifetime], if it has one. */
internal class Free(private var address: Long, private val unfreed: MutableSet<Free>? = null) : Runnable {
    @Volatile private var cleanable: Cleaner.Cleanable? = null

    fun whenCollected(owner: Any) {
        cleanable = cleaner().register(owner, this)
    }

    /** Does not count on `clean`, which runs its action at most once even if a stack overflow cuts that short. */
    fun now() {
        run()
        cleanable?.clean()
    }

    override fun run() {
        synchronized(this) {
            // The native cannot fail once it has started.
            if (address != 0L) NativeMemory.free(address)
            address = 0
        }
        unfreed?.remove(this)
    }
}

@Volatile private var startedCleaner: Cleaner? = null

/** Not made by an initialiser, where a thread that fails to start would become a NoClassDefFoundError for good. */
private fun cleaner(): Cleaner = startedCleaner ?: synchronized(Free::class.java) {
    startedCleaner ?: Cleaner.create().also { startedCleaner = it }
}
