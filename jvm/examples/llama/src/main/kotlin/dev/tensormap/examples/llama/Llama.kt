package dev.tensormap.examples.llama

import kotlin.math.cos
import kotlin.math.sin
import kotlin.math.sqrt

/** A longer prompt goes through the layers in batches of this many tokens, which bounds the memory. */
private const val BATCH_TOKENS = 128

/** A thread answers the queries of so many tokens at a time. */
private const val TASK_TOKENS = 32

/** The multiplications of queries and keys in a layer that repay waking other threads. */
private const val WORK_FOR_THREADS = 1 shl 18

/**
 * A Llama decoder that computes in float32. It remembers the tokens that it was fed, so one instance serves one text.
 *
 * An array of activations holds a batch: the vector of each token, one after another.
 */
class Llama(private val weights: Weights, private val config: Config) {
    private val embedding = weights.linear("model.embed_tokens")
    private val layers = List(config.layers) { Layer("model.layers.$it") }
    private val finalNorm = weights.vector("model.norm.weight")
    private val head = if (config.mayTieEmbeddings && "lm_head.weight" !in weights) embedding else weights.linear("lm_head")
    private var fedTokens = 0

    val vocabularySize = embedding.outputs

    /** The likeliest token after [prompt], then the likeliest after that, up to and including an end token. */
    fun continuation(prompt: List<Int>): Sequence<Int> {
        fun likeliestAfter(tokens: List<Int>) = indexOfLargest(logitsAfter(tokens))
        return generateSequence({ likeliestAfter(prompt) }) { if (it in config.endTokens) null else likeliestAfter(listOf(it)) }
    }

    /** Feeds [tokens] to the model and scores every token as the next one. */
    fun logitsAfter(tokens: List<Int>): FloatArray {
        val states = tokens.chunked(BATCH_TOKENS).asSequence().map(::feed).last()
        return head * normalised(states.copyOfRange(states.size - embedding.inputs, states.size), finalNorm, config.normEpsilon)
    }

    private fun feed(tokens: List<Int>): FloatArray {
        val rotations = tokens.map { Rotation(fedTokens++) }
        return layers.fold(embedding.rows(tokens.toIntArray())) { x, layer -> layer(x, rotations) }
    }

    private inner class Layer(prefix: String) {
        private val attentionNorm = weights.vector("$prefix.input_layernorm.weight")
        private val query = weights.linear("$prefix.self_attn.q_proj")
        private val key = weights.linear("$prefix.self_attn.k_proj")
        private val value = weights.linear("$prefix.self_attn.v_proj")
        private val output = weights.linear("$prefix.self_attn.o_proj")
        private val feedForwardNorm = weights.vector("$prefix.post_attention_layernorm.weight")
        private val gate = weights.linear("$prefix.mlp.gate_proj")
        private val up = weights.linear("$prefix.mlp.up_proj")
        private val down = weights.linear("$prefix.mlp.down_proj")
        private val memories = List(key.outputs / config.headSize) { Attention(config.headSize) }
        private val queriesPerKey = query.outputs / key.outputs

        /** It adds to [x]. */
        operator fun invoke(x: FloatArray, rotations: List<Rotation>): FloatArray {
            x.add(attend(normalised(x, attentionNorm, config.normEpsilon), rotations))
            return x.add(feedForward(normalised(x, feedForwardNorm, config.normEpsilon)))
        }

        private fun attend(x: FloatArray, rotations: List<Rotation>): FloatArray {
            val queries = query * x
            val keys = key * x
            val values = value * x
            for ((token, rotation) in rotations.withIndex()) {
                for ((head, memory) in memories.withIndex()) {
                    val start = token * key.outputs + head * config.headSize
                    val turnedKey = keys.copyOfRange(start, start + config.headSize).also { rotation.turn(it, 0, 1f) }
                    memory.remember(turnedKey, values.copyOfRange(start, start + config.headSize))
                }
            }

            val tasks = memories.indices.flatMap { head -> rotations.indices.chunked(TASK_TOKENS).map { head to it } }
            val isWorthThreads = rotations.size.toLong() * fedTokens * query.outputs >= WORK_FOR_THREADS
            val stream = if (isWorthThreads) tasks.parallelStream() else tasks.stream()
            stream.forEach { (head, tokens) -> answer(head, tokens, rotations, queries) }
            return output * queries
        }

        /** Replaces the queries that some [tokens] put to one head of keys with their answers. */
        private fun answer(head: Int, tokens: List<Int>, rotations: List<Rotation>, queries: FloatArray) {
            val length = queriesPerKey * config.headSize
            val scale = 1 / sqrt(config.headSize.toFloat())
            fun startOf(token: Int) = token * query.outputs + head * length
            val asked = FloatArray(tokens.size * length)
            for ((number, token) in tokens.withIndex()) {
                queries.copyInto(asked, number * length, startOf(token), startOf(token) + length)
                repeat(queriesPerKey) { rotations[token].turn(asked, number * length + it * config.headSize, scale) }
            }
            // A token sees itself and those before it.
            val answers = memories[head].answer(asked) { rotations[tokens[it / queriesPerKey]].position + 1 }
            for ((number, token) in tokens.withIndex()) answers.copyInto(queries, startOf(token), number * length, (number + 1) * length)
        }

        private fun feedForward(x: FloatArray): FloatArray = down * gated(gate * x, up * x)
    }

    /** The rotary embedding of one position. */
    private inner class Rotation(val position: Int) {
        private val cosines = FloatArray(config.frequencies.size) { cos(position * config.frequencies[it]) }
        private val sines = FloatArray(config.frequencies.size) { sin(position * config.frequencies[it]) }

        /** Turns each pair of the head that starts at [start] of [x], and multiplies it by [scale]. */
        fun turn(x: FloatArray, start: Int, scale: Float) {
            for (pair in cosines.indices) {
                val first = start + if (config.pairsAreNeighbours) 2 * pair else pair
                val second = first + if (config.pairsAreNeighbours) 1 else cosines.size
                val a = x[first] * scale
                val b = x[second] * scale
                x[first] = a * cosines[pair] - b * sines[pair]
                x[second] = b * cosines[pair] + a * sines[pair]
            }
        }
    }
}
