package dev.tensormap.hub

import dev.tensormap.Checkpoint
import dev.tensormap.hub.internal.Options
import dev.tensormap.hub.server.LoopbackHub
import dev.tensormap.hub.server.LoopbackHub.Companion.ERROR
import org.junit.jupiter.api.BeforeEach
import org.junit.jupiter.api.DynamicTest.dynamicTest
import org.junit.jupiter.api.TestFactory
import java.io.IOException
import java.nio.file.Files
import java.time.Duration
import kotlin.io.path.name
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals

/** Every state of the cache times every kind of reply. A call gives the weights that it asks for, or an exception. */
class CacheStatesTest : HubFixture() {
    /** Each set of weights has its own number of [rows]. */
    private enum class Wanted(val files: List<String>, val rows: Int, val select: HubOptions.() -> HubOptions) {
        DEFAULT(listOf("model.safetensors"), 1, { this }),
        VARIANT(listOf("model.fp16.safetensors"), 2, { variant("fp16") }),
        NUMBERED(listOf("ema-1-of-2.safetensors", "ema-2-of-2.safetensors"), 3, { file("ema-2-of-2.safetensors") }),
    }

    private inner class State(
        val name: String,
        /** Whether it has the wanted weights and their config. */
        val hasModel: Boolean = false,
        val hasWeights: Boolean = hasModel,
        val isReadOnly: Boolean = false,
        val fill: PythonCache.(Wanted) -> Unit,
    )

    private class Reply(
        val name: String,
        /** Whether the Hub gives everything to a client that retries. */
        val works: Boolean = false,
        /** Whether it says that the branch is gone, so that its cached commit is no longer what was asked for. */
        val retiresBranch: Boolean = false,
        val isOffline: Boolean = false,
        val arrange: LoopbackHub.() -> Unit = {},
    )

    private fun othersThan(wanted: Wanted) = (Wanted.entries - wanted).flatMap { it.files } + PICKLE

    private val states = listOf(
        State("empty") {},
        State("ours", hasModel = true) { Hub.download(ID, optionsFor(this, it)) },
        State("ours, other variants") { wanted -> for (other in Wanted.entries - wanted) Hub.download(ID, optionsFor(this, other)) },
        State("the config alone") { add(CONFIG) },
        State("the weights alone", hasWeights = true) { add(it.files) },
        State("all but the last weights file") { add(CONFIG + it.files.dropLast(1) + othersThan(it)) },
        State("the pickle") { add(CONFIG + PICKLE) },
        State("one other variant") { add(CONFIG + Wanted.entries[(it.ordinal + 1) % Wanted.entries.size].files) },
        State("the pickle, with Python's listing") { add(CONFIG + PICKLE).also { addListing() } },
        State("Python's", hasModel = true) { add(CONFIG + it.files) },
        State("Python's, with every variant", hasModel = true) { add(CONFIG + it.files + othersThan(it)) },
        State("Python's, with its listing", hasModel = true) { add(CONFIG + it.files).also { addListing() } },
        State("read-only", hasModel = true, isReadOnly = true) { add(CONFIG + it.files) },
        State("read-only, the weights alone", hasWeights = true, isReadOnly = true) { add(it.files) },
        State("read-only, other variants", isReadOnly = true) { add(CONFIG + othersThan(it)) },
    )

    private val replies = listOf(
        Reply("sound", works = true),
        Reply("one 429", works = true) { failOnce(429) { true } },
        Reply("one 520 for a file", works = true) { failOnce(520) { it.isToCdn } },
        Reply("one 400 for a signed URL", works = true) { failOnce(400) { it.isToCdn } },
        Reply("short ranges", works = true) { longestRangeBytes = 5000 },
        Reply("offline", isOffline = true),
        Reply("401") { failAlways(401) },
        Reply("403") { failAlways(403) },
        Reply("429") { failAlways(429) },
        Reply("522") { failAlways(522) },
        Reply("522 for the listing") { failAlways(522) { "/tree/" in it.path } },
        Reply("a web page") { intercept = { request -> true.also { request.answer(200, body = "<html>") } } },
        Reply("no answer") { intercept = { throw IOException("broken") } },
        Reply("gated") { failAlways(401, ERROR to "GatedRepo") { "/resolve/" in it.path } },
        Reply("wrong bytes") { tamper = { _, piece -> piece[piece.lastIndex]++ } },
        Reply("no such revision", retiresBranch = true) { failAlways(404, ERROR to "RevisionNotFound") { "/main" in it.path } },
    )

    @BeforeEach
    fun publish() {
        for (wanted in Wanted.entries) {
            for ((number, file) in wanted.files.withIndex()) addWeights(file, wanted.rows.toLong(), name = "t$number")
        }
        // The content of a file decides its format.
        addWeights(PICKLE[0], rows = 4, name = "t0")
        addText(CONFIG[0], """{"hidden_size": 1024}""")
        addText("tokenizer.json", """{"version": "1.0"}""")
    }

    @TestFactory
    fun `the right weights or an exception`() = states.flatMap { state ->
        replies.map { reply ->
            dynamicTest("${state.name}; ${reply.name}") {
                for (wanted in Wanted.entries) {
                    for (isPinned in listOf(false, true)) check(state, reply, wanted, isPinned)
                }
            }
        }
    }

    private fun check(state: State, reply: Reply, wanted: Wanted, isPinned: Boolean) {
        hub.behave()
        val cache = PythonCache(Files.createTempDirectory(scratch, "cache"), repository, hub).apply { state.fill(this, wanted) }
        val options = optionsFor(cache, wanted).offline(reply.isOffline).revision(if (isPinned) hub.commit else "main")
        val isServedByCache = state.hasModel && (isPinned || !reply.retiresBranch)

        fun attempt(call: String, mustOpen: Boolean, open: () -> Checkpoint) {
            reply.arrange(hub)
            val case = "$call of $wanted at ${if (isPinned) "its commit" else "main"}"
            try {
                open().use { assertIs(wanted, it, hasConfig = mustOpen, case) }
            } catch (failure: IOException) {
                if (mustOpen) throw AssertionError("$case must open", failure)
            }
        }

        cache.readOnlyIf(state.isReadOnly) {
            // The first writes nothing, so the second meets the same state.
            attempt("openRemote", mustOpen = reply.works || isServedByCache) { Hub.openRemote(ID, options) }
            val canFetch = reply.works && (state.hasWeights || !state.isReadOnly)
            attempt("open", mustOpen = canFetch || isServedByCache) { Hub.open(ID, options) }
        }
    }

    private fun assertIs(wanted: Wanted, model: Checkpoint, hasConfig: Boolean, case: String) {
        assertEquals(wanted.files, model.shards.map { it.name }, case)
        for (number in wanted.files.indices) {
            assertContentEquals(FloatArray(wanted.rows * 1024, Int::toFloat), model["t$number"].toFloatArray(), case)
        }
        if (hasConfig) assertEquals(1024, model.config?.getLong("hidden_size"), case)
    }

    private fun optionsFor(cache: PythonCache, wanted: Wanted) =
        HubOptions(Options(environment = environment(), second = Duration.ZERO)).cache(cache.root).connections(1).run(wanted.select)

    private companion object {
        val CONFIG = listOf("config.json")
        val PICKLE = listOf("pytorch_model.bin")
    }
}
