package dev.tensormap.hub

import dev.tensormap.Checkpoint
import dev.tensormap.DigestMismatchException
import dev.tensormap.support.QUANTIZED
import dev.tensormap.support.Stored
import dev.tensormap.support.assertMentions
import dev.tensormap.support.bf16
import dev.tensormap.support.writeSafetensors
import java.io.IOException
import java.util.concurrent.CountDownLatch
import kotlin.io.path.exists
import kotlin.io.path.fileSize
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertNull
import kotlin.test.assertTrue

/** Reading by range. */
class RemoteTest : HubFixture() {
    private fun rangeRequests() = hub.requests.count { it.isToCdn }

    @Test
    fun `three rows of a 4_7 GB table transfer under 2 MB`() {
        val length = 8960
        val rows = intArrayOf(262_143, 7, 131_072)
        val pieces = rows.withIndex().associate { (position, row) -> 2L * row * length to bf16(FloatArray(length) { position + 1f }) }
        writeSafetensors(repository.resolve("model.safetensors"), Stored("t", "BF16", listOf(262_144, 8960), 2L * 262_144 * length, pieces))
        val size = repository.resolve("model.safetensors").fileSize()
        // The server would take long to work out the true digest.
        hub.presetEtag("model.safetensors", "a".repeat(64))
        Hub.openRemote(ID, options()).use { model ->
            val floats = FloatArray(3 * length).also { model["t"].gatherRows(rows, it) }
            assertContentEquals(FloatArray(3 * length) { it / length + 1f }, floats)
            assertNull(model.folder)
            assertFalse(model["t"].isFileBacked)
            assertMentions(assertFailsWith<UnsupportedOperationException> { model.loadTensorStorageMapped("t") }, "model.safetensors")
        }
        assertTrue(hub.sentBytes.get() < 500_000, "${hub.sentBytes} of $size")
        assertFalse(home.exists())
    }

    @Test
    fun `nearby rows share a request, and distant ones run side by side`() {
        addWeights(rows = 4000)
        Hub.openRemote(ID, options()).use { model ->
            fun gather(rows: IntArray) {
                hub.forgetRequests()
                val floats = FloatArray(rows.size * 1024).also { model["t"].gatherRows(rows, it) }
                assertContentEquals(FloatArray(floats.size) { rows[it / 1024] * 1024f + it % 1024 }, floats)
            }
            gather(intArrayOf(1010, 1000, 1004, 1002, 1004))
            assertEquals(1, rangeRequests())

            val together = CountDownLatch(8)
            hub.tamper = { _, _ -> together.apply { countDown() }.await() }
            gather(IntArray(8) { 3900 - 300 * it })
            assertEquals(8, rangeRequests())

            // More than the reader keeps.
            gather(IntArray(6000) { Random(it).nextInt(4000) })
        }
    }

    @Test
    fun `shards are listed side by side, with one range for each`() {
        addShards(163)
        val together = CountDownLatch(16)
        hub.tamper = { _, _ -> together.apply { countDown() }.await() }
        Hub.openRemote(ID, options()).use { assertEquals(163, it.tensors.size) }
        assertEquals(163, rangeRequests())
    }

    @Test
    fun `a whole tensor is transferred once`() {
        addWeights(rows = 4000)
        assertCounts(Hub.openRemote(ID, options()), 4000)
        assertTrue(hub.sentBytes.get() < 17_000_000, "${hub.sentBytes}")
        assertTrue(rangeRequests() < 30, "${hub.requests}")
    }

    @Test
    fun `a quantised model gives its true weights`() {
        val case = QUANTIZED.resolve("awq-gemm-sharded")
        case.toFile().copyRecursively(repository.toFile())
        Checkpoint.open(case.resolve("expected.npz")).use { expected ->
            Hub.openRemote(ID, options()).dequantized().use { model ->
                assertEquals("awq", model.config?.getMetadata("quantization_config")?.getString("quant_method"))
                for (tensor in expected.stream()) assertContentEquals(tensor.toFloatArray(), model[tensor.name].toFloatArray())
            }
        }
    }

    @Test
    fun `a file that changes on the server gives no bytes of its new version`() {
        addWeights(rows = 1000)
        Hub.openRemote(ID, options()).use { model ->
            hub.cdnEtag = "second-version"
            assertMentions(assertFailsWith<IOException> { model["t"].toFloatArray() }, "model.safetensors", "changed")
        }
        // Here only the Hub's own header tells, when the signature is renewed.
        Hub.openRemote(ID, options()).use { model ->
            hub.presetEtag("model.safetensors", "b".repeat(64))
            hub.signature = "second-signature"
            assertMentions(assertFailsWith<IOException> { model["t"].toFloatArray() }, "model.safetensors", "changed")
        }
    }

    @Test
    fun `a config of any length is checked against its digest`() {
        addWeights()
        for (padding in listOf(0, 300_000, 5_000_000)) {
            val config = """{"hidden_size": 1024}""" + " ".repeat(padding)
            addText("config.json", config)
            hub.newCommit()
            hub.behave()
            Hub.openRemote(ID, options()).use { assertEquals(1024, it.config?.getLong("hidden_size")) }
            // The server goes on listing the old digest.
            addText("config.json", config.replace("1024", "4096"))
            assertMentions(assertFailsWith<DigestMismatchException> { Hub.openRemote(ID, options()).use { it.config } }, "config.json")
        }
    }

    @Test
    fun `ranges that come in parts, and a signature that is refused with 400, are got over`() {
        addWeights(rows = 1000)
        hub.longestRangeBytes = 100_000
        val model = Hub.openRemote(ID, options())
        hub.signature = "second-signature"
        hub.failAlways(400) { it.isToCdn && "second-signature" !in it.exchange.requestURI.query }
        assertCounts(model, 1000)
        assertCounts(Hub.open(ID, options()), 1000)
    }

    @Test
    fun `a read that fails says why, and can be tried again`() {
        addWeights(rows = 1000)
        val model = Hub.openRemote(ID, options())
        hub.ignoresRange = true
        assertMentions(assertFailsWith<IOException> { model["t"].toFloatArray() }, "model.safetensors", "ignores Range")
        hub.ignoresRange = false
        hub.intercept = { request -> request.isToCdn.also { if (it) request.answer(206, "Content-Range" to "bytes 0-3/4", body = "abcd") } }
        assertMentions(assertFailsWith<IOException> { model["t"].toFloatArray() }, "bytes 0-3/4")
        hub.intercept = { false }
        hub.signature = "second-signature"
        assertCounts(model, 1000)
        assertFailsWith<IllegalStateException> { model["t"] }
    }
}
