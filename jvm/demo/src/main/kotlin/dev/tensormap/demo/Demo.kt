package dev.tensormap.demo

import dev.tensormap.BufferHandle
import dev.tensormap.Checkpoint
import dev.tensormap.TensorStorage
import java.io.IOException
import java.nio.file.Files
import java.nio.file.Path
import kotlin.system.exitProcess

private const val LISTED = 20
private const val SAMPLED = 6

/** Lists the checkpoint that the argument names and samples its largest tensor. Without one, it writes its own. */
fun main(arguments: Array<String>) {
    try {
        if (arguments.isEmpty()) showOwnCheckpoint() else show(Path.of(arguments[0]))
    } catch (failure: IOException) {
        fail(failure)
    } catch (failure: UnsupportedOperationException) {
        fail(failure)
    }
}

private fun fail(failure: Exception): Nothing {
    System.err.println(failure.message)
    exitProcess(1)
}

private fun showOwnCheckpoint() {
    val folder = Files.createTempDirectory("tensormap-demo")
    try {
        writeSparseCheckpoint(folder)
        println("Wrote a checkpoint whose table is a sparse file. Its first rows count up from 1, and its last down from -1.\n")
        show(folder)
    } finally {
        folder.toFile().deleteRecursively()
    }
}

private fun show(path: Path) = Checkpoint.open(path).use { checkpoint ->
    val tensors = checkpoint.tensors
    println("${checkpoint.path}: ${checkpoint.format}, ${tensors.size} tensors in ${checkpoint.shards.size} shards")
    val width = tensors.take(LISTED).maxOfOrNull { it.name.length } ?: return
    for (info in tensors.take(LISTED)) {
        println(
            "  %s  %-7s %-16s %,15d bytes  %s".format(
                info.name.padEnd(width),
                info.dtype,
                info.shape,
                info.sizeInBytes,
                info.shard.fileName,
            ),
        )
    }
    if (tensors.size > LISTED) println("  and ${tensors.size - LISTED} more")

    val largest = checkpoint.loadTensorStorage(tensors.maxBy { it.sizeInBytes })
    println("\n%s has %,d elements.".format(largest.name, largest.elementCount))
    if (largest.isFileBacked) println("It is mapped as ${largest.byteBuffers().size} direct buffers: ${largest.buffer}")
    if (largest.shape.size < 2) {
        println("  ${firstValues(largest)}")
    } else {
        val rows = largest.shape[0]
        for (row in setOf(0, 1, rows - 2, rows - 1).filter { it in 0 until rows }) showRow(row, largest.select(0, row))
    }
    val runtime = Runtime.getRuntime()
    println("\nHeap: ${(runtime.totalMemory() - runtime.freeMemory()) shr 20} MB used, of at most ${runtime.maxMemory() shr 20} MB.")
}

private fun showRow(number: Long, row: TensorStorage) {
    val place = (row.buffer as? BufferHandle.FileBacked)?.let { " at byte %,13d of %s".format(it.fileOffset, Path.of(it.path).fileName) }
    println("  row %6d%s: %s".format(number, place.orEmpty(), firstValues(row)))
}

private fun firstValues(tensor: TensorStorage): String =
    tensor.floatChunks(SAMPLED).firstOrNull()?.joinToString(postfix = if (tensor.elementCount > SAMPLED) ", ..." else "").orEmpty()
