package dev.tensormap.examples.llama

import com.sun.net.httpserver.HttpExchange
import com.sun.net.httpserver.HttpServer
import org.junit.jupiter.api.io.TempDir
import java.io.ByteArrayOutputStream
import java.io.IOException
import java.io.PrintStream
import java.net.InetSocketAddress
import java.nio.file.Path
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.name
import kotlin.io.path.readText
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith

class DownloadTest {
    @TempDir lateinit var downloads: Path

    private val progress = ByteArrayOutputStream()

    /** Downloads from a hub on loopback, which redirects as the real one does and then lets [answer] send the file. */
    private fun download(answer: HttpExchange.(name: String) -> Unit): Path {
        val hub = HttpServer.create(InetSocketAddress("127.0.0.1", 0), 0)
        hub.createContext("/$DEFAULT_MODEL/resolve/main/") { exchange ->
            exchange.responseHeaders.add("Location", "/blobs/" + exchange.requestURI.path.substringAfterLast('/'))
            exchange.use { it.sendResponseHeaders(307, -1) }
        }
        hub.createContext("/blobs/") { exchange -> exchange.use { it.answer(it.requestURI.path.substringAfterLast('/')) } }
        hub.start()
        try {
            return downloadedModel("http://127.0.0.1:${hub.address.port}", downloads, PrintStream(progress))
        } finally {
            hub.stop(0)
        }
    }

    private fun HttpExchange.send(body: String, announced: Int = body.length) {
        sendResponseHeaders(200, announced.toLong())
        responseBody.write(body.toByteArray())
        responseBody.flush()
    }

    private fun files() = downloads.resolve(DEFAULT_MODEL).listDirectoryEntries().associate { it.name to it.readText() }

    @Test
    fun `a download that is cut short leaves no file, and the next run fetches only the rest`() {
        val failure = assertFailsWith<IOException> { download { send("first", if (it == "model.safetensors") 100 else 5) } }
        assertContains(failure.message!!, "model.safetensors")
        assertEquals(mapOf("config.json" to "first", "tokenizer.json" to "first"), files())

        download { send("second") }
        assertEquals(mapOf("config.json" to "first", "tokenizer.json" to "first", "model.safetensors" to "second"), files())
        assertContains(progress.toString(), "model.safetensors: 100%")
    }

    @Test
    fun `a refusal names the file and the status`() {
        val failure = assertFailsWith<IOException> { download { sendResponseHeaders(404, -1) } }
        assertContains(failure.message!!, Regex("config.json.*404"))
        assertEquals(emptyMap(), files())
    }
}
