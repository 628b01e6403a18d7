package dev.tensormap.internal

import java.nio.ByteBuffer
import java.nio.file.Path

/**
 * Files that only the JVM can reach. The core finds and reads a checkpoint through these calls, on any thread. What one of
 * them throws becomes the cause of the caller's exception.
 *
 * A path is text with slashes between the names.
 */
internal abstract class Store : AutoCloseable {
    enum class Kind { FILE, FOLDER }

    sealed interface Place

    /** A file of the local disk, which the core reads itself and can map. */
    class OnDisk(val file: Path) : Place

    /** A file that [read] serves. [isSequential] says that a read that goes back must start the file again. */
    class Provided(val size: Long, val isSequential: Boolean = false, val copy: ZipMember? = null) : Place

    /** A member of a local archive that holds a file's bytes, which the core then reads itself. */
    class ZipMember(val archive: Path, val name: String, val crc32: Long)

    /** Whether each read waits for a server. Only then is [expect] called. */
    open val isRemote: Boolean get() = false

    /** Null if nothing is there. */
    abstract fun kind(path: String): Kind?

    abstract fun list(folder: String): Map<String, Kind>

    /** Null if no file is there. */
    abstract fun locate(path: String): Place?

    /** Fills the rest of [dst] from [offset]. It is native memory that lasts only for this call: show it to no other code. */
    abstract fun read(path: String, offset: Long, dst: ByteBuffer)

    /** Says that [ranges] are about to be read, in this order. */
    open fun expect(path: String, ranges: List<LongRange>) = Unit

    /** What users see for [path]. It is absolute only if they can read the file by it. */
    abstract fun pathOf(path: String): Path

    override fun close() = Unit
}
