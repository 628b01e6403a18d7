package dev.tensormap.bench

import dev.tensormap.Checkpoint
import java.io.IOException
import java.nio.file.Files
import java.nio.file.Path
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.readLines

/**
 * Opens, reads and closes checkpoints for some minutes, and fails if the process grows. Linux only.
 * Takes the minutes, a folder for its own data, and the fixtures.
 */
object Soak {
    private val HEADINGS = listOf("Resident MB", "Mappings", "Descriptors", "Threads")

    /** The JIT and the allocator settle within this much of the first minute's figures. */
    private val SLACK = listOf(30, 50, 2, 3)

    @JvmStatic
    fun main(arguments: Array<String>) {
        val files = Files.walk(Path.of(arguments[2])).use { it.filter(Files::isRegularFile).toList() }
        val paths = files + listOf(Table.writeOnce(Path.of(arguments[1]), rows = 256))
        var opens = 0L
        val minutes = List(arguments[0].toInt()) {
            val end = System.nanoTime() + 60_000_000_000
            while (System.nanoTime() < end) use(paths[(opens++ % paths.size).toInt()])
            opens to sample()
        }
        printTable(
            listOf(listOf("Minute", "Opens") + HEADINGS) +
                minutes.mapIndexed { at, (count, figures) -> (listOf(at + 1, count) + figures).map { "$it" } },
        )
        for ((column, heading) in HEADINGS.withIndex()) {
            check(minutes.last().second[column] <= minutes.first().second[column] + SLACK[column]) { "$heading grew" }
        }
    }

    /** Many of the files are damaged or are not weights, so the paths that fail are soaked too. */
    private fun use(path: Path) {
        try {
            Checkpoint.open(path).use { checkpoint ->
                checkpoint.metadata
                for (tensor in checkpoint.stream().take(50)) {
                    if (tensor.isFileBacked) tensor.byteBuffer()
                    if (tensor.elementCount < 5_000_000) tensor.toByteArray()
                }
                checkpoint.warm().await()
            }
        } catch (_: IOException) {
        } catch (_: UnsupportedOperationException) {
        }
    }

    private fun sample(): List<Int> {
        repeat(3) {
            System.gc()
            Thread.sleep(700)
        }
        val self = Path.of("/proc/self")
        val kilobytes = self.resolve("status").readLines().first { it.startsWith("RssAnon") }.filter(Char::isDigit).toInt()
        return listOf(kilobytes / 1000, self.resolve("maps").readLines().size) +
            listOf("fd", "task").map { self.resolve(it).listDirectoryEntries().size }
    }
}
