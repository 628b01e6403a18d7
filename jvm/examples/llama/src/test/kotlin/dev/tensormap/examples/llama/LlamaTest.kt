package dev.tensormap.examples.llama

import com.google.gson.JsonParser
import dev.tensormap.Checkpoint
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

    @ParameterizedTest
    @ValueSource(strings = ["bf16-tied-sharded", "f16-untied"])
    fun `logits, tokens and text are those of transformers`(name: String) {
        val folder = models.resolve(name)
        val expected = JsonParser.parseString(folder.resolve("expected.json").readText()).asJsonObject
        fun ids(key: String) = expected[key].asJsonArray.map { it.asInt }

        val logits = Checkpoint.open(folder).use { Llama(it, Config(folder.resolve("config.json"))).logitsAfter(ids("prompt_ids")) }
        assertEquals(expected["logits"].asJsonArray.size(), logits.size)
        for ((token, logit) in expected["logits"].asJsonArray.withIndex()) assertEquals(logit.asFloat, logits[token], 1e-4f)

        val text = StringBuilder()
        assertEquals(ids("ids"), generate(folder, expected["prompt"].asString, 32) { text.append(it) })
        assertEquals(expected["text"].asString, text.toString())
    }

    @Test
    fun `an empty prompt is refused`() {
        assertContains(assertFailsWith<IllegalArgumentException> { generate(models.resolve("f16-untied"), "", 1) {} }.message!!, "empty")
    }

    @Test
    fun `a model that the decoder would get wrong is refused`(@TempDir folder: Path) {
        fun config(json: String) = Config(folder.resolve("config.json").apply { writeText(json) })
        fun refusal(json: String) = assertFailsWith<IllegalArgumentException> { config(json) }.message!!
        assertContains(refusal("""{"model_type": "gpt2"}"""), "gpt2")
        assertContains(refusal("""{"model_type": "llama", "rope_scaling": {"rope_type": "llama3"}}"""), "llama3")
        assertContains(refusal("""{"model_type": "llama", "attention_bias": true}"""), "attention_bias")
        assertContains(assertFailsWith<IOException> { config("""{"model_type": "llama"}""") }.message!!, "num_hidden_layers")
        assertContains(assertFailsWith<IOException> { config("{") }.message!!, "config.json")
    }
}
