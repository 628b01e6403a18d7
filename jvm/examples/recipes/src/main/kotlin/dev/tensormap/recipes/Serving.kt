package dev.tensormap.recipes

import dev.tensormap.Checkpoint
import dev.tensormap.SharedCheckpoint
import dev.tensormap.TensorStorage
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.runInterruptible
import java.nio.file.Path

class Embeddings(folder: Path, private val shards: Int) : AutoCloseable {
    private val model = SharedCheckpoint(open(folder))

    suspend fun lookUp(ids: IntArray): FloatArray = runInterruptible(Dispatchers.IO) {
        model.acquire().use { lease -> tableOf(lease.checkpoint).gatherRows(ids) }
    }

    suspend fun reload(folder: Path) = runInterruptible(Dispatchers.IO) { model.replace(open(folder)) }

    override fun close() = model.close()

    private fun tableOf(checkpoint: Checkpoint) = TensorStorage.concat(List(shards) { checkpoint["table.$it"] }, 0)

    /** A model that lacks a part of the table fails here, before any request sees it. */
    private fun open(folder: Path): Checkpoint {
        val checkpoint = Checkpoint.open(folder)
        runCatching { tableOf(checkpoint).warm().await() }.onFailure { checkpoint.close() }.getOrThrow()
        return checkpoint
    }
}

fun main(args: Array<String>) = runBlocking {
    Embeddings(Path.of(args[0]), shards = 2).use { embeddings ->
        val requests = List(100) { async { embeddings.lookUp(intArrayOf(0, 3)) } }
        embeddings.reload(Path.of(args[1]))
        println("${requests.awaitAll().size} requests were answered")
        println(embeddings.lookUp(intArrayOf(0, 3)).toList())
    }
}
