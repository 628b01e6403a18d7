package dev.tensormap.hub

import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.writeSafetensors
import java.io.IOException
import java.util.concurrent.CountDownLatch
import kotlin.io.path.fileSize
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

/** Warming keeps the ranges of a remote model on the disk. The weights are larger than what is kept in memory. */
class RemoteWarmingTest : HubFixture() {
    private val rows = 5000

    @Test
    fun `after a warming, products and reads make no request`() {
        addWeights(rows = rows.toLong())
        Hub.openRemote(ID, options()).use { model ->
            val warming = model.warm().apply { await() }
            val size = repository.resolve("model.safetensors").fileSize()
            assertEquals(size to size, warming.totalBytes to warming.bytesRead)

            hub.forgetRequests()
            val secondColumn = FloatArray(1024).also { it[1] = 1f }
            repeat(2) {
                val products = FloatArray(rows).also { model["t"].dotRows(secondColumn, it) }
                assertContentEquals(FloatArray(rows) { it * 1024f + 1 }, products)
            }
            assertEquals(size, model.warm().apply { await() }.bytesAlreadyResident)
            assertCounts(model, rows)
            assertEquals(emptyList(), hub.requests)
        }
    }

    @Test
    fun `a view warms its own bytes, and a read may cross from them to others`() {
        writeSafetensors(repository.resolve("model.safetensors"), counting("other", 1000, 1024), counting("t", rows.toLong(), 1024))
        Hub.openRemote(ID, options()).use { model ->
            val share = model["t"].narrow(0, 1000, 2000)
            hub.forgetRequests()
            assertEquals(share.sizeInBytes, share.warm().apply { await() }.bytesRead)
            assertContentEquals(FloatArray(2000 * 1024) { 1000 * 1024f + it }, share.toFloatArray())
            // The short piece at either end of a block may bring some more with it.
            assertTrue(hub.sentBytes.get() < share.sizeInBytes + 300_000, "${hub.sentBytes}")
            assertCounts(model, rows)
        }
    }

    @Test
    fun `one warming covers the shards that are cached and those that are not`() {
        addShards(2)
        PythonCache(home.resolve("hub"), repository, hub).add(listOf("model-00001-of-00002.safetensors"))
        Hub.openRemote(ID, options()).use { model ->
            val warming = model.warm().apply { await() }
            assertEquals(model.shards.sumOf { repository.resolve(it.fileName).fileSize() }, warming.totalBytes)
            assertEquals(1.0, warming.progress)
        }
    }

    @Test
    fun `a warming that fails says why, and closing cancels one that waits`() {
        addWeights(rows = rows.toLong())
        val model = Hub.openRemote(ID, options())
        hub.failAlways(500)
        assertMentions(assertFailsWith<IOException> { model.warm().await() }, "model.safetensors")

        hub.behave()
        val (started, released) = List(2) { CountDownLatch(1) }
        hub.tamper = { _, _ -> started.countDown().also { released.await() } }
        val warming = model.warm()
        started.await()
        model.close()
        released.countDown()
        warming.await()
        assertTrue(warming.isCancelled)
    }
}
