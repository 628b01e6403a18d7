package dev.tensormap.recipes

import dev.tensormap.Checkpoint
import java.nio.file.Path

fun main(args: Array<String>) {
    Checkpoint.open(Path.of(args[0])).dequantized().use { model ->
        val attention = model.scope("model.layers.0.self_attn")
        val weight = attention["q_proj.weight"]
        val x = FloatArray(weight.size(1)) { 1f }
        val y = weight.dotRows(x)
        println(y.asList())
    }
}
