package dev.tensormap.internal.store

import dev.tensormap.AmbiguousCheckpointException
import dev.tensormap.MissingFileException
import dev.tensormap.internal.Store
import dev.tensormap.internal.jni.NativePaths
import java.nio.file.Path

/** Where a checkpoint's files are, which decides what its paths mean and what there is to close. */
internal abstract class Location {
    abstract fun decode(path: ByteArray): Path

    open fun close() = Unit

    /** This location for a scope, which closes nothing. */
    open fun inScope(): Location = this

    /** Has the exceptions of [call] give their paths as this decodes them. */
    inline fun <T> explaining(call: () -> T): T = try {
        call()
    } catch (failure: MissingFileException) {
        throw failure.also { it.location = this }
    } catch (failure: AmbiguousCheckpointException) {
        throw failure.also { it.location = this }
    }

    /** It also serves for memory, whose nominal paths are relative. */
    object Disk : Location() {
        override fun decode(path: ByteArray) = NativePaths.decode(path)
    }

    class InStore(private val store: Store, private val isOwner: Boolean = true) : Location() {
        override fun decode(path: ByteArray) = store.pathOf(NativePaths.inStore(path))

        override fun close() {
            if (isOwner) store.close()
        }

        override fun inScope() = InStore(store, isOwner = false)
    }
}
