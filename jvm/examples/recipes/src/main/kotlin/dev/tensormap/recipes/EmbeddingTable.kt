package dev.tensormap.recipes

import dev.tensormap.Checkpoint
import java.nio.file.Path

fun main(args: Array<String>) {
    Checkpoint.open(Path.of(args[0])).use { checkpoint ->
        val table = checkpoint.loadTensorStorageMapped("model.embed_tokens.weight")
        val embeddings = table.gatherRows(intArrayOf(2, 818, 262_143))
        println("The last token starts with ${embeddings[2 * table.size(1)]}")

        val windows = table.byteBuffers()
        println("${table.sizeInBytes} bytes in ${windows.size} buffers")
    }
}
