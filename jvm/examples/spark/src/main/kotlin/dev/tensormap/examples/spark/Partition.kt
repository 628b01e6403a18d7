package dev.tensormap.examples.spark

import dev.tensormap.Checkpoint
import java.io.Serializable
import java.nio.file.Path
import java.util.PriorityQueue
import java.util.concurrent.ConcurrentHashMap

/** A row of the table, and its dot product with a query. Better hits sort first; a tie goes to the lower row. */
data class Hit(val row: Long, val score: Float) :
    Comparable<Hit>,
    Serializable {
    override fun compareTo(other: Hit): Int = other.score.compareTo(score).takeIf { it != 0 } ?: row.compareTo(other.row)
}

/** Names a share of a table's rows. It travels between processes, and the rows never do. */
data class PartitionId(val path: String, val table: String, val rank: Int, val worldSize: Int) : Serializable

/** Which process holds which rows, and how many bytes it warmed for them. */
data class Placement(val processId: Long, val firstRow: Long, val rowCount: Long, val warmedBytes: Long) : Serializable

/** One rank's rows of a table. */
class Partition private constructor(checkpoint: Checkpoint, id: PartitionId) {
    private val table = checkpoint.loadTensorStorage(id.table)
    private val rows = table.partition(axis = 0, id.rank, id.worldSize)
    private val warming = rows.warm().apply { await() }
    private val firstRow = (0 until id.rank).sumOf { table.partition(axis = 0, it, id.worldSize).shape[0] }

    fun placement() = Placement(ProcessHandle.current().pid(), firstRow, rows.shape[0], warming.totalBytes)

    /** The [count] best of these rows for each query. It reads them once, a batch at a time. */
    fun best(queries: List<FloatArray>, count: Int): List<List<Hit>> {
        require(table.shape.size == 2 && queries.all { it.size.toLong() == table.shape[1] }) { "the queries are not rows of $table" }
        val width = Math.toIntExact(table.shape[1])
        val worstFirst = queries.map { PriorityQueue<Hit>(reverseOrder()) }
        var row = firstRow
        for (batch in rows.floatChunks(width * maxOf(1, BATCH_ELEMENTS / width))) {
            for (start in batch.indices step width) {
                for ((query, hits) in queries.zip(worstFirst)) {
                    var score = 0f
                    for (i in query.indices) score += query[i] * batch[start + i]
                    hits += Hit(row, score)
                    if (hits.size > count) hits.remove()
                }
                row++
            }
        }
        return worstFirst.map { it.sorted() }
    }

    /** What this process has opened. It lasts from task to task, for as long as the executor does. */
    companion object {
        private const val BATCH_ELEMENTS = 1 shl 16
        private val checkpoints = ConcurrentHashMap<String, Checkpoint>()
        private val partitions = ConcurrentHashMap<PartitionId, Partition>()

        fun of(id: PartitionId): Partition = partitions.computeIfAbsent(id) {
            Partition(checkpoints.computeIfAbsent(id.path) { Checkpoint.open(Path.of(it)) }, id)
        }
    }
}
