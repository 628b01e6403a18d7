package dev.tensormap.hub.internal

import dev.tensormap.Checkpoint
import dev.tensormap.MissingFileException
import dev.tensormap.internal.HubSupport
import java.io.IOException
import java.io.InterruptedIOException
import java.nio.file.AccessDeniedException
import java.nio.file.Path

/** The steps of one call of `Hub`: from a revision to a commit, from its files to a choice, and from that to the cache. */
internal class Model(repo: String, private val options: Options) {
    /** A [choice] whose weights are cached. If the cache could not take their settings, [settingsFrom] serves those. */
    private class Snapshot(val commit: String, val choice: Choice, val settingsFrom: Listing? = null, val mayLackConfig: Boolean = false)

    private val request = Request.of(repo, options)
    private val settings = Settings(options)
    private val cache = Cache(request.id, settings)
    private val repository = Repository(request, settings)

    fun download(): Path = cache.snapshot(snapshot(needsCompanions = true).commit)

    fun open(): Checkpoint = open(snapshot(needsCompanions = false))

    fun openRemote(): Checkpoint {
        if (settings.isOffline) return open()
        val commit = resolveRevision { return open(it) }.commit
        return list(commit) { return open(it) }.openRemote(options.openOptions)
    }

    private fun open(snapshot: Snapshot): Checkpoint = with(snapshot) {
        settingsFrom?.openCached(choice, options.openOptions)
            ?: HubSupport.openChosen(cache.snapshot(commit), choice.origin, choice.weights, options.openOptions)
    }

    private fun snapshot(needsCompanions: Boolean): Snapshot {
        if (settings.isOffline) return lastKnown() ?: throw notCached()
        val revision = resolveRevision { return it }
        val commit = revision.commit
        val listedPaths = cache.listedPaths(commit) ?: revision.paths.ifEmpty { null }?.also { cache.recordPaths(commit, it) }
        val cached = cached(commit, listedPaths)
        val snapshot = when {
            cached == null -> fetch(list(commit) { return it })
            listedPaths != null && (hasAll(commit, cached.choice.companions) || !cache.isWritable(commit)) -> cached
            else -> complete(cached, needsCompanions)
        }
        // Only now, so that a download that fails leaves the last whole snapshot to offline use.
        cache.recordCommit(request.revision, commit)
        return snapshot
    }

    private inline fun resolveRevision(useCache: (Snapshot) -> Nothing): Repository.Revision = when {
        isHash(request.revision) -> Repository.Revision(request.revision, emptySet())
        else -> ask(::lastKnown, useCache) { retries -> retries.run(repository::resolveRevision) }
    }

    /** Once the Hub has named the commit of a branch, an older one in the cache no longer serves. */
    private inline fun list(commit: String, useCache: (Snapshot) -> Nothing): Listing =
        ask({ cached(commit) }, useCache) { retries -> listing(commit, retries) }

    /** Makes a [call] to the Hub. If that fails, what [find] finds in the cache serves: at once, unless it may lack its config. */
    private inline fun <T> ask(find: () -> Snapshot?, useCache: (Snapshot) -> Nothing, call: (Retries) -> T): T = try {
        try {
            call(Retries.none())
        } catch (failure: TransientException) {
            find()?.let { if (!it.mayLackConfig) useCache(it) }
            call(repository.retries(request.id).apply { waitAfter(failure) })
        }
    } catch (failure: IOException) {
        if (leavesCacheValid(failure)) find()?.let { useCache(it) }
        throw failure
    }

    /** Fetches the companions that the cache may lack. The weights open without them. */
    private fun complete(cached: Snapshot, needsCompanions: Boolean): Snapshot {
        val listing = try {
            listing(cached.commit, if (cached.mayLackConfig) repository.retries(request.id) else Retries.none())
        } catch (failure: IOException) {
            if (leavesCacheValid(failure)) return cached else throw failure
        }
        return try {
            fetch(listing)
        } catch (failure: IOException) {
            val isRefusal = failure is AccessDeniedException || failure is MissingFileException
            if (!leavesCacheValid(failure) || (needsCompanions && !isRefusal)) throw failure
            cached(cached.commit, listing.files.keys) ?: throw failure
        }
    }

    /** As in huggingface_hub, that includes a refusal: a token may have expired since the model was fetched. */
    private fun leavesCacheValid(failure: IOException) = failure !is InterruptedIOException && failure.cause !is NoSuchRevision

    private fun listing(commit: String, retries: Retries) =
        Listing(request, repository, cache, commit, repository.listFiles(commit, retries))

    private fun lastKnown(): Snapshot? = cache.commitOf(request.revision)?.let { cached(it) }

    private fun cached(commit: String, listedPaths: Set<String>? = cache.listedPaths(commit)): Snapshot? =
        with(CachedChoice(request, cache, commit)) {
            find(listedPaths)?.let { Snapshot(commit, it, mayLackConfig = listedPaths == null && mayLackConfig(it)) }
        }

    private fun hasAll(commit: String, paths: List<String>) = paths.all { cache.has(commit, it) }

    private fun fetch(listing: Listing): Snapshot {
        val commit = listing.commit
        cache.recordPaths(commit, listing.files.keys)
        val choice = listing.chooseAndFetch { wanted ->
            val missing = wanted.paths.mapNotNull(listing::remoteFile).filterNot { cache.has(commit, it.listed) }
            val lacksWeights = missing.any { it.listed.path in wanted.weights }
            if (lacksWeights || cache.isWritable(commit)) Download(cache, commit, missing, options).run()
        }
        return Snapshot(commit, choice, settingsFrom = listing.takeUnless { hasAll(commit, choice.settings) })
    }

    private fun notCached(): MissingFileException {
        val commit = cache.commitOf(request.revision)
        commit?.let { CachedChoice(request, cache, it).checkUnambiguous() }
        val revision = printable(request.revision)
        val message = "the cache lacks its weights at the revision '$revision', and the mode is offline (HF_HUB_OFFLINE)"
        val isUnlisted = commit != null && cache.listedPaths(commit) == null && cache.presentPaths(commit).isNotEmpty()
        val advice = "; only the Hub can tell which weights are meant, unless HubOptions.file names them".takeIf { isUnlisted }.orEmpty()
        return HubSupport.missing("${request.id}: $message$advice; the cache is ${settings.cache}", cache.folder.toString())
    }
}
