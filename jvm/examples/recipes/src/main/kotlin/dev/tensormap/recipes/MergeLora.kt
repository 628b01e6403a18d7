package dev.tensormap.recipes

import dev.tensormap.Checkpoint
import dev.tensormap.CheckpointWriter
import dev.tensormap.DType
import dev.tensormap.TensorStorage
import dev.tensormap.WriteOptions
import java.nio.file.Path

/** `weight + alpha / rank × B A`. Each row of B is a vector for the transposed A. */
fun merge(weight: TensorStorage, a: TensorStorage, b: TensorStorage, alpha: Float): TensorStorage {
    require(weight.shape == listOf(b.shape[0], a.shape[1])) { "The adapter does not fit ${weight.name}" }
    val update = a.transpose(0, 1).dotRows(b.toFloatArray())
    val scale = alpha / a.size(0)
    val values = weight.toFloatArray()
    for (i in values.indices) values[i] += scale * update[i]
    return TensorStorage.copyOf(values, weight.shape)
}

fun main(args: Array<String>) {
    val (base, lora, target, alpha) = args
    Checkpoint.open(Path.of(base)).dequantized().use { model ->
        val merged = Checkpoint.open(Path.of(lora)).use { adapter ->
            val modules = adapter.tensors.map { it.name.removeSuffix(".lora_A.weight").removeSuffix(".lora_B.weight") }
            modules.distinct().associate { module ->
                val name = module.removePrefix("base_model.model.") + ".weight"
                name to merge(model[name], adapter["$module.lora_A.weight"], adapter["$module.lora_B.weight"], alpha.toFloat())
            }
        }
        CheckpointWriter.convert(model.with(merged), Path.of(target), WriteOptions().cast(DType.BF16))
        println("Merged ${merged.size} weights")
    }
}
