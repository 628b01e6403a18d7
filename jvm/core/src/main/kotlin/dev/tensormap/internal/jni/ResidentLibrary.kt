package dev.tensormap.internal.jni

import java.io.File
import java.io.FileInputStream
import java.io.InputStream
import java.nio.file.Files
import java.nio.file.Path
import java.util.Arrays

// The library is never unloaded, so a copy for each class loader would make a process grow with every redeployment. On Linux
// they share one. The first keeps a descriptor of its unlinked file open, and the others load a link of their own to that.
// The JVM tells libraries apart by their paths, and cannot resolve such a link. The system's loader goes by the inode, and
// hands out the copy that it has.

/** The descriptors of the copies in this process, each followed by a space. A system property outlasts every class loader. */
internal const val RESIDENT_PROPERTY = "tensormap.native.descriptors"

private const val COMPARED_BYTES = 64 shl 10

/** The file of a loaded copy with the very bytes of [resource]. Other versions of tensormap may be loaded too. */
internal fun findResidentCopy(descriptors: String, resource: String): Path? =
    descriptors.split(' ').mapNotNull(String::toIntOrNull).map { Path.of("/proc/self/fd/$it") }.find { file ->
        isUnlinkedLibrary(file) &&
            withBundledBytes(resource) { bundled -> FileInputStream(file.toFile()).use { haveSameBytes(it, bundled) } }
    }

/** A JVM may have been started with the properties of another, whose descriptors mean nothing here. */
private fun isUnlinkedLibrary(file: Path): Boolean =
    Files.isRegularFile(file) && Files.readSymbolicLink(file).toString().endsWith("${File.separator}$libraryFileName (deleted)")

private fun haveSameBytes(first: InputStream, second: InputStream): Boolean {
    while (true) {
        val piece = first.readNBytes(COMPARED_BYTES)
        if (!Arrays.equals(piece, second.readNBytes(COMPARED_BYTES))) return false
        if (piece.isEmpty()) return true
    }
}
