package dev.tensormap.recipes

import dev.tensormap.hub.Hub

fun main() {
    Hub.open("HuggingFaceTB/SmolLM2-135M-Instruct").dequantized().use { model ->
        val query = model["model.layers.0.self_attn.q_proj.weight"] // mapped; nothing is read yet
        val row = query.gatherRows(intArrayOf(7)) // true weights, whatever the dtype or quantisation
        println("${query.shape}: ${row.take(3)}")
    }
}
