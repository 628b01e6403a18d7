package dev.tensormap.hub

import dev.tensormap.AmbiguousCheckpointException
import dev.tensormap.Checkpoint
import dev.tensormap.MissingFileException
import dev.tensormap.hub.server.LoopbackHub
import dev.tensormap.support.FIXTURES
import dev.tensormap.support.assertMentions
import dev.tensormap.support.fixtureCases
import dev.tensormap.support.readJson
import dev.tensormap.support.sha256
import org.junit.jupiter.api.DynamicTest.dynamicTest
import org.junit.jupiter.api.TestFactory
import java.nio.file.Files
import kotlin.io.path.exists
import kotlin.io.path.isDirectory
import kotlin.io.path.name
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

/** Which files of a repository are fetched. */
class ChoosingTest : HubFixture() {
    @Test
    fun `one set of weights comes with the model's other files, and with no other copy of the weights`() {
        addShards(3)
        val settings = setOf("config.json", "generation_config.json", "1_Pooling/config.json", "README.md", "LICENSE", "modeling.py")
        val wanted = settings + setOf("tokenizer.json", "tokenizer.model", "tekken.json", "merges.txt", "chat_template.jinja")
        val others =
            listOf("pytorch_model.bin", "pytorch_model.bin.index.json", "tf_model.h5", "optimizer.pt", "onnx/model.onnx", "logo.png")
        for (path in wanted + others) addText(path)
        val folder = Hub.download(ID, options())
        assertEquals(snapshot, folder)
        assertEquals(wanted + "model.safetensors.index.json" + (1..3).map { "model-0000$it-of-00003.safetensors" }, filesIn(folder))
        assertCounts(Checkpoint.open(folder), 4, "t3")
    }

    @Test
    fun `several sets are listed with their sizes, and nothing is fetched`() {
        addWeights("tiny-Q4_K.gguf", rows = 250)
        addWeights("tiny-Q4_K_M.gguf", rows = 500)
        val failure = assertFailsWith<AmbiguousCheckpointException> { Hub.download(ID, options()) }
        assertMentions(failure, "tiny-Q4_K.gguf: 1.0 MB", "tiny-Q4_K_M.gguf: 2.0 MB", "variant")
        assertEquals(listOf("tiny-Q4_K.gguf", "tiny-Q4_K_M.gguf"), failure.choices.map { it.name })
        assertTrue(hub.sentBytes.get() < 300_000 && !cached.resolve("blobs").exists())

        assertCounts(Hub.open(ID, options().variant("q4_k")), 250)
        assertCounts(Hub.open(ID, options().file("tiny-Q4_K_M.gguf")), 500)
        assertCounts(Hub.open("hf://$ID@main/tiny-Q4_K.gguf", options()), 250)
        assertMentions(assertFailsWith<MissingFileException> { Hub.open(ID, options().variant("Q8_0")) }, "Q8_0", ID)
        assertMentions(assertFailsWith<MissingFileException> { Hub.open(ID, options().file("other.gguf")) }, "other.gguf")
    }

    @Test
    fun `a variant and the default are told apart, also once both are cached`() {
        addModel(rows = 8)
        addShards(2, stem = "model.fp16", index = "model.safetensors.index.fp16.json")
        repeat(2) {
            assertCounts(Hub.open(ID, options().variant("fp16")), 4, "t2")
            assertCounts(Hub.open(ID, options().revision(hub.commit)), 8)
        }
    }

    @Test
    fun `the weights that the config names are fetched, and a name that leads nowhere is refused`() {
        addWeights(rows = 2)
        addText("config.json", """{"transformers_weights": "tuned.safetensors"}""")
        for (open in listOf({ Hub.openRemote(ID, options()) }, { Hub.open(ID, options()) })) {
            assertMentions(assertFailsWith<MissingFileException> { open() }, "tuned.safetensors")
        }
        addWeights("tuned.safetensors", rows = 3)
        addWeights("model.fp16.safetensors", rows = 5)
        hub.newCommit()
        assertCounts(Hub.open(ID, options()), 3)
        assertEquals(setOf("config.json", "tuned.safetensors"), filesIn(snapshot))
        assertCounts(Hub.open(ID, options().variant("fp16")), 5)
    }

    @Test
    fun `a subfolder's weights come with its config and the root's`() {
        addText("model_index.json")
        for (part in listOf("unet", "vae")) {
            addWeights("$part/diffusion_pytorch_model.safetensors")
            addText("$part/config.json", """{"part": "$part"}""")
        }
        assertMentions(assertFailsWith<AmbiguousCheckpointException> { Hub.open(ID, options()) }, "unet: 16.5 kB", "vae")
        Hub.open(ID, options().subfolder("vae")).use { assertEquals("vae", it.config?.getString("part")) }
        assertEquals(setOf("model_index.json", "vae/config.json", "vae/diffusion_pytorch_model.safetensors"), filesIn(snapshot))
    }

    @Test
    fun `names that need escaping stay names`() {
        val name = "a b/ü#1+%41&.safetensors"
        addWeights(name, rows = 600)
        assertCounts(Hub.openRemote(ID, options().file(name)), 600)
        assertCounts(Hub.open(ID, options().file(name)), 600)
        assertEquals(setOf(name), filesIn(snapshot))
    }

    @Test
    fun `what is not an id, a revision or a path is refused before any request`() {
        for (id in listOf("", "a/b/c", "../x", "a--b/c", "a/b?x", "https://example.org/a")) {
            assertFailsWith<IllegalArgumentException>(id) { Hub.download(id, options()) }
        }
        assertFailsWith<IllegalArgumentException> { Hub.download(ID, options().revision("../../x")) }
        assertFailsWith<IllegalArgumentException> { Hub.download(ID, options().file("/etc/passwd")) }
        assertEquals(emptyList(), hub.requests)
    }

    /** Each case that is a whole folder, of every format. */
    @TestFactory
    fun `a repository opens as its folder would`() = fixtureCases().filter { case ->
        val answers = readJson(case.resolve("case.json"))
        answers["expect"].asText() != "error" && case.resolve(answers["open"].asText()).isDirectory() &&
            !case.resolve("links.json").exists()
    }.map { case ->
        dynamicTest(FIXTURES.relativize(case).toString()) {
            val answers = readJson(case.resolve("case.json"))
            val expected = answers["tensors"].properties().associate { it.key to it.value["sha256"].asText() }
            LoopbackHub(case.resolve(answers["open"].asText()).normalize()).use { server ->
                val options = options().endpoint(server.endpoint).cache(Files.createTempDirectory(scratch, "cache"))
                for (open in listOf({ Hub.openRemote(ID, options) }, { Hub.open(ID, options) }, { Hub.open(ID, options.offline(true)) })) {
                    assertEquals(
                        expected,
                        open().use { model ->
                            model.tensors.associate { it.name to sha256(model[it.name].toByteArray()) }
                        },
                    )
                }
            }
        }
    }
}
