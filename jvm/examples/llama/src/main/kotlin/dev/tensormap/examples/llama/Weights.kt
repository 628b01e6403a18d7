package dev.tensormap.examples.llama

import dev.tensormap.Checkpoint
import dev.tensormap.TensorStorage

/** How GGUF spells the pieces of transformers' names. */
private val GGUF_NAMES = listOf(
    "model.embed_tokens" to "token_embd",
    "model.norm" to "output_norm",
    "lm_head" to "output",
    "model.layers" to "blk",
    "input_layernorm" to "attn_norm",
    "self_attn.q_proj" to "attn_q",
    "self_attn.k_proj" to "attn_k",
    "self_attn.v_proj" to "attn_v",
    "self_attn.o_proj" to "attn_output",
    "post_attention_layernorm" to "ffn_norm",
    "mlp.gate_proj" to "ffn_gate",
    "mlp.up_proj" to "ffn_up",
    "mlp.down_proj" to "ffn_down",
)

/** A model's weights under transformers' names, whatever its format and however it is quantised. */
class Weights(stored: Checkpoint) {
    private val model = stored.dequantized()
    private val renamings = if (stored.format == "gguf") GGUF_NAMES else emptyList()

    operator fun contains(name: String) = storedName(name) in model

    fun vector(name: String): FloatArray = load(name).toFloatArray()

    fun linear(module: String) = Linear(load("$module.weight"), if ("$module.bias" in this) vector("$module.bias") else null)

    private fun load(name: String) = model[storedName(name)]

    private fun storedName(name: String) = renamings.fold(name) { renamed, (ours, theirs) -> renamed.replace(ours, theirs) }
}

/** A weight matrix that stays in its file. */
class Linear(private val weight: TensorStorage, private val bias: FloatArray?) {
    val outputs = weight.size(0)
    val inputs = weight.size(1)

    fun rows(indices: IntArray): FloatArray = weight.gatherRows(indices)

    /** [x] is the vectors of one or more tokens, one after another. */
    operator fun times(x: FloatArray): FloatArray {
        val y = weight.dotRows(x)
        if (bias != null) for (i in y.indices) y[i] += bias[i % outputs]
        return y
    }
}
