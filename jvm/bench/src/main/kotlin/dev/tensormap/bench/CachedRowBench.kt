package dev.tensormap.bench

import dev.tensormap.Checkpoint
import dev.tensormap.OpenOptions
import java.io.File
import java.nio.file.Path
import kotlin.io.path.createDirectories
import kotlin.random.Random

/**
 * Single cached rows, beside another version of the library. Takes a folder for the files, and that version's jar.
 *
 * Each version runs in JVMs of its own, since only the last one that a process loads reads from a mapping.
 */
object CachedRowBench {
    private const val TABLE_ELEMENTS = 32 shl 20
    private const val TURNS = 5

    @JvmStatic
    fun main(arguments: Array<String>) {
        val folder = Path.of(arguments[0]).createDirectories()
        val ours = System.getProperty("java.class.path")
        val theirs = arguments[1] + File.pathSeparator + ours
        val cases = listOf("no digest" to "safetensors", "checked" to "zt").flatMap { (state, ending) ->
            listOf(768, 4096).map { length ->
                listOf(state, "$length") to writeMatrix(folder.resolve("$length.$ending"), TABLE_ELEMENTS / length, length)
            }
        }
        val turns = List(TURNS) { listOf(theirs, ours).map { classPath -> measure(classPath, cases.map { it.second }) } }
        val labels = cases.flatMap { (labels, _) -> listOf(labels + "gatherRows", labels + "readFloats") }
        val table = labels.mapIndexed { line, label ->
            val (other, own) = List(2) { version -> median(turns.map { it[version][line] }) }
            label + listOf("%.0f".format(other), "%.0f".format(own), "%.3fx".format(own / other))
        }
        println("One cached BF16 row at a time, JDK ${Runtime.version().feature()}")
        printTable(listOf(listOf("Tensor", "Length", "Call", "The other version, ns", "This one, ns", "Time against the other")) + table)
    }

    private fun measure(classPath: String, files: List<Path>): List<Double> {
        val java = Path.of(System.getProperty("java.home"), "bin", "java").toString()
        val command =
            listOf(java, "--enable-native-access=ALL-UNNAMED", "-cp", classPath, OneVersion::class.java.name) + files.map { "$it" }
        val process = ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start()
        return process.inputReader().readLines().map(String::toDouble).also { check(process.waitFor() == 0) }
    }

    /** Prints the nanoseconds of a row of each file, by each of two calls. */
    object OneVersion {
        private const val CALLS = 10_000
        private const val WARM_UP_ROUNDS = 10
        private const val ROUNDS = 15

        // The options are given, so that this also links against a jar with other overloads.
        @JvmStatic
        fun main(files: Array<String>) = files.forEach { file -> Checkpoint.open(Path.of(file), OpenOptions()).use(::printTimes) }

        private fun printTimes(checkpoint: Checkpoint) {
            val table = checkpoint.loadTensorStorage(Table.NAME)
            // The first checks the digest, and the third maps the pages.
            repeat(3) { table.toByteArray() }
            val floats = FloatArray(table.shape[1].toInt())
            val random = Random(1)
            val rows = List(CALLS) { intArrayOf(random.nextInt(table.shape[0].toInt())) }
            println(nanoseconds { for (row in rows) table.gatherRows(row, floats) })
            println(nanoseconds { for (row in rows) table.readFloats(row[0].toLong() * floats.size, floats) })
        }

        private fun nanoseconds(calls: () -> Unit) =
            median(List(WARM_UP_ROUNDS + ROUNDS) { seconds(calls) }.drop(WARM_UP_ROUNDS)) * 1e9 / CALLS
    }
}
