package dev.tensormap.bench

import dev.tensormap.Checkpoint
import dev.tensormap.CheckpointWriter
import dev.tensormap.WriteOptions
import java.nio.channels.FileChannel
import java.nio.file.Files
import java.nio.file.Path
import java.util.SplittableRandom

/**
 * Writes random F32 tensors from arrays, and verifies the .zt file, taking turns with the Python rivals.
 *
 * The arguments are a folder, the number of rounds, the workloads separated by commas, and the command that starts
 * `tests/bench/write_rivals.py`. Both sides sync the file and its folder.
 */
object WriteBench {
    /** The elements of each tensor. Each workload has about 520 MB. */
    private val WORKLOADS = mapOf(
        "large" to List(10) { 13_107_200 },
        "mixed" to listOf(25_000_000) + List(12) { listOf(4_194_304, 2_097_152, 2_097_152, 262_144, 2_048, 2_048) }.flatten(),
        "tiny" to List(51_000) { 2_560 },
    )

    private class Target(val title: String, val file: String, val options: WriteOptions, val rival: String)

    private val TARGETS = listOf(
        Target("safetensors", "bench.safetensors", WriteOptions(), "safetensors"),
        Target(".zt, 4 KiB", "bench.zt", WriteOptions().alignmentInBytes(4096), "ztensor-4096"),
        Target(".zt, canonical", "bench.zt", WriteOptions(), "ztensor"),
    )

    private class Rivals(command: List<String>) : AutoCloseable {
        private val process = ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start()
        private val answers = process.inputReader()

        /** The seconds that the rival took. */
        fun ask(command: String, argument: Any): Double {
            process.outputStream.apply { write("$command $argument\n".toByteArray()) }.flush()
            return checkNotNull(answers.readLine()) { "the rival has ended" }.toDouble()
        }

        override fun close() = process.outputStream.close()
    }

    @JvmStatic
    fun main(arguments: Array<String>) {
        val folder = Files.createDirectories(Path.of(arguments[0]))
        val rounds = arguments[1].toInt()
        val rows = mutableListOf(listOf("Work", "Tensors", "tensormap", "Rival", "Ratio"))
        Rivals(arguments.drop(3)).use { rivals ->
            for (workload in arguments[2].split(",")) rows += measure(workload, folder, rounds, rivals)
        }
        printTable(rows)
    }

    private fun measure(workload: String, folder: Path, rounds: Int, rivals: Rivals): List<List<String>> {
        val sizes = WORKLOADS.getValue(workload)
        val random = SplittableRandom(1)
        val tensors = sizes.mapIndexed { number, size -> "layer.%05d.weight".format(number) to FloatArray(size) { random.nextFloat() } }
        rivals.ask("draw", sizes.joinToString(","))
        fun write(path: Path, options: WriteOptions) = CheckpointWriter.create(path, options).use { writer ->
            for ((name, values) in tensors) writer.write(name, listOf(values.size.toLong()), values)
            writer.commit()
        }

        /** One round warms both sides up, and then they take turns at going first. */
        fun row(work: String, ours: () -> Double, theirs: () -> Double): List<String> {
            val times = List(rounds + 1) { if (it % 2 == 0) ours() to theirs() else theirs().let { rival -> ours() to rival } }.drop(1)
            val (mine, rival) = times.unzip().toList().map(::median)
            return listOf(work, workload, "%.0f ms".format(mine * 1e3), "%.0f ms".format(rival * 1e3), "%.2fx".format(rival / mine))
        }

        val rows = TARGETS.map { target ->
            val path = folder.resolve(target.file)
            val ours = { seconds { write(path, target.options) }.also { remove(path) } }
            row("write ${target.title}", ours) { rivals.ask(target.rival, path).also { remove(path) } }
        }
        val path = write(folder.resolve("bench.zt"), WriteOptions())
        val verify = { seconds { Checkpoint.open(path).use { check(it.verify().verifiedCount == sizes.size) } } }
        return rows + listOf(row("verify cached .zt", verify) { rivals.ask("verify", path) }).also { remove(path) }
    }

    /** The sync keeps the work of freeing the blocks out of the next measurement. */
    private fun remove(path: Path) {
        Files.delete(path)
        FileChannel.open(path.parent).use { it.force(true) }
    }
}
