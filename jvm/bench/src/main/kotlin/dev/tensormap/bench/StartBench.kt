package dev.tensormap.bench

import dev.tensormap.Checkpoint
import java.nio.file.Path

/** Time from starting a JVM to the first row of the [Table], beside the [JdkTable], which is told where the data lies. */
object StartBench {
    @JvmStatic
    fun main(arguments: Array<String>) {
        val file = Table.writeOnce(Path.of(arguments[0]))
        val readers = listOf("JDK loop", "tensormap")
        val rounds = List(11) { readers.map { timeToFirstRow(file, it) } }.drop(1)
        val times = readers.indices.map { column -> median(rounds.map { it[column] }) }
        printTable(
            listOf(listOf("JVM start to first row", "ms")) + readers.zip(times) { name, time ->
                listOf(name, "%.0f".format(time * 1e3))
            },
        )
    }

    private fun timeToFirstRow(file: Path, reader: String): Double {
        val java = Path.of(System.getProperty("java.home"), "bin", "java")
        val flags = listOf("-Xmx64m", "--enable-native-access=ALL-UNNAMED", "-cp", System.getProperty("java.class.path"))
        val start = System.nanoTime()
        val process = ProcessBuilder(listOf("$java") + flags + listOf(FirstRow::class.java.name, "$file", reader)).start()
        process.inputReader().readLine().toFloat()
        return ((System.nanoTime() - start) / 1e9).also { check(process.waitFor() == 0) }
    }

    object FirstRow {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val file = Path.of(arguments[0])
            val rows = intArrayOf(Table.ROWS - 1)
            val floats = FloatArray(Table.ROW_LENGTH)
            when (arguments[1]) {
                "tensormap" -> Checkpoint.open(file).loadTensorStorageMapped(Table.NAME).gatherRows(rows, floats)
                else -> JdkTable(file).gatherInBulk(rows, floats)
            }
            println(floats[0])
        }
    }
}
