package dev.tensormap.hub

import dev.tensormap.Checkpoint
import dev.tensormap.DigestMismatchException
import dev.tensormap.MissingFileException
import dev.tensormap.hub.internal.Options
import dev.tensormap.support.assertMentions
import dev.tensormap.support.collectUntil
import dev.tensormap.support.inOwnLoader
import org.junit.jupiter.api.condition.EnabledOnOs
import org.junit.jupiter.api.condition.OS
import java.io.IOException
import java.nio.file.Path
import java.nio.file.attribute.PosixFilePermissions
import java.util.concurrent.CompletableFuture
import java.util.concurrent.CountDownLatch
import java.util.function.Consumer
import kotlin.io.path.copyTo
import kotlin.io.path.createParentDirectories
import kotlin.io.path.deleteExisting
import kotlin.io.path.fileSize
import kotlin.io.path.getPosixFilePermissions
import kotlin.io.path.isSymbolicLink
import kotlin.io.path.readBytes
import kotlin.io.path.readSymbolicLink
import kotlin.io.path.readText
import kotlin.io.path.writeBytes
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertTrue

/** The cache's layout is huggingface_hub's, and `make interop` has that library read it. */
class CacheTest : HubFixture() {
    @Test
    @EnabledOnOs(OS.LINUX, OS.MAC, disabledReason = "Windows may have no symbolic links")
    fun `blobs, links, references and locks lie where Python looks`() {
        addModel()
        Hub.download(ID, options())
        val etags = listOf("config.json", "model.safetensors").associateWith(hub::etagOf)
        assertEquals(etags.values.toSet(), filesIn(cached.resolve("blobs")))
        for ((name, etag) in etags) assertEquals(Path.of("../../blobs/$etag"), snapshot.resolve(name).readSymbolicLink())
        assertEquals(hub.commit, cached.resolve("refs/main").readText())
        val locks = home.resolve("hub/.locks/models--owner--name")
        assertEquals(etags.values.map { "$it.lock" }.toSet(), filesIn(locks))
        for (lock in filesIn(locks)) assertEquals("rw-rw-r--", PosixFilePermissions.toString(locks.resolve(lock).getPosixFilePermissions()))
    }

    @Test
    fun `without links the files themselves lie in the snapshot`() {
        addModel()
        addText("tokenizer_config.json", repository.resolve("config.json").readText())
        assertCounts(Hub.open(ID, options("HF_HUB_DISABLE_SYMLINKS" to "1")), 4)
        assertEquals(filesIn(repository), filesIn(snapshot))
        assertTrue(filesIn(snapshot).none { snapshot.resolve(it).isSymbolicLink() })
        assertEquals(emptySet(), filesIn(cached.resolve("blobs")))
    }

    @Test
    fun `a cached model takes one request, and none offline or by its commit`() {
        addShards(3)
        addText("config.json")
        addText("pytorch_model.bin.index.json")
        Hub.download(ID, options())
        // The second time, it is as if Python had filled the cache.
        repeat(2) {
            hub.forgetRequests()
            assertCounts(Hub.open(ID, options()), 4, "t1")
            assertEquals(1, hub.requests.size, "${hub.requests}")
            assertCounts(Hub.open(ID, options("HF_HUB_OFFLINE" to "yes")), 4, "t1")
            assertCounts(Hub.openRemote(ID, options("TRANSFORMERS_OFFLINE" to "1")), 4, "t1")
            assertCounts(Hub.open(ID, options().revision(hub.commit)), 4, "t1")
            assertEquals(1, hub.requests.size, "${hub.requests}")
            cached.resolve(".tensormap").toFile().deleteRecursively()
        }
    }

    @Test
    fun `offline, a model that is absent or incomplete is called so`() {
        addShards(2)
        assertMentions(assertFailsWith<MissingFileException> { Hub.open(ID, options().offline(true)) }, ID, "offline")
        Hub.download(ID, options()).resolve("model-00002-of-00002.safetensors").deleteExisting()
        assertFailsWith<MissingFileException> { Hub.open(ID, options().offline(true)) }
        assertCounts(Hub.open(ID, options()), 4, "t2")
    }

    @Test
    fun `the cache serves when the Hub is down`() {
        addModel()
        Hub.download(ID, options())
        hub.forgetRequests()
        hub.intercept = { request -> true.also { request.answer(503) } }
        assertCounts(Hub.open(ID, options()), 4)
        assertEquals(1, hub.requests.size)
        hub.close()
        assertCounts(Hub.open(ID, options()), 4)
    }

    @Test
    fun `a branch that has moved is followed, and one that cannot be fetched leaves the old snapshot`() {
        addModel()
        Hub.download(ID, options())
        addWeights(rows = 6)
        hub.newCommit()
        hub.tamper = { _, _ -> throw IOException("broken") }
        assertFailsWith<IOException> { Hub.download(ID, options()) }
        assertCounts(Hub.open(ID, options().offline(true)), 4)
        hub.tamper = { _, _ -> }
        assertCounts(Hub.open(ID, options()), 6)
        assertCounts(Hub.open(ID, options().offline(true)), 6)
    }

    @Test
    fun `threads that want the same file fetch it once`() {
        addModel(rows = 1000)
        hub.bytesPerSecond = 4_000_000
        val opens = List(4) { CompletableFuture.supplyAsync({ Hub.open(ID, options()) }, { Thread(it).start() }) }
        for (open in opens) assertCounts(open.get(), 1000)
        assertEquals(filesIn(repository).sumOf { repository.resolve(it).fileSize() }, hub.sentBytes.get())
    }

    @Test
    @EnabledOnOs(OS.LINUX, disabledReason = "it needs the flock command")
    fun `a download waits for the lock that Python takes`() {
        addWeights()
        val lock = home.resolve("hub/.locks/models--owner--name/${hub.etagOf("model.safetensors")}.lock").createParentDirectories()
        val holder = ProcessBuilder("flock", "$lock", "sh", "-c", "echo held; read line").start()
        assertEquals("held", holder.inputReader().readLine())
        val isWaiting = CountDownLatch(1)
        val watched = options().progress { _, _ -> isWaiting.countDown() }
        val download = CompletableFuture.supplyAsync({ Hub.download(ID, watched) }, { Thread(it).start() })
        isWaiting.await()
        // The holder of the lock finishes its own download.
        repository.resolve("model.safetensors").copyTo(cached.resolve("blobs/${hub.etagOf("model.safetensors")}").createParentDirectories())
        holder.outputStream.close()
        assertCounts(Checkpoint.open(download.get()), 4)
        assertFalse(hub.requests.any { it.isToCdn })
    }

    @Test
    @EnabledOnOs(OS.LINUX, OS.MAC, disabledReason = "Windows may have no symbolic links")
    fun `verify checks each blob against the hash that names it`() {
        addShards(2)
        addText("config.json", """{"hidden_size": 1024}""")
        val verification = Hub.open(ID, options()).use { it.verify() }
        assertEquals(2 to 0, verification.verifiedCount to verification.unverifiedCount)
        for (name in listOf("config.json", "model-00002-of-00002.safetensors")) {
            val blob = cached.resolve("blobs/${hub.etagOf(name)}")
            val sound = blob.readBytes()
            blob.writeBytes(sound.copyOf().also { it[it.size - 2]++ })
            for (model in listOf(Hub.open(ID, options()), Hub.openRemote(ID, options()), Checkpoint.open(snapshot))) {
                // Reading a tensor does not hash its whole file.
                model["t2"].toFloatArray()
                model.use { assertMentions(assertFailsWith<DigestMismatchException> { it.verify() }, name, hub.etagOf(name)) }
            }
            blob.writeBytes(sound)
        }
    }

    @Test
    fun `a class loader that has used the Hub can be collected`() {
        addModel()
        val loader = inOwnLoader<Consumer<Map<String, String>>>(Client::class) { it.accept(environment()) }
        assertTrue(collectUntil { loader.get() == null })
    }

    class Client : Consumer<Map<String, String>> {
        override fun accept(environment: Map<String, String>) {
            Hub.openRemote(ID, HubOptions(Options(environment = environment))).use { check(it["t"].toFloatArray()[1] == 1f) }
        }
    }

    @Test
    fun `no path, etag or commit from the server leads outside the cache`() {
        val hash = "a".repeat(40)

        fun refusal(call: String, body: String): IOException {
            hub.intercept = { request -> ("/$call/" in request.path).also { if (it) request.answer(200, body = body) } }
            return assertFailsWith<IOException> { Hub.download(ID, options()) }
        }

        fun file(path: String, oid: String) = """[{"type": "file", "path": "$path", "size": 16464, "oid": "$oid"}]"""
        addWeights()
        for (path in listOf("../../../../model.safetensors", "/model.safetensors", "C:model.safetensors", "..\\\\model.safetensors")) {
            assertMentions(refusal("tree", file(path, hash)), "outside")
        }
        assertMentions(refusal("tree", file("model.safetensors", "../../../../blob")), "hash")
        assertMentions(refusal("revision", """{"sha": "../../../x", "siblings": []}"""), "commit")
        assertMentions(refusal("revision", "<html>"), "not one of the Hub's")
        assertEquals(setOf("repository/model.safetensors"), filesIn(scratch).filterNot { ".tensormap/" in it }.toSet())
    }

    @Test
    fun `a full disk is found out first`() {
        val body = """[{"type": "file", "path": "model.safetensors", "size": 9000000000000, "oid": "${"a".repeat(40)}"}]"""
        hub.intercept = { request -> ("/tree/" in request.path).also { if (it) request.answer(200, body = body) } }
        assertMentions(assertFailsWith<IOException> { Hub.download(ID, options()) }, "9.0 TB", "free")
        assertTrue(hub.requests.none { "/resolve/" in it.path })
    }
}
