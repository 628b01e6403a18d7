package dev.tensormap.examples.llama

import dev.tensormap.Checkpoint
import kotlin.math.cos
import kotlin.math.exp
import kotlin.math.pow
import kotlin.math.sin
import kotlin.math.sqrt

/** A Llama decoder that computes in float32. It remembers the tokens that it was fed, so one instance serves one text. */
class Llama(private val checkpoint: Checkpoint, private val config: Config) {
    private val embedding = matrix("model.embed_tokens")
    private val layers = List(config.layers) { Layer("model.layers.$it") }
    private val finalNorm = vector("model.norm")
    private val head = if (config.tiedEmbeddings && "lm_head.weight" !in checkpoint) embedding else matrix("lm_head")

    /** The likeliest token after [prompt], then the likeliest after that, up to and including an end token. */
    fun continuation(prompt: List<Int>): Sequence<Int> {
        fun likeliestAfter(tokens: List<Int>) = logitsAfter(tokens).let { logits -> logits.indices.maxBy { logits[it] } }
        return generateSequence({ likeliestAfter(prompt) }) { if (it in config.endTokens) null else likeliestAfter(listOf(it)) }
    }

    /** Feeds [tokens] to the model and scores every token as the next one. */
    fun logitsAfter(tokens: List<Int>): FloatArray {
        val states = tokens.asSequence().map { token -> layers.fold(embedding.row(token)) { x, layer -> layer(x) } }
        return head * normalised(states.last(), finalNorm)
    }

    private fun matrix(name: String) = Matrix(checkpoint.loadTensorStorageMapped("$name.weight"))

    private fun vector(name: String) = checkpoint.loadTensorStorage("$name.weight").toFloatArray()

    private inner class Layer(prefix: String) {
        private val attentionNorm = vector("$prefix.input_layernorm")
        private val query = matrix("$prefix.self_attn.q_proj")
        private val key = matrix("$prefix.self_attn.k_proj")
        private val value = matrix("$prefix.self_attn.v_proj")
        private val output = matrix("$prefix.self_attn.o_proj")
        private val feedForwardNorm = vector("$prefix.post_attention_layernorm")
        private val gate = matrix("$prefix.mlp.gate_proj")
        private val up = matrix("$prefix.mlp.up_proj")
        private val down = matrix("$prefix.mlp.down_proj")
        private val keys = ArrayList<FloatArray>()
        private val values = ArrayList<FloatArray>()

        operator fun invoke(x: FloatArray): FloatArray {
            val attended = sum(x, attend(normalised(x, attentionNorm)))
            return sum(attended, feedForward(normalised(attended, feedForwardNorm)))
        }

        private fun attend(x: FloatArray): FloatArray {
            val position = keys.size
            val queries = rotated(query * x, position)
            keys += rotated(key * x, position)
            values += value * x

            val size = config.headSize
            val queriesPerKey = queries.size / keys[0].size
            val mixed = FloatArray(queries.size)
            for (head in 0 until queries.size / size) {
                val shared = head / queriesPerKey * size
                val weights = softmax(FloatArray(keys.size) { dot(queries, head * size, keys[it], shared, size) / sqrt(size.toFloat()) })
                for ((earlier, weight) in weights.withIndex()) {
                    for (i in 0 until size) mixed[head * size + i] += weight * values[earlier][shared + i]
                }
            }
            return output * mixed
        }

        private fun feedForward(x: FloatArray): FloatArray {
            val gates = gate * x
            val ups = up * x
            return down * FloatArray(gates.size) { gates[it] / (1 + exp(-gates[it])) * ups[it] }
        }
    }

    private fun normalised(x: FloatArray, weights: FloatArray): FloatArray {
        val scale = 1 / sqrt(dot(x, 0, x, 0, x.size) / x.size + config.normEpsilon)
        return FloatArray(x.size) { x[it] * scale * weights[it] }
    }

    /** Rotary position embedding. As in transformers, an element turns with the one half a head away. */
    private fun rotated(x: FloatArray, position: Int): FloatArray {
        val half = config.headSize / 2
        return FloatArray(x.size) {
            val angle = position / config.ropeTheta.pow((it % half).toFloat() / half)
            val partner = if (it % config.headSize < half) -x[it + half] else x[it - half]
            x[it] * cos(angle) + partner * sin(angle)
        }
    }
}

private fun sum(a: FloatArray, b: FloatArray) = FloatArray(a.size) { a[it] + b[it] }

private fun softmax(scores: FloatArray): FloatArray {
    val highest = scores.max()
    val powers = FloatArray(scores.size) { exp(scores[it] - highest) }
    val total = powers.sum()
    return FloatArray(scores.size) { powers[it] / total }
}
