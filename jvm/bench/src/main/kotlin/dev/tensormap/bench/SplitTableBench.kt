package dev.tensormap.bench

import dev.tensormap.Checkpoint
import dev.tensormap.TensorStorage
import java.nio.file.Path
import kotlin.io.path.createDirectories
import kotlin.random.Random

/** A cached table that is split by rows over several files, beside one that is not. Takes a folder for the files. */
object SplitTableBench {
    private const val PARTS = 8
    private const val TABLE_ELEMENTS = 48 shl 20
    private const val GATHERED_ROWS = 8192
    private const val WARM_UP_ROUNDS = 20
    private const val ROUNDS = 41

    @JvmStatic
    fun main(arguments: Array<String>) {
        val folder = Path.of(arguments[0]).createDirectories()
        val table = listOf(768, 4096).flatMap { length -> compare(folder, TABLE_ELEMENTS / length, length) }
        println("A cached BF16 table of ${2 * TABLE_ELEMENTS shr 20} MiB in $PARTS files, JDK ${Runtime.version().feature()}")
        printTable(listOf(listOf("Row length", "Call", "Whole, ms", "Split, ms", "Speed against whole")) + table)
    }

    private fun compare(folder: Path, rows: Int, length: Int): List<List<String>> {
        val open = { name: String, count: Int -> Checkpoint.open(writeMatrix(folder.resolve("$name.safetensors"), count, length)) }
        val checkpoints = listOf(open("whole", rows)) + List(PARTS) { open("part-$it", rows / PARTS) }
        val tensors = checkpoints.map { it[Table.NAME] }
        val tables = listOf(tensors[0], TensorStorage.concat(tensors.drop(1), 0))
        // The third read of some bytes maps their pages.
        for (table in tables) repeat(3) { table.toByteArray() }
        val results = mapOf(
            "gatherRows, 1 at a time" to gathers(rows, length, batch = 1),
            "gatherRows, 16 at a time" to gathers(rows, length, batch = 16),
            "gatherRows, 512 at a time" to gathers(rows, length, batch = 512),
            "dotRows, 1 vector" to product(rows, length, vectors = 1),
            "dotRows, 8 vectors" to product(rows, length, vectors = 8),
        ).map { (name, call) ->
            val rounds = List(WARM_UP_ROUNDS + ROUNDS) { tables.map { table -> seconds { call(table) } } }.drop(WARM_UP_ROUNDS)
            val (whole, split) = tables.indices.map { column -> median(rounds.map { it[column] }) }
            listOf("$length", name, "%.2f".format(whole * 1e3), "%.2f".format(split * 1e3), "%.2fx".format(whole / split))
        }
        checkpoints.forEach(Checkpoint::close)
        return results
    }

    private fun gathers(rows: Int, length: Int, batch: Int): (TensorStorage) -> Unit {
        val random = Random(1)
        val batches = List(GATHERED_ROWS / batch) { IntArray(batch) { random.nextInt(rows) } }
        val floats = FloatArray(batch * length)
        return { table -> for (chosen in batches) table.gatherRows(chosen, floats) }
    }

    private fun product(rows: Int, length: Int, vectors: Int): (TensorStorage) -> Unit {
        val x = FloatArray(vectors * length) { 1f }
        val y = FloatArray(vectors * rows)
        return { table -> table.dotRows(x, y, vectors) }
    }
}
