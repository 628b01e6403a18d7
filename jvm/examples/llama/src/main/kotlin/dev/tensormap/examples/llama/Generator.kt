package dev.tensormap.examples.llama

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer
import dev.tensormap.Checkpoint

/** One text on its way through a model. */
class Generator(private val checkpoint: Checkpoint) : AutoCloseable {
    private val model = Llama(Weights(checkpoint), Config.of(checkpoint))
    private val tokenizer: HuggingFaceTokenizer? = openTokenizer(checkpoint)

    /** How fast [generate] was. */
    var speed = ""
        private set

    fun logitsAfter(prompt: String): FloatArray = model.logitsAfter(encode(prompt))

    /** Returns at most [count] tokens that continue [prompt], and gives their text to [onText] as it grows. */
    fun generate(prompt: String, count: Int, onText: ((String) -> Unit)?): List<Int> {
        val tokens = encode(prompt)
        val ids = ArrayList<Int>()
        val times = arrayListOf(System.nanoTime())
        var shown = 0
        fun show(text: String) = onText?.invoke(text.drop(shown)).also { shown = maxOf(shown, text.length) }
        for (id in model.continuation(tokens).take(count)) {
            ids += id
            times += System.nanoTime()
            // A token can end inside a character, which decodes as U+FFFD until the rest of it comes.
            if (onText != null) show(decode(ids).trimEnd('\uFFFD'))
        }
        show(decode(ids))
        fun rate(tokenCount: Int, from: Long, to: Long) = "$tokenCount at %.1f tokens a second".format(tokenCount * 1e9 / (to - from))
        if (ids.isNotEmpty()) speed = "prompt: ${rate(tokens.size, times[0], times[1])}"
        if (ids.size > 1) speed += "; then ${rate(ids.size - 1, times[1], times.last())}"
        return ids
    }

    private fun encode(prompt: String): List<Int> {
        val tokens = tokenizer?.encode(prompt)?.ids?.map(Long::toInt) ?: prompt.split(' ', '\n').filter { it.isNotEmpty() }.map {
            requireNotNull(it.toIntOrNull()) { "${checkpoint.path} has no tokenizer.json beside it, so the prompt must be token ids" }
        }
        require(tokens.isNotEmpty()) { "the prompt is empty" }
        require(tokens.all { it in 0 until model.vocabularySize }) { "the model has only the tokens from 0 to ${model.vocabularySize - 1}" }
        return listOfNotNull(ggufFirstToken(checkpoint.metadata)) + tokens
    }

    private fun decode(ids: List<Int>) = tokenizer?.decode(ids.map(Int::toLong).toLongArray(), true) ?: ids.joinToString(" ")

    override fun close() {
        tokenizer?.close()
    }
}
