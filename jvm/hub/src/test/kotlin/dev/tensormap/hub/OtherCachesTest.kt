package dev.tensormap.hub

import dev.tensormap.MissingFileException
import dev.tensormap.support.FIXTURES
import dev.tensormap.support.assertMentions
import java.io.IOException
import kotlin.io.path.deleteExisting
import kotlin.io.path.exists
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertTrue

/** Caches that Python or an earlier release has filled. */
class OtherCachesTest : HubFixture() {
    private val python get() = PythonCache(home.resolve("hub"), repository, hub)

    /** Release 0.1.0 downloaded `cache` from `repository`. It took neither the licence nor `1_Pooling`. */
    private fun copyReleasedCache() {
        val stored = FIXTURES.resolveSibling("hub/0.1.0")
        stored.resolve("repository").toFile().copyRecursively(repository.toFile())
        stored.resolve("cache").toFile().copyRecursively(home.resolve("hub").toFile())
    }

    @Test
    fun `what release 0_1_0 recorded opens without the Hub`() {
        copyReleasedCache()
        // Only the record shows that the repository has no better weights than these.
        assertTrue(snapshot.resolve("voice.safetensors").exists())
        assertCounts(Hub.open(ID, options().offline(true)), 1)
        hub.failAlways(401)
        assertCounts(Hub.open(ID, options()), 1)
        assertCounts(Hub.open(ID, options().revision(hub.commit)), 1)
        assertEquals(snapshot, Hub.download(ID, options()))
    }

    @Test
    fun `what release 0_1_0 left out is fetched, and no weights are`() {
        copyReleasedCache()
        assertEquals(filesIn(repository), filesIn(Hub.download(ID, options())))
        val fetched = hub.requests.filter { "/resolve/" in it.path }.map { it.path.substringAfter("${hub.commit}/") }
        assertEquals(setOf("LICENSE", "1_Pooling/config.json"), fetched.toSet())
    }

    @Test
    fun `a companion that cannot be fetched fails a download, and not an open`() {
        copyReleasedCache()
        hub.failAlways(500) { it.path.endsWith("LICENSE") }
        assertMentions(assertFailsWith<IOException> { Hub.download(ID, options()) }, "LICENSE")
        assertCounts(Hub.open(ID, options()), 1)
    }

    @Test
    fun `offline, a pickle opens once the cache shows that there are no safetensors`() {
        addWeights("pytorch_model.bin")
        addText("config.json")
        python.add(listOf("config.json", "pytorch_model.bin"))
        val offline = options().offline(true)
        assertMentions(assertFailsWith<MissingFileException> { Hub.open(ID, offline) }, "HubOptions.file")
        assertCounts(Hub.open(ID, offline.file("pytorch_model.bin")), 4)

        python.addListing()
        assertCounts(Hub.open(ID, offline), 4)
        cached.resolve("trees/${hub.commit}.json").deleteExisting()
        python.addAbsent(listOf("model.safetensors", "model.safetensors.index.json"))
        assertCounts(Hub.open(ID, offline), 4)
    }

    @Test
    fun `the weights that the config names open, whichever Python has fetched`() {
        addWeights(rows = 2)
        addWeights("tuned.safetensors", rows = 3)
        addText("config.json", """{"transformers_weights": "tuned.safetensors"}""")
        val offline = options().offline(true)
        for (fetched in listOf("model.safetensors", "config.json")) {
            python.add(listOf(fetched))
            assertFailsWith<MissingFileException> { Hub.open(ID, offline) }
        }
        python.add(listOf("tuned.safetensors"))
        assertCounts(Hub.open(ID, offline), 3)
        assertCounts(Hub.open(ID, options().file("model.safetensors")), 2)
    }

    @Test
    fun `a read-only cache that lacks the config gives mapped weights, and the config from the Hub`() {
        addModel()
        python.add(listOf("model.safetensors"))
        python.readOnlyIf(true) {
            Hub.open(ID, options()).use { model ->
                assertEquals(snapshot, model.folder)
                assertEquals(1f, model.loadTensorStorageMapped("t").byteBuffer().getFloat(4))
                assertEquals(1024, model.config?.getLong("hidden_size"))
            }
        }
        assertFalse(hub.requests.any { it.isToCdn })
    }
}
