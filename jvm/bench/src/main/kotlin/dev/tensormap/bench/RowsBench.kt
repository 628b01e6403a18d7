package dev.tensormap.bench

import org.openjdk.jmh.annotations.Mode
import org.openjdk.jmh.profile.GCProfiler
import org.openjdk.jmh.runner.Runner
import org.openjdk.jmh.runner.options.OptionsBuilder
import org.openjdk.jmh.runner.options.TimeValue
import org.openjdk.jmh.runner.options.VerboseMode
import java.nio.file.Path
import java.util.concurrent.TimeUnit
import kotlin.random.Random

/** Random rows of the [Table] as floats, beside the [JdkTable]. Takes a folder, then any of `uncached`, `unread` and `cached`. */
object RowsBench {
    private const val COLD_BATCH = 512
    private const val UNREAD_ROWS = 8192

    @JvmStatic
    fun main(arguments: Array<String>) {
        val file = Table.writeOnce(Path.of(arguments[0]))
        if ("uncached" in arguments) uncached(file)
        if ("unread" in arguments) unread(file)
        if ("cached" in arguments) cached(file)
    }

    /** Single rows that are cached, and that a newly opened reader has not read before. */
    private fun unread(file: Path) {
        JdkTable(file).load().close()
        val floats = FloatArray(Table.ROW_LENGTH)
        val rounds = List(36) { round ->
            val rows = (0 until Table.ROWS).shuffled(Random(round)).take(UNREAD_ROWS).map { intArrayOf(it) }
            listOf(
                JdkTable(file).use { table -> seconds { for (row in rows) table.gatherInBulk(row, floats) } },
                TableReader(file).use { table -> seconds { for (row in rows) table.gather(row, floats) } },
            )
        }.drop(5)
        val table = listOf("JDK loop", "tensormap").mapIndexed { column, name ->
            val microseconds = median(rounds.map { it[column] }) * 1e6 / UNREAD_ROWS
            listOf(name, "%.2f".format(microseconds), "%.2fx".format(median(rounds.map { it[0] / it[column] })))
        }
        println("$UNREAD_ROWS cached rows that were not read before, one at a time")
        printTable(listOf(listOf("Reader", "us a row", "Against the JDK loop")) + table)
    }

    private fun cached(file: Path) {
        val options = OptionsBuilder().include(CachedRows::class.java.name).param("file", "$file").jvmArgsAppend("-Xmx64m")
            .mode(Mode.AverageTime).timeUnit(TimeUnit.MICROSECONDS).addProfiler(GCProfiler::class.java).shouldFailOnError(true)
            .forks(1).warmupIterations(3).warmupTime(TimeValue.milliseconds(400))
            .measurementIterations(7).measurementTime(TimeValue.milliseconds(400)).verbosity(VerboseMode.SILENT)
        val table = Runner(options.build()).run().groupBy {
            it.params.getParam("batch").toInt()
        }.toSortedMap().flatMap { (batch, results) ->
            val times = results.associateWith { it.primaryResult.statistics.getPercentile(50.0) / batch }
            val rival = times.filterKeys { "jdk" in it.primaryResult.label }.values.min()
            times.map { (result, time) ->
                val allocated = result.secondaryResults.getValue("gc.alloc.rate.norm").score
                listOf("$batch", result.primaryResult.label, "%.2f".format(time), "%.2fx".format(rival / time), "%.1f".format(allocated))
            }
        }
        println("Cached rows, JDK ${Runtime.version().feature()}")
        printTable(listOf(listOf("Batch", "Reader", "us a row", "Against the faster JDK loop", "Bytes allocated a call")) + table)
    }

    private fun uncached(file: Path) {
        val expected = FloatArray(COLD_BATCH * Table.ROW_LENGTH)
        val floats = FloatArray(expected.size)
        val rounds = List(23) { round ->
            val random = Random(round)
            val rows = IntArray(COLD_BATCH) { random.nextInt(Table.ROWS) }
            evict(file)
            val rival = JdkTable(file).use { measure { it.gatherInBulk(rows, expected) } }
            evict(file)
            val ours = TableReader(file).use { measure { it.gather(rows, floats) } }
            check(floats.contentEquals(expected)) { "tensormap and the JDK loop disagree" }
            listOf(rival, ours)
        }.drop(2)
        val rival = rounds.map { it[0] }
        val table = listOf("JDK loop", "tensormap").mapIndexed { column, name ->
            val samples = rounds.map { it[column] }
            val time = median(samples.map { it.first })
            val bytes = median(samples.map { it.second })
            val ratios = listOf(median(rival.map { it.first }) / time, bytes / (COLD_BATCH * Table.ROW_BYTES))
            listOf(name, "%.1f".format(time * 1e3), "%.1f".format(bytes / 1e6)) + ratios.map { "%.2fx".format(it) }
        }
        println("$COLD_BATCH uncached rows")
        printTable(listOf(listOf("Reader", "ms", "MB read", "Against the JDK loop", "Of the rows' bytes")) + table)
    }

    /** Seconds, and bytes fetched from storage. */
    private fun measure(work: () -> Unit): Pair<Double, Double> {
        val before = ioCounter("read_bytes")
        return seconds(work) to ioCounter("read_bytes") - before
    }

    private fun evict(file: Path) =
        check(ProcessBuilder("dd", "if=$file", "iflag=nocache", "count=0", "status=none").start().waitFor() == 0)
}
