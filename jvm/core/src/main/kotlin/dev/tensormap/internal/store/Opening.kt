package dev.tensormap.internal.store

import dev.tensormap.Checkpoint
import dev.tensormap.OpenOptions
import dev.tensormap.TensorStorage
import dev.tensormap.internal.Store
import dev.tensormap.internal.jni.NativeCheckpoint
import dev.tensormap.internal.jni.NativeHub
import dev.tensormap.internal.jni.wire
import dev.tensormap.internal.jni.withNativeList
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.lifetime.NativeHandle
import java.nio.ByteBuffer
import java.nio.file.Path

/** The ways to a [Checkpoint]. */
internal object Opening {
    fun onDisk(path: Path, options: OpenOptions): Checkpoint {
        val request = wire {
            path(path)
            options.writeTo(this)
        }
        return open(Lifetime("the checkpoint $path is closed"), Location.Disk) { NativeCheckpoint.open(request) }
    }

    fun elsewhere(path: Path, options: OpenOptions): Checkpoint {
        val store = FileSystemStore(path.toAbsolutePath())
        return inStore(store, store.startPath, options)
    }

    fun inStore(store: Store, path: String, options: OpenOptions): Checkpoint = takingOver(store, path) { calls ->
        val request = wire {
            text(path)
            options.writeTo(this)
        }
        NativeCheckpoint.openInStore(calls, store.isRemote, request)
    }

    fun chosenInStore(store: Store, origin: String, files: List<String>, options: OpenOptions): Checkpoint =
        takingOver(store, origin) { calls ->
            val request = wire {
                text(origin)
                list(files) { text(it) }
                options.writeTo(this)
            }
            NativeHub.openChosen(calls, request)
        }

    fun chosenOnDisk(origin: Path, files: List<Path>, options: OpenOptions): Checkpoint {
        val request = wire {
            path(origin)
            list(files) { path(it) }
            options.writeTo(this)
        }
        return open(Lifetime("the checkpoint $origin is closed"), Location.Disk) { NativeHub.openChosen(null, request) }
    }

    fun ofBytes(bytes: ByteBuffer): Checkpoint =
        open(Lifetime("the checkpoint in a buffer is closed", listOf(bytes)), Location.Disk) { NativeCheckpoint.openBytes(bytes) }

    fun ofTensors(tensors: Map<String, TensorStorage>): Checkpoint {
        val names = wire { list(tensors.keys) { text(it) } }
        // The core's first source is the checkpoint's own, which is empty.
        val backings = listOf(null) + tensors.values.map { it.memory?.bytes }
        val storeThreads = tensors.values.firstNotNullOfOrNull { it.handle.storeThreads }
        val lifetime = Lifetime("the checkpoint of given tensors is closed", backings, retained = tensors, storeThreads = storeThreads)
        return open(lifetime, Location.Disk) {
            withNativeList(tensors.values, { list -> NativeCheckpoint.ofTensors(names, list) })
        }
    }

    fun replacing(base: NativeHandle, location: Location, tensors: Map<String, TensorStorage>): Checkpoint = base.use { checkpoint ->
        val names = wire { list(tensors.keys) { text(it) } }
        val backings = base.lifetime.backings.ifEmpty { listOf(null) } + tensors.values.map { it.memory?.bytes }
        val storeThreads = base.storeThreads ?: tensors.values.firstNotNullOfOrNull { it.handle.storeThreads }
        val lifetime = Lifetime("the checkpoint with replaced tensors is closed", backings, tensors, parent = base.lifetime, storeThreads)
        open(lifetime, location) { withNativeList(tensors.values, { list -> NativeCheckpoint.with(checkpoint, names, list) }) }
    }

    /** The checkpoint takes over [store], which is closed if this fails. */
    private fun takingOver(store: Store, path: String, native: (StoreCalls) -> Long): Checkpoint = try {
        val location = Location.InStore(store)
        val threads = StoreThreads()
        val lifetime = Lifetime("the checkpoint $path is closed", storeThreads = threads)
        threads.callIfNeeded { open(lifetime, location) { location.explaining { native(StoreCalls(store)) } } }
    } catch (failure: Throwable) {
        store.close()
        throw failure
    }

    private inline fun open(lifetime: Lifetime, location: Location, native: () -> Long) =
        lifetime.own(native()).closingOnFailure { Checkpoint(it, location) }
}
