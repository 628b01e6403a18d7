package dev.tensormap.hub.internal

import dev.tensormap.internal.HubSupport
import dev.tensormap.internal.Store
import java.io.IOException
import java.nio.ByteBuffer
import java.nio.file.Path

/**
 * A commit's files as the core sees them, below a folder with the repository's id. So the rules that choose the weights in
 * a local folder choose them here too.
 *
 * A file that the cache has is read from there. Any other is read by range if [remoteFiles] has it, and is else unreadable.
 */
internal class RepositoryStore(
    private val request: Request,
    private val cache: Cache,
    private val commit: String,
    paths: Set<String>,
    /** Whether users see the files under their paths in the cache. */
    private val showsCachePaths: Boolean = false,
    private val remoteFiles: (path: String) -> RemoteFile? = { null },
) : Store() {
    val files: Set<String> = paths.filterTo(HashSet(), ::isPlainPath)
    private val ranges = RangeCache()

    /** What each folder holds. */
    private val folders = HashMap<String, HashMap<String, Kind>>().apply {
        put("", HashMap())
        for (path in files) {
            val names = path.split('/')
            for ((depth, name) in names.withIndex()) {
                getOrPut(names.take(depth).joinToString("/"), ::HashMap)[name] = if (depth == names.lastIndex) Kind.FILE else Kind.FOLDER
            }
        }
    }

    override val isRemote get() = true

    fun storePath(path: String) = "${request.id}/$path".removeSuffix("/")

    fun repositoryPath(path: String) = path.removePrefix(request.id).removePrefix("/")

    /** [path] is one of the repository. */
    fun isFolder(path: String) = kind(storePath(path)) == Kind.FOLDER

    override fun kind(path: String): Kind? = when (repositoryPath(path)) {
        in files -> Kind.FILE
        in folders -> Kind.FOLDER
        else -> null
    }

    override fun list(folder: String): Map<String, Kind> = folders[repositoryPath(folder)].orEmpty()

    override fun locate(path: String): Place? {
        val inRepository = repositoryPath(path).takeIf { it in files } ?: return null
        val listed = remoteFiles(inRepository)?.listed
        val isCached = if (listed == null) cache.has(commit, inRepository) else cache.has(commit, listed)
        return if (isCached) OnDisk(cache.file(commit, inRepository)) else Provided(remote(path).listed.size)
    }

    override fun read(path: String, offset: Long, dst: ByteBuffer) = try {
        ranges.read(remote(path), offset, dst)
    } catch (failure: IOException) {
        firstFailure = firstFailure ?: failure
        throw failure
    }

    /** The core takes an index that it cannot read for a damaged one, and may then choose other weights. */
    @Volatile var firstFailure: IOException? = null
        private set

    override fun expect(path: String, ranges: List<LongRange>) = this.ranges.expect(remote(path), ranges)

    override fun pathOf(path: String): Path =
        if (showsCachePaths) HubSupport.resolve(cache.snapshot(commit), repositoryPath(path)) else HubSupport.nominalPath(path)

    override fun close() = ranges.close()

    private fun remote(path: String): RemoteFile = remoteFiles(repositoryPath(path)) ?: throw IOException("it is not in the cache")
}
