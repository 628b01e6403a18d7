package dev.tensormap.internal

import dev.tensormap.AmbiguousCheckpointException
import dev.tensormap.Checkpoint
import dev.tensormap.Metadata
import dev.tensormap.MissingFileException
import dev.tensormap.OpenOptions
import dev.tensormap.internal.jni.MetadataWire
import dev.tensormap.internal.jni.NativeHub
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativePaths
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.jni.utf8
import dev.tensormap.internal.jni.wire
import dev.tensormap.internal.lifetime.Free
import dev.tensormap.internal.store.Location
import dev.tensormap.internal.store.Opening
import dev.tensormap.internal.store.StoreCalls
import dev.tensormap.internal.store.StoreThreads
import java.nio.file.Path

/** With [Store], all that tensormap-hub uses of the core's internals. */
internal object HubSupport {
    /** Starts each public call of tensormap-hub. */
    fun checkStack() = NativeLibrary.checkStack()

    fun cacheFolder(environment: Map<String, String>): Path = settingPath(environment, isToken = false)

    fun tokenFile(environment: Map<String, String>): Path = settingPath(environment, isToken = true)

    fun parseJsonObject(json: ByteArray): Metadata = MetadataWire.readWhole(NativeHub.parseJson(json))

    /** The files that opening [path] would use, starting with the one that opens them. */
    fun filesOf(store: Store, path: String): List<String> = Location.InStore(store).explaining {
        val files = StoreThreads().callIfNeeded { NativeHub.filesOf(StoreCalls(store), utf8(path)) }
        WireReader(files).list { NativePaths.inStore(bytes()) }
    }

    /** The files of [listing] that belong to the model whose [weights] were chosen. All are paths of one repository. */
    fun companionFiles(listing: Collection<String>, weights: List<String>, isWholeFolder: Boolean): List<String> {
        val request = wire {
            list(listing) { text(it) }
            list(weights) { text(it) }
            count(if (isWholeFolder) 1 else 0)
        }
        return WireReader(NativeHub.companionFiles(request)).list { text() }
    }

    /** The names of the files beside the weights on which their values can depend. */
    fun settingsFiles(): List<String> = WireReader(NativeHub.settingsFiles()).list { text() }

    fun open(store: Store, path: String, options: OpenOptions): Checkpoint = Opening.inStore(store, path, options)

    /** Opens exactly the [files] that [filesOf] gave. [origin] is the folder that they were chosen in, or else the first of them. */
    fun openChosen(store: Store, origin: String, files: List<String>, options: OpenOptions): Checkpoint =
        Opening.chosenInStore(store, origin, files, options)

    /** Opens such a choice on the disk, where its paths lie below [root]. */
    fun openChosen(root: Path, origin: String, files: List<String>, options: OpenOptions): Checkpoint =
        Opening.chosenOnDisk(resolve(root, origin), files.map { resolve(root, it) }, options)

    /** Takes the lock that Python's filelock takes, or returns null if another holds it. */
    fun tryLock(file: Path): AutoCloseable? {
        val lock = NativeHub.tryLock(wire { path(file) })
        return if (lock == 0L) null else AutoCloseable(Free(lock)::now)
    }

    /** Unlike `Path.resolve`, it takes any name under any locale. */
    fun resolve(folder: Path, names: String): Path = NativePaths.resolve(folder, names)

    fun nominalPath(names: String): Path = NativePaths.nominal(names)

    fun missing(message: String, path: String) = MissingFileException(message, listOf(utf8(path)))

    fun ambiguous(message: String, choices: List<String>) = AmbiguousCheckpointException(message, choices.map(::utf8))

    private fun settingPath(environment: Map<String, String>, isToken: Boolean): Path {
        val variables = wire {
            list(environment.entries) { (name, value) ->
                text(name)
                text(value)
            }
        }
        return WireReader(NativeHub.settingPath(variables, isToken)).path().toAbsolutePath()
    }
}
