package dev.tensormap.hub.internal

import dev.tensormap.Metadata
import dev.tensormap.internal.HubSupport
import java.io.IOException
import java.io.InterruptedIOException
import java.nio.file.AccessDeniedException
import java.nio.file.FileSystemException
import java.nio.file.Files
import java.nio.file.Path
import java.nio.file.StandardCopyOption.ATOMIC_MOVE
import java.util.UUID
import kotlin.io.path.createParentDirectories
import kotlin.io.path.deleteIfExists
import kotlin.io.path.exists
import kotlin.io.path.fileSize
import kotlin.io.path.invariantSeparatorsPathString
import kotlin.io.path.isDirectory
import kotlin.io.path.isReadable
import kotlin.io.path.isRegularFile
import kotlin.io.path.isWritable
import kotlin.io.path.readBytes
import kotlin.io.path.writeText

/**
 * One repository in huggingface_hub's cache. Every name from a server is checked here before it becomes part of a path.
 *
 * ```text
 * REPO/blobs/ETAG              the bytes
 * REPO/snapshots/COMMIT/PATH   a relative link to them
 * REPO/refs/REVISION           the commit, without a newline
 * REPO/.tensormap/COMMIT       ours: the paths of the commit's files, one to a line
 * REPO/trees/COMMIT.json       Python's listing, which only some of its calls write
 * REPO/.no_exist/COMMIT/PATH   Python has asked for the file, and it is absent
 * .locks/REPO/ETAG.lock        held while a blob is downloaded
 * ```
 *
 * Python's listing is only read: by one of ours it would refuse a snapshot with one set of weights.
 */
internal class Cache(private val id: String, private val settings: Settings) {
    val folder: Path = settings.cache.resolve("models--${id.replace("/", "--")}")
    private val locks: Path = settings.cache.resolve(".locks").resolve(folder.fileName)

    fun snapshot(commit: String): Path = folder.resolve("snapshots").resolve(checkedHash(commit))

    fun file(commit: String, path: String): Path {
        if (!isPlainPath(path)) throw IOException("$id: the server lists '${printable(path)}', which is not a path inside a repository")
        return HubSupport.resolve(snapshot(commit), path)
    }

    fun has(commit: String, path: String): Boolean = isPlainPath(path) && file(commit, path).isRegularFile()

    fun has(commit: String, file: ListedFile): Boolean = has(commit, file.path) && file(commit, file.path).fileSize() == file.size

    fun blob(etag: String): Path = folder.resolve("blobs").resolve(checkedHash(etag))

    fun hasBlob(file: ListedFile): Boolean = blob(file.etag).let { it.isRegularFile() && it.fileSize() == file.size }

    fun commitOf(revision: String): String? = if (isHash(revision)) revision else textOf(reference(revision))?.trim()?.takeIf(::isHash)

    fun recordCommit(revision: String, commit: String) {
        if (commitOf(revision) != commit) tryToRecord(reference(revision), commit)
    }

    /** The paths of all the commit's files, if this library or Python has listed them. */
    fun listedPaths(commit: String): Set<String>? = textOf(record(commit))?.lines()?.toSet() ?: pathsListedByPython(commit)

    fun recordPaths(commit: String, paths: Set<String>) = tryToRecord(record(commit), paths.filter(::isPlainPath).joinToString("\n"))

    fun isKnownAbsent(commit: String, path: String): Boolean =
        HubSupport.resolve(folder.resolve(".no_exist").resolve(checkedHash(commit)), path).isRegularFile()

    /** Whether files can be added to the commit's snapshot. */
    fun isWritable(commit: String): Boolean = listOf(locks, folder.resolve("blobs"), snapshot(commit)).all(::canCreateIn)

    /** The paths of the files that the snapshot has. */
    fun presentPaths(commit: String): Set<String> {
        val snapshot = snapshot(commit)
        if (!snapshot.exists()) return emptySet()
        val files = Files.walk(snapshot).use { all -> all.filter { it.isRegularFile() }.toList() }
        return files.mapTo(HashSet()) { snapshot.relativize(it).invariantSeparatorsPathString }
    }

    /** Waits for any other process or thread that fetches the same blob. */
    fun lock(etag: String): AutoCloseable {
        val file = locks.resolve("${checkedHash(etag)}.lock").createParentDirectories()
        while (true) {
            HubSupport.tryLock(file)?.let { return it }
            interruptibly { Thread.sleep(LOCK_POLL_MILLISECONDS) }
        }
    }

    /** Puts a blob into a snapshot. Where there can be no link, a new blob is moved there, and one that others may use is copied. */
    fun place(commit: String, file: ListedFile, isNew: Boolean) {
        val target = file(commit, file.path)
        val blob = blob(file.etag)
        replace(target) { staged ->
            when {
                settings.allowsLinks && tryLink(staged, target.parent.relativize(blob)) -> Unit
                isNew -> Files.move(blob, staged)
                else -> Files.copy(blob, staged)
            }
        }
    }

    /** A record only spares later requests, so a cache that cannot be written does without. */
    private fun tryToRecord(target: Path, text: String) {
        if (!canCreateIn(target.parent)) return
        try {
            replace(target) { it.writeText(text) }
        } catch (failure: IOException) {
            if (failure is InterruptedIOException) throw failure
        }
    }

    private fun canCreateIn(folder: Path): Boolean =
        generateSequence(folder, Path::getParent).find { it.exists() }?.let { it.isDirectory() && it.isWritable() } == true

    /** Like Python, this ignores a listing that is damaged or of another version. */
    private fun pathsListedByPython(commit: String): Set<String>? {
        val text = textOf(folder.resolve("trees").resolve("${checkedHash(commit)}.json")) ?: return null
        val tree = try {
            HubSupport.parseJsonObject(text.toByteArray())
        } catch (_: IOException) {
            return null
        }
        return (tree["files"] as? Metadata)?.keys?.takeIf { tree["format_version"] == 1L }
    }

    private fun tryLink(link: Path, target: Path): Boolean = try {
        Files.createSymbolicLink(link, target).exists()
    } catch (_: FileSystemException) {
        false
    } catch (_: UnsupportedOperationException) {
        false
    }

    /** [write] makes the file under another name, so that [target] is always whole or absent. */
    private fun replace(target: Path, write: (Path) -> Unit) {
        val staged = target.createParentDirectories().resolveSibling(".${UUID.randomUUID()}.tmp")
        try {
            write(staged)
            moveOver(staged, target)
        } finally {
            staged.deleteIfExists()
        }
    }

    /** Windows refuses while another thread or process is reading or replacing [target], which takes only a moment. */
    private fun moveOver(staged: Path, target: Path) {
        repeat(MOVE_ATTEMPTS - 1) {
            try {
                Files.move(staged, target, ATOMIC_MOVE)
                return
            } catch (_: AccessDeniedException) {
                interruptibly { Thread.sleep(LOCK_POLL_MILLISECONDS) }
            }
        }
        Files.move(staged, target, ATOMIC_MOVE)
    }

    private fun textOf(file: Path): String? = file.takeIf { it.isRegularFile() && it.isReadable() }?.readBytes()?.decodeToString()

    private fun reference(revision: String) = HubSupport.resolve(folder.resolve("refs"), revision)

    private fun record(commit: String) = folder.resolve(".tensormap").resolve(checkedHash(commit))

    private fun checkedHash(hash: String): String =
        if (isHash(hash)) hash else throw IOException("$id: the server gives '${printable(hash)}' where a hash must be")

    private companion object {
        const val LOCK_POLL_MILLISECONDS = 50L
        const val MOVE_ATTEMPTS = 20
    }
}
