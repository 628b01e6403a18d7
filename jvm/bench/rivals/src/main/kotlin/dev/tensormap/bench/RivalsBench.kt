package dev.tensormap.bench

import ai.djl.ndarray.NDList
import ai.djl.util.passthrough.PassthroughNDManager
import com.github.tjake.jlama.safetensors.SafeTensorSupport
import dev.tensormap.Checkpoint
import java.nio.file.Files
import java.nio.file.Path
import kotlin.random.Random

/** Jlama and DJL beside tensormap. Takes the folders of the table, of a smaller table and of the many tensors. */
object RivalsBench {
    private const val BATCH = 64
    private const val SMALL_ROWS = 32_768

    @JvmStatic
    fun main(arguments: Array<String>) {
        val (large, small, many) = arguments.map(Path::of)
        val smallFile = Table.writeOnce(small, SMALL_ROWS)
        val results = listOf(
            compare("64 cached rows of the 4.7 GB table", "Jlama") { rows(Table.writeOnce(large), Table.ROWS) },
            compare("64 cached rows of a 587 MB table", "Jlama") { rows(smallFile, SMALL_ROWS) },
            compare("Open and list 92,160 tensors", "Jlama") {
                inTurns(7, { SafeTensorSupport.loadWeights(many.toFile()).use { it.tensorInfoMap().size } }) {
                    Checkpoint.open(many).use { checkpoint -> checkpoint.tensors.count { it.shape.size == 2 } }
                }
            },
            compare("Open the 4.7 GB table, to its buffers", "DJL") { buffers(Table.writeOnce(large)) },
            compare("Open a 587 MB table, to its buffer", "DJL") { buffers(smallFile) },
        )
        printTable(listOf(listOf("Work, JDK ${Runtime.version().feature()}", "Rival", "Its ms", "Our ms", "Ratio")) + results)
    }

    private fun compare(work: String, rival: String, times: () -> Pair<Double, Double>) = listOf(work, rival) + runCatching(times).fold(
        { (theirs, ours) -> listOf("%.2f".format(theirs * 1e3), "%.2f".format(ours * 1e3), "%.1fx".format(theirs / ours)) },
        { listOf("fails: $it", "", "") },
    )

    /** The median seconds of each over the later half of the rounds. Their answers must agree. */
    private fun inTurns(rounds: Int, rival: (round: Int) -> Any, ours: (round: Int) -> Any): Pair<Double, Double> {
        val answers = arrayOfNulls<Any>(2)
        val (theirTimes, ourTimes) = List(rounds) { round ->
            (
                seconds {
                    answers[0] = rival(round)
                } to seconds { answers[1] = ours(round) }
                ).also { check(answers[0] == answers[1]) { "the two disagree" } }
        }.drop(rounds / 2).unzip()
        return median(theirTimes) to median(ourTimes)
    }

    private fun rows(file: Path, count: Int) = Checkpoint.open(file).use { checkpoint ->
        val table = checkpoint.loadTensorStorageMapped(Table.NAME)
        val tensor = SafeTensorSupport.loadWeights(file.parent.toFile()).load(Table.NAME)
        val floats = FloatArray(BATCH * Table.ROW_LENGTH)
        val shorts = ShortArray(Table.ROW_LENGTH)
        val draw = { seed: Int -> Random(seed).run { IntArray(BATCH) { nextInt(count) } } }
        val jlama = { rows: IntArray ->
            for ((position, row) in rows.withIndex()) {
                JlamaRows.copy(tensor, row, shorts)
                for (column in shorts.indices) floats[position * shorts.size + column] = Float.fromBits(shorts[column].toInt() shl 16)
            }
        }
        // This also takes the rival's page faults out of the timing.
        for (first in 0 until count step BATCH) jlama(IntArray(BATCH) { first + it })
        check(
            floats.contentEquals(
                FloatArray(floats.size).also {
                    table.readFloats(table.elementCount - it.size, it)
                },
            ),
        ) { "the two disagree" }
        // Different rows for each, so that neither finds the other's in the CPU's cache.
        inTurns(2000, { jlama(draw(2 * it)) }) { table.gatherRows(draw(2 * it + 1), floats) }
    }

    /** The pass-through manager wraps the bytes that it is given, so DJL pays for no engine. */
    private fun buffers(file: Path) = inTurns(6, {
        Files.newInputStream(file).buffered().use { NDList.decode(PassthroughNDManager.INSTANCE, it)[0].shape.size() * 2 }
    }) {
        Checkpoint.open(file).use { it.loadTensorStorageMapped(Table.NAME).byteBuffers().sumOf { buffer -> buffer.remaining().toLong() } }
    }
}
