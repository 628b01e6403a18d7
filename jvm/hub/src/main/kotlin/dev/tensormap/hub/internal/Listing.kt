package dev.tensormap.hub.internal

import dev.tensormap.AmbiguousCheckpointException
import dev.tensormap.Checkpoint
import dev.tensormap.MissingFileException
import dev.tensormap.OpenOptions
import dev.tensormap.internal.HubSupport
import java.io.IOException
import java.util.concurrent.ConcurrentHashMap

/** The [files] of a commit, as the Hub lists them. */
internal class Listing(
    private val request: Request,
    private val repository: Repository,
    private val cache: Cache,
    val commit: String,
    val files: Map<String, ListedFile>,
) {
    private val remoteFiles = ConcurrentHashMap<String, RemoteFile>()
    private val store = newStore()

    fun remoteFile(path: String): RemoteFile? =
        files[path]?.let { listed -> remoteFiles.computeIfAbsent(path) { RemoteFile(repository, request.id, commit, listed) } }

    /** Has [fetch] bring the files of the choice. A config that can name no other weights is read only once it is cached. */
    fun chooseAndFetch(fetch: (Choice) -> Unit): Choice = store.use {
        val first = onlyChoice() ?: return choose().also(fetch)
        fetch(first)
        choose().also { if (it.paths != first.paths) fetch(it) }
    }

    /** A folder needs no choice of ours, which would read its index once more. The checkpoint takes over the store. */
    fun openRemote(options: OpenOptions): Checkpoint = try {
        val isPlainFolder = store.isFolder(request.path) && request.variant == null
        val choice = if (isPlainFolder) null else choose()
        explaining { if (choice == null) HubSupport.open(store, store.storePath(request.path), options) else open(store, choice, options) }
    } catch (failure: Throwable) {
        store.close()
        throw failure
    }

    /** Opens weights that the cache has, under their paths there, and reads from the Hub what it lacks beside them. */
    fun openCached(choice: Choice, options: OpenOptions): Checkpoint = open(newStore(showsCachePaths = true), choice, options)

    private fun newStore(showsCachePaths: Boolean = false) =
        RepositoryStore(request, cache, commit, files.keys, showsCachePaths, ::remoteFile)

    private fun open(store: RepositoryStore, choice: Choice, options: OpenOptions) =
        HubSupport.openChosen(store, store.storePath(choice.origin), choice.weights.map(store::storePath), options)

    private fun choose(): Choice = explaining { Choice.of(store, request.path, request.variant) }

    /** The choice by names, if the repository has a config that is not cached and no safetensors besides those chosen. */
    private fun onlyChoice(): Choice? {
        val config = files[pathIn(request.path, CONFIG)]
        if (config == null || cache.has(commit, config)) return null
        val choice = runCatching { Choice.of(store, request.path, request.variant, readsConfig = false) }.getOrNull()
        store.firstFailure?.let { throw it }
        return choice?.takeIf { it.weights.toSet().containsAll(files.keys.filter { path -> ".safetensors" in path }) }
    }

    private fun <T> explaining(call: () -> T): T {
        val outcome = runCatching(call)
        store.firstFailure?.let { throw it }
        return outcome.getOrElse { failure -> throw explained(failure) }
    }

    private fun explained(failure: Throwable): Throwable {
        val outside = files.keys.firstOrNull { !isPlainPath(it) }
        return when {
            failure is AmbiguousCheckpointException -> withSizes(failure.choices.map { it.joinToString("/") })
            failure !is MissingFileException -> failure
            outside != null -> IOException("${failure.message}; the server also lists '${printable(outside)}', which leads outside it")
            request.variant != null -> HubSupport.missing("${failure.message}; the variant is '${request.variant}'", request.id)
            else -> failure
        }
    }

    private fun withSizes(choices: List<String>): AmbiguousCheckpointException {
        val lines = choices.take(MOST_CHOICES).map(store::repositoryPath).map { "\n  ${printable(it)}: ${sizeText(sizeOf(it))}" }
        val more = if (choices.size > MOST_CHOICES) "\n  and ${choices.size - MOST_CHOICES} more" else ""
        val advice = "choose one with HubOptions.file, subfolder or variant"
        return HubSupport.ambiguous("${request.id}: several sets of weights fit; $advice:${lines.joinToString("")}$more", choices)
    }

    private fun sizeOf(path: String): Long {
        val members = when {
            store.isFolder(path) -> files.keys.filter { it.startsWith("$path/") }
            else -> runCatching { Choice.of(store, path, variant = null).weights }.getOrDefault(listOf(path))
        }
        return members.sumOf { files[it]?.size ?: 0 }
    }

    private companion object {
        const val MOST_CHOICES = 100
    }
}
