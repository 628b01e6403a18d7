package dev.tensormap.bench

import java.nio.file.Files
import java.nio.file.Path
import kotlin.random.Random

/** Cached gathers from copies of a smaller [Table] on several file systems. Takes a folder on each; the first is the rival. */
object FileSystemsBench {
    private const val ROWS = 32_768
    private const val ROWS_IN_A_TURN = 4096

    @JvmStatic
    fun main(arguments: Array<String>) {
        val files = arguments.map { Table.writeOnce(Path.of(it), ROWS) }
        val readers = files.map(::TableReader)
        val random = Random(1)
        val table = listOf(1, 64).flatMap { batch ->
            val floats = FloatArray(batch * Table.ROW_LENGTH)
            val rounds = List(120) {
                readers.map { reader ->
                    val batches = List(ROWS_IN_A_TURN / batch) { IntArray(batch) { random.nextInt(ROWS) } }
                    seconds { for (rows in batches) reader.gather(rows, floats) }
                }
            }.drop(40)
            files.mapIndexed { column, file ->
                val microseconds = median(rounds.map { it[column] }) * 1e6 / ROWS_IN_A_TURN
                val ratio = median(rounds.map { it[column] / it[0] })
                listOf("$batch", Files.getFileStore(file).type(), "%.2f".format(microseconds), "%.2fx".format(ratio))
            }
        }
        println("Cached rows on each file system")
        printTable(listOf(listOf("Batch", "File system", "us a row", "Of the first one's time")) + table)
    }
}
