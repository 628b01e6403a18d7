package dev.tensormap.recipes

import dev.tensormap.Checkpoint
import dev.tensormap.CheckpointWriter
import dev.tensormap.DType
import dev.tensormap.WriteOptions
import java.nio.file.Path

fun main(args: Array<String>) {
    Checkpoint.open(Path.of(args[0])).dequantized().use { model ->
        val written = CheckpointWriter.convert(model, Path.of(args[1]), WriteOptions().cast(DType.BF16))
        println("Wrote ${written.fileName}")
    }
}
