package dev.tensormap.hub.internal

import dev.tensormap.LimitExceededException
import dev.tensormap.MalformedFileException
import dev.tensormap.Metadata
import dev.tensormap.internal.HubSupport
import java.io.IOException
import java.net.URI
import java.security.MessageDigest
import java.time.Duration

/** A file of a commit. A large one's [etag] is the SHA-256 of its bytes, and another's is Git's hash of it. */
internal class ListedFile(val path: String, val size: Long, val etag: String, val isLarge: Boolean) {
    /** Fed with the file's bytes, it gives the [etag]. */
    fun startDigest(): MessageDigest = MessageDigest.getInstance(if (etag.length == SHA_1_DIGITS) "SHA-1" else "SHA-256").apply {
        if (!isLarge) update("blob $size\u0000".toByteArray())
    }
}

private const val SHA_1_DIGITS = 40

/** Where the bytes of a file are served, and the digest that the Hub says they have. */
internal class Location(val uri: URI, val linkedEtag: String?)

/** The Hub's calls about one repository. */
internal class Repository(private val request: Request, private val settings: Settings) {
    class Revision(val commit: String, val paths: Set<String>)

    private val id = request.id
    private val transport by lazy { Transport(settings) }

    fun retries(subject: String) = Retries(subject, settings.options.second)

    fun resolveRevision(): Revision {
        val (json, _) = getJson(URI("${settings.endpoint}/api/models/$id/revision/${percentEncoded(request.revision)}"))
        return parse(json) { answer ->
            val commit = requireNotNull((answer as? Metadata)?.getString("sha")?.takeIf(::isHash)) { "it has no commit hash" }
            val siblings = (answer["siblings"] as? List<*>).orEmpty().filterIsInstance<Metadata>()
            Revision(commit, siblings.mapNotNullTo(HashSet()) { it.getString("rfilename") })
        }
    }

    /** Every file of [commit], by its path. */
    fun listFiles(commit: String, retries: Retries): Map<String, ListedFile> = buildMap {
        var page: URI? = URI("${settings.endpoint}/api/models/$id/tree/$commit?recursive=true")
        val seen = HashSet<URI>()
        while (page != null) {
            val uri = page
            if (!seen.add(uri) || seen.size > MOST_PAGES) throw LimitExceededException("$id: the pages of its listing do not end")
            val (json, next) = retries.run { getJson(uri) }
            retries.noteProgress()
            val entries = parse(json) { answer -> requireNotNull(answer as? List<*>) { "it is not a list" }.mapNotNull(::listedFile) }
            entries.associateByTo(this) { it.path }
            page = next
        }
    }

    fun addressOf(commit: String, path: String): URI =
        URI("${settings.endpoint}/$id/resolve/$commit/${path.split('/').joinToString("/", transform = ::percentEncoded)}")

    /** Where the bytes at [uri] are served. It asks without a range, so that a signature covers them all. */
    fun locate(uri: URI, subject: String): Location {
        val reply = follow("HEAD", uri, null, subject, settings.metadataTimeout, staysOnHub = true)
        val target = if (reply.isRedirect) targetOf(reply, subject) else reply.uri.also { reply.body.forEach {} }
        return Location(target, reply.etag("X-Linked-Etag"))
    }

    /** A successful reply, which the caller closes. Once, [renew] may give another address in place of one that was refused. */
    fun get(uri: URI, range: LongRange?, subject: String, renew: (refused: URI) -> URI?): Reply =
        follow("GET", uri, range, subject, settings.downloadTimeout, renew = renew)

    /** With [staysOnHub], a redirect to another host is returned and not followed. */
    private fun follow(
        method: String,
        start: URI,
        range: LongRange?,
        subject: String,
        timeout: Duration,
        staysOnHub: Boolean = false,
        renew: (refused: URI) -> URI? = { null },
    ): Reply {
        var uri = start
        repeat(MOST_REDIRECTS + 1) {
            val reply = transport.send(method, uri, range, timeout)
            if (reply.status in 200..299) return reply
            if (reply.status in EXPIRED) {
                reply.close()
                renew(uri)?.let { return follow(method, it, range, subject, timeout) }
            }
            reply.use {
                if (!reply.isRedirect) throw refusal(reply, subject, request.revision, settings.token)
                // Reading the short body keeps the connection.
                reply.body.toByteArray(REDIRECT_BYTES)
            }
            uri = targetOf(reply, subject)
            if (staysOnHub && !transport.isHub(uri)) return reply
        }
        throw IOException("$subject: there are more than $MOST_REDIRECTS redirects")
    }

    private fun targetOf(redirect: Reply, subject: String): URI = redirect.header("Location")?.let { webAddress(it, redirect.uri) }
        ?: throw IOException("$subject: ${redirect.uri.host} redirects to something that is not a URL")

    /** The body, and the address of the next page. */
    private fun getJson(uri: URI): Pair<ByteArray, URI?> = follow("GET", uri, null, id, settings.metadataTimeout).use { reply ->
        val next = reply.header("Link")?.let(NEXT_PAGE::find)?.let {
            webAddress(it.groupValues[1], reply.uri) ?: throw IOException("$id: the next page of its listing is not at a URL")
        }
        reply.body.toByteArray(JSON_BYTES) to next
    }

    private fun <T> parse(json: ByteArray, read: (Any?) -> T): T {
        fun unexpected(failure: Exception) =
            IOException("$id: the answer of ${settings.endpoint.host} is not one of the Hub's: ${printable(failure.message.orEmpty())}")
        return try {
            // The core's parser takes only objects.
            read(HubSupport.parseJsonObject("{\"answer\":".toByteArray() + json + "}".toByteArray())["answer"])
        } catch (failure: MalformedFileException) {
            throw unexpected(failure)
        } catch (failure: IllegalArgumentException) {
            throw unexpected(failure)
        }
    }

    private fun listedFile(entry: Any?): ListedFile? {
        if (entry !is Metadata || entry.getString("type") != "file") return null
        val path = requireNotNull(entry.getString("path")) { "a file has no path" }
        val large = entry.getMetadata("lfs")
        val size = requireNotNull((large?.getLong("size") ?: entry.getLong("size"))?.takeIf { it >= 0 }) { "'$path' has no size" }
        return ListedFile(path, size, (large ?: entry).getString("oid").orEmpty(), isLarge = large != null)
    }

    private companion object {
        const val MOST_REDIRECTS = 20
        const val MOST_PAGES = 1000
        const val JSON_BYTES = 16 shl 20
        const val REDIRECT_BYTES = 1 shl 20

        /** What servers answer to a signed URL that has expired. */
        val EXPIRED = setOf(400, 401, 403, 404, 410)
        val NEXT_PAGE = Regex("""<([^<>]*)>\s*;\s*rel="?next\b""")
    }
}
