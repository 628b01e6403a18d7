package dev.tensormap.hub.server

import com.sun.net.httpserver.HttpExchange
import com.sun.net.httpserver.HttpServer
import java.io.IOException
import java.io.OutputStream
import java.net.InetAddress
import java.net.InetSocketAddress
import java.net.URI
import java.net.URLEncoder
import java.nio.file.Files
import java.nio.file.Path
import java.security.DigestInputStream
import java.security.MessageDigest
import java.util.HexFormat
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.CopyOnWriteArrayList
import java.util.concurrent.Executors
import java.util.concurrent.atomic.AtomicBoolean
import java.util.concurrent.atomic.AtomicInteger
import java.util.concurrent.atomic.AtomicLong
import kotlin.io.path.fileSize
import kotlin.io.path.inputStream
import kotlin.io.path.invariantSeparatorsPathString
import kotlin.io.path.isRegularFile

/**
 * Serves [folder] as the repository [ID], with the Hub's calls and headers. A large file redirects to a signed URL of a second
 * server, as it does to the Hub's CDN. Both listen on loopback.
 */
class LoopbackHub(private val folder: Path) : AutoCloseable {
    class Request(val exchange: HttpExchange, val isToCdn: Boolean) {
        val method: String = exchange.requestMethod
        val path: String = exchange.requestURI.path

        fun header(name: String): String? = exchange.requestHeaders.getFirst(name)

        fun answer(status: Int, vararg headers: Pair<String, String>, body: String = "") {
            for ((name, value) in headers) exchange.responseHeaders.add(name, value)
            val bytes = body.toByteArray()
            exchange.sendResponseHeaders(status, if (bytes.isEmpty()) -1 else bytes.size.toLong())
            if (bytes.isNotEmpty()) exchange.responseBody.write(bytes)
        }

        override fun toString() = "$method $path ${header("Range").orEmpty()}"
    }

    @Volatile var commit = "c0".repeat(20)

    @Volatile var latencyMilliseconds = 0L

    /** Of each connection. */
    @Volatile var bytesPerSecond = Long.MAX_VALUE

    @Volatile var ignoresRange = false

    /** It answers a longer range with only its start. */
    @Volatile var longestRangeBytes = Long.MAX_VALUE

    /** The ETag of every large file on the second server, which has its own kind. */
    @Volatile var cdnEtag = "first-version"

    /** Whether it adds to [requests], which a long run would fill the heap with. */
    @Volatile var keepsRequests = true

    /** A signed URL with another is refused, as an expired one is. */
    @Volatile var signature = "first-signature"

    /** Sees each request first, and returns whether it has answered it. */
    @Volatile var intercept: (Request) -> Boolean = { false }

    /** Sees each piece of a large file before it is sent, with its offset. It may change it, wait, or throw to break off. */
    @Volatile var tamper: (offset: Long, piece: ByteArray) -> Unit = { _, _ -> }

    val requests = CopyOnWriteArrayList<Request>()
    val sentBytes = AtomicLong()
    val mostAtOnce = AtomicInteger()

    private val atOnce = AtomicInteger()
    private val etags = ConcurrentHashMap<String, String>()
    private val threads = Executors.newCachedThreadPool { Thread(it).apply { isDaemon = true } }
    private val hub = start(isCdn = false)
    private val cdn = start(isCdn = true)

    val endpoint = addressOf(hub)

    fun etagOf(path: String): String = etags.computeIfAbsent(path) {
        val digest = MessageDigest.getInstance(if (isLarge(path)) "SHA-256" else "SHA-1")
        if (!isLarge(path)) digest.update("blob ${sizeOf(path)}\u0000".toByteArray())
        DigestInputStream(folder.resolve(path).inputStream(), digest).use { it.transferTo(OutputStream.nullOutputStream()) }
        HexFormat.of().formatHex(digest.digest())
    }

    /** For a file that is too large to digest. */
    fun presetEtag(path: String, etag: String) = etags.set(path, etag)

    /** After the folder's files have changed. */
    fun newCommit() {
        commit = "c1".repeat(20)
        etags.clear()
    }

    /** Answers the requests that [isMeant] picks with [status]. */
    fun failAlways(status: Int, vararg headers: Pair<String, String>, isMeant: (Request) -> Boolean = { true }) {
        intercept = { request -> isMeant(request).also { if (it) request.answer(status, *headers) } }
    }

    fun failOnce(status: Int, isMeant: (Request) -> Boolean) {
        val hasFailed = AtomicBoolean()
        failAlways(status) { isMeant(it) && !hasFailed.getAndSet(true) }
    }

    /** Ends the faults that were set up. */
    fun behave() {
        intercept = { false }
        tamper = { _, _ -> }
        longestRangeBytes = Long.MAX_VALUE
        forgetRequests()
    }

    fun forgetRequests() {
        requests.clear()
        sentBytes.set(0)
        mostAtOnce.set(0)
    }

    override fun close() {
        hub.stop(0)
        cdn.stop(0)
        threads.shutdownNow()
    }

    private fun addressOf(server: HttpServer) = URI("http://127.0.0.1:${server.address.port}")

    private fun start(isCdn: Boolean) = HttpServer.create(InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 256).apply {
        executor = threads
        createContext("/") { exchange ->
            val request = Request(exchange, isCdn)
            if (keepsRequests) requests.add(request)
            mostAtOnce.accumulateAndGet(atOnce.incrementAndGet(), ::maxOf)
            try {
                Thread.sleep(latencyMilliseconds)
                if (!intercept(request)) if (isCdn) serveSigned(request) else serve(request)
            } finally {
                atOnce.decrementAndGet()
            }
            // An exception leaves this out, and the server then drops the connection.
            exchange.close()
        }
        start()
    }

    private fun serve(request: Request) {
        val (call, revision, path) = CALL.matchEntire(request.path)?.destructured ?: return request.answer(401, ERROR to "RepoNotFound")
        when {
            revision != "main" && revision != commit -> request.answer(404, ERROR to "RevisionNotFound")
            call == "revision" -> request.answer(200, body = """{"id":"$ID","sha":"$commit","siblings":${paths().map(::sibling)}}""")
            call == "tree" -> servePage(request)
            !folder.resolve(path).isRegularFile() -> request.answer(404, ERROR to "EntryNotFound", "X-Repo-Commit" to commit)
            else -> resolve(request, path)
        }
    }

    private fun servePage(request: Request) {
        val page = request.exchange.requestURI.query.substringAfter("cursor=", "0").toInt()
        val pages = paths().chunked(PAGE_ENTRIES)
        val next = listOf("Link" to """<$endpoint${request.path}?recursive=true&cursor=${page + 1}>; rel="next"""").filter {
            page <
                pages.lastIndex
        }
        request.answer(200, *next.toTypedArray(), body = pages.getOrNull(page).orEmpty().map(::entry).toString())
    }

    private fun resolve(request: Request, path: String) {
        request.exchange.responseHeaders.add("X-Repo-Commit", commit)
        if (!isLarge(path)) return serveBytes(request.apply { exchange.responseHeaders.add("ETag", "\"${etagOf(path)}\"") }, path)
        val location = "${addressOf(cdn)}/${URLEncoder.encode(path, Charsets.UTF_8).replace("+", "%20")}?signature=$signature"
        request.answer(302, "Location" to location, "X-Linked-Etag" to "\"${etagOf(path)}\"", "X-Linked-Size" to "${sizeOf(path)}")
    }

    private fun serveSigned(request: Request) =
        if (request.exchange.requestURI.query == "signature=$signature") serveBytes(request, request.path.drop(1)) else request.answer(403)

    private fun serveBytes(request: Request, path: String) {
        val size = sizeOf(path)
        if (request.method == "HEAD") return request.answer(200, "Content-Length" to "$size")
        val range = request.header("Range")?.takeUnless { ignoresRange }?.removePrefix("bytes=")?.split('-')
        val start = range?.get(0)?.toLong() ?: 0
        val askedEnd = range?.get(1)?.toLongOrNull()?.plus(1)?.coerceAtMost(size) ?: size
        val end = if (range == null) askedEnd else start + minOf(askedEnd - start, longestRangeBytes)
        if (request.isToCdn) request.exchange.responseHeaders.add("ETag", "\"$cdnEtag\"")
        if (range != null) request.exchange.responseHeaders.add("Content-Range", "bytes $start-${end - 1}/$size")
        request.exchange.sendResponseHeaders(if (range == null) 200 else 206, if (end > start) end - start else -1)
        val began = System.nanoTime()
        folder.resolve(path).inputStream().use { file ->
            file.skipNBytes(start)
            for (offset in start until end step PIECE_BYTES) {
                val piece = ByteArray(minOf(PIECE_BYTES, end - offset).toInt())
                if (file.readNBytes(piece, 0, piece.size) < piece.size) throw IOException("$path has shrunk")
                if (request.isToCdn) tamper(offset, piece)
                val early = (offset + piece.size - start) * 1000 / bytesPerSecond - (System.nanoTime() - began) / 1_000_000
                if (early > 0) Thread.sleep(early)
                sentBytes.addAndGet(piece.size.toLong())
                request.exchange.responseBody.apply { write(piece) }.flush()
            }
        }
    }

    private fun paths(): List<String> = Files.walk(folder).use { all ->
        all.filter { it.isRegularFile() }.map { folder.relativize(it).invariantSeparatorsPathString }.sorted().toList()
    }

    private fun sibling(path: String) = """{"rfilename":"$path"}"""

    private fun entry(path: String): String {
        val digest = when {
            isLarge(path) -> """"oid":"${"0".repeat(40)}","lfs":{"oid":"${etagOf(path)}","size":${sizeOf(path)},"pointerSize":134}"""
            else -> """"oid":"${etagOf(path)}""""
        }
        return """{"type":"file","path":"$path","size":${sizeOf(path)},$digest}"""
    }

    private fun sizeOf(path: String) = folder.resolve(path).fileSize()

    private fun isLarge(path: String) = path.substringAfterLast('.') !in setOf("json", "txt", "md")

    companion object {
        const val ID = "owner/name"
        const val ERROR = "X-Error-Code"
        private const val PAGE_ENTRIES = 100
        private const val PIECE_BYTES = 64L shl 10
        private val CALL = Regex("(?:/api/models)?/$ID/(revision|tree|resolve)/([^/]+)/?(.*)")

        init {
            // The JDK's server otherwise holds a short body back for 40 ms.
            System.setProperty("sun.net.httpserver.nodelay", "true")
        }
    }
}
