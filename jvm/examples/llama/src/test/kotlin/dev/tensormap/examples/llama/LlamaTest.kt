package dev.tensormap.examples.llama

import com.google.gson.JsonObject
import com.google.gson.JsonParser
import dev.tensormap.Checkpoint
import dev.tensormap.CheckpointWriter
import org.junit.jupiter.api.io.TempDir
import org.junit.jupiter.params.ParameterizedTest
import org.junit.jupiter.params.provider.ValueSource
import java.io.IOException
import java.nio.file.Path
import kotlin.io.path.readText
import kotlin.io.path.writeText
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith

/** The models are tiny and random. transformers wrote them and their answers: see tests/generate/examples.py. */
class LlamaTest {
    private val models = Path.of("src/test/models")

    private fun readJson(file: Path) = JsonParser.parseString(file.readText()).asJsonObject

    private fun <T> withModel(path: Path, work: (Generator) -> T) = Checkpoint.open(path).use { Generator(it).use(work) }

    private fun assertLogits(expected: JsonObject, path: Path) {
        val logits = withModel(path) { it.logitsAfter(expected["prompt"].asString) }
        assertEquals(expected["logits"].asJsonArray.size(), logits.size)
        for ((token, logit) in expected["logits"].asJsonArray.withIndex()) assertEquals(logit.asFloat, logits[token], 1e-4f)
    }

    @ParameterizedTest
    @ValueSource(strings = ["bf16-tied-sharded", "f16-untied", "llama3", "llama3/model.gguf", "qwen2"])
    fun `logits, tokens and text are those of transformers`(name: String) {
        val path = models.resolve(name)
        val expected = readJson(models.resolve(name.substringBefore('/')).resolve("expected.json"))
        assertLogits(expected, path)

        val text = StringBuilder()
        val ids = withModel(path) { it.generate(expected["prompt"].asString, 32, text::append) }
        assertEquals(expected["ids"].asJsonArray.map { it.asInt }, ids)
        assertEquals(expected["text"].asString, text.toString())
    }

    @ParameterizedTest
    @ValueSource(strings = ["ct-llama", "fp8-llama", "gptq-llama", "mlx-llama"])
    fun `a quantised model's logits are those of transformers on its true weights`(name: String) {
        val checkpoints = Path.of(System.getProperty("tensormap.test.fixtures")).resolve("quantized")
        assertLogits(readJson(models.resolve("quantized.json")).getAsJsonObject(name), checkpoints.resolve(name))
    }

    @Test
    fun `an empty prompt is refused`() {
        assertContains(
            assertFailsWith<IllegalArgumentException> {
                withModel(models.resolve("f16-untied")) { it.logitsAfter("") }
            }.message!!,
            "empty",
        )
    }

    @Test
    fun `a model that the decoder would get wrong is refused`(@TempDir folder: Path) {
        CheckpointWriter.create(folder.resolve("model.safetensors")).commit()

        fun config(json: String): Config {
            folder.resolve("config.json").writeText(json)
            return Checkpoint.open(folder).use(Config::of)
        }

        fun refusal(json: String) = assertFailsWith<IllegalArgumentException> { config(json) }.message!!
        assertContains(refusal("""{"model_type": "gpt2"}"""), "gpt2")
        assertContains(refusal("""{"model_type": "llama", "rope_scaling": {"rope_type": "yarn"}}"""), "yarn")
        assertContains(refusal("""{"model_type": "qwen2", "use_sliding_window": true}"""), "use_sliding_window")
        assertContains(assertFailsWith<IOException> { config("""{"model_type": "llama"}""") }.message!!, "num_hidden_layers")
        assertContains(assertFailsWith<IOException> { config("{") }.message!!, "config.json")
    }
}
