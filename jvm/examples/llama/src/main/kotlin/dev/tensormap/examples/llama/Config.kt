package dev.tensormap.examples.llama

import com.google.gson.JsonElement
import com.google.gson.JsonObject
import com.google.gson.JsonParseException
import com.google.gson.JsonParser
import java.io.IOException
import java.nio.file.Path
import kotlin.io.path.readText

/** What the decoder needs of a transformers `config.json`. It refuses a model that the decoder would get wrong. */
class Config(private val file: Path) {
    private val json = try {
        JsonParser.parseString(file.readText()) as? JsonObject ?: throw IOException("$file is not a JSON object")
    } catch (failure: JsonParseException) {
        throw IOException("$file is not JSON: ${failure.message}", failure)
    }

    // Version 5 of transformers moved everything about rotary embeddings into one object.
    private val rope = (optional("rope_parameters") ?: optional("rope_scaling")) as? JsonObject

    init {
        expect("model_type", required("model_type"), "llama")
        expect("hidden_act", optional("hidden_act"), "silu")
        expect("attention_bias", optional("attention_bias"), "false")
        expect("mlp_bias", optional("mlp_bias"), "false")
        expect("rope_type", rope?.get("rope_type") ?: rope?.get("type"), "default")
        require(optional("quantization_config") == null) { "$file has a quantization_config, which this decoder cannot apply" }
    }

    val layers = required("num_hidden_layers").asInt
    val headSize = optional("head_dim")?.asInt ?: (required("hidden_size").asInt / required("num_attention_heads").asInt)
    val normEpsilon = required("rms_norm_eps").asFloat
    val ropeTheta = (rope?.get("rope_theta") ?: optional("rope_theta"))?.asFloat ?: 10_000f
    val tiedEmbeddings = optional("tie_word_embeddings")?.asBoolean ?: false
    val endTokens = optional("eos_token_id")?.let { ids ->
        if (ids.isJsonArray) ids.asJsonArray.map { it.asInt } else listOf(ids.asInt)
    }.orEmpty()

    private fun optional(key: String): JsonElement? = json[key]?.takeUnless { it.isJsonNull }

    private fun required(key: String): JsonElement = optional(key) ?: throw IOException("$file lacks $key")

    private fun expect(key: String, found: JsonElement?, supported: String) =
        require(found == null || found.asString == supported) { "$file: $key is $found, and this decoder supports only $supported" }
}
