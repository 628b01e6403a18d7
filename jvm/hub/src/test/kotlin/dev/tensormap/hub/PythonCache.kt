package dev.tensormap.hub

import dev.tensormap.hub.server.LoopbackHub
import java.nio.file.Path
import kotlin.io.path.copyTo
import kotlin.io.path.createFile
import kotlin.io.path.createParentDirectories
import kotlin.io.path.fileSize
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.name
import kotlin.io.path.writeText

/** Fills the cache at [root] with files of [repository], as huggingface_hub does where it makes no links. */
class PythonCache(val root: Path, private val repository: Path, private val hub: LoopbackHub) {
    private val folder = root.resolve("models--owner--name")

    fun add(paths: List<String>) {
        folder.resolve("refs/main").createParentDirectories().writeText(hub.commit)
        for (path in paths) repository.resolve(path).copyTo(folder.resolve("snapshots/${hub.commit}/$path").createParentDirectories())
    }

    /** What `snapshot_download` leaves. */
    fun addListing() {
        val files = repository.listDirectoryEntries().joinToString {
            """"${it.name}": {"size": ${it.fileSize()}, "blob_id": "${hub.etagOf(it.name)}"}"""
        }
        folder.resolve("trees/${hub.commit}.json").createParentDirectories().writeText("""{"format_version": 1, "files": {$files}}""")
    }

    /** What `from_pretrained` leaves for each file that it looks for in vain. */
    fun addAbsent(paths: List<String>) {
        for (path in paths) folder.resolve(".no_exist/${hub.commit}/$path").createParentDirectories().createFile()
    }

    /** Root may write anywhere, so files also stand where a download needs folders. */
    fun readOnlyIf(isReadOnly: Boolean, use: () -> Unit) {
        if (!isReadOnly) return use()
        for (obstacle in listOf(root.resolve(".locks"), folder.resolve(".tensormap"))) obstacle.createFile()
        val all = root.toFile().walk().toList()
        all.forEach { it.setWritable(false, false) }
        try {
            use()
        } finally {
            all.forEach { it.setWritable(true) }
        }
    }
}
