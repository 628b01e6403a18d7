package dev.tensormap.bench

import dev.tensormap.BufferHandle
import dev.tensormap.Checkpoint
import dev.tensormap.CheckpointWriter
import dev.tensormap.OpenOptions
import dev.tensormap.Precision
import dev.tensormap.TensorStorage
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.file.Files
import java.nio.file.Path
import kotlin.math.abs
import kotlin.math.exp
import kotlin.math.ln

/**
 * `dotRows` on cached files, beside ggml's `mul_mat` and PyTorch. Takes the program `tests/bench/ggml_matmul.c`, the folder of the
 * [Table], the GGUF of quantised tables, the folder of `tests/bench/quantized.py`, and the command of `tests/bench/torch_matmul.py`.
 */
object ProductsBench {
    /** One vector meets weights that are larger than the CPU's caches, and a batch those of one layer. */
    private const val ROWS_FOR_ONE = 32_768L
    private const val ROWS_FOR_A_BATCH = 2048L
    private const val CHECKED_ROWS = 64
    private const val WARM_UP_ROUNDS = 5
    private const val ROUNDS = 15

    /** Idle threads spin for a while, on both sides. This lets them stop before the other side's turn. */
    private const val PAUSE_MILLIS = 20L

    private class Work(val vectors: Int, val threads: Int, val precision: Precision = Precision.INT16) {
        val options: OpenOptions = OpenOptions().threads(threads).precision(precision)

        override fun toString() = "$vectors × ${if (precision == Precision.INT16) "" else "$precision, "}$threads threads"
    }

    /** Billions of multiplications a second, and the median of the rounds' ratios. */
    private class Outcome(val baseline: Double, val ours: Double, val ratio: Double) {
        fun cells() = listOf("%.1f".format(baseline), "%.1f".format(ours), "%.2fx".format(ratio))
    }

    @JvmStatic
    fun main(arguments: Array<String>) {
        val ggml = arguments[0]
        val bf16 = Table.writeOnce(Path.of(arguments[1])) to Table.NAME
        val quantised = listOf("Q8_0", "Q4_0", "Q4_K", "Q6_K").map { Path.of(arguments[2]) to it }
        val rows = arrayListOf(listOf("Vectors", "Weights", "Baseline", "tensormap", "Ratio", "Its error", "Our error"))
        for (threads in 1..2) {
            for (work in listOf(Work(1, threads), Work(16, threads), Work(128, threads), Work(128, threads, Precision.INT8))) {
                val results = quantised.map { besideGgml(ggml, it, work) }
                rows += results.map { it.second }
                val mean = exp(results.map { ln(it.first) }.average())
                rows += listOf("$work", "geometric mean", "", "", "%.2fx".format(mean), "", "")
            }
            for (vectors in listOf(1, 128)) rows += besideGgml(ggml, bf16, Work(vectors, threads)).second
            rows += besidePyTorch(arguments.drop(4), Work(512, threads))
        }
        for (name in listOf("gptq-4", "awq", "ct-int4")) {
            for (vectors in listOf(1, 128)) rows += besideFloats(Path.of(arguments[3], name), vectors)
        }
        println("dotRows on JDK ${Runtime.version().feature()}: billions of multiplications a second")
        printTable(rows)
    }

    /** The same formula as ggml's side. */
    private fun vectors(length: Int) = FloatArray(length) { (it * 7919L % 2001 - 1000) / 997f }

    private fun directBuffer(floats: Int) =
        ByteBuffer.allocateDirect(floats * Float.SIZE_BYTES).order(ByteOrder.nativeOrder()).asFloatBuffer()

    /** A call that multiplies, and returns its seconds. Like the baselines, it copies neither the vectors nor the results. */
    private fun timedProduct(matrix: TensorStorage, count: Int): () -> Double {
        val x = directBuffer(count * matrix.size(1)).put(0, vectors(count * matrix.size(1)))
        val dst = directBuffer(count * matrix.size(0))
        return { seconds { matrix.dotRows(x, dst.clear(), count) } }
    }

    /** All take turns, and the fastest of the [baselines] counts. */
    private fun race(multiplications: Long, baselines: List<() -> Double>, ours: () -> Double): Outcome {
        fun turn(side: () -> Double) = side().also { Thread.sleep(PAUSE_MILLIS) }
        val rounds = List(WARM_UP_ROUNDS + ROUNDS) { baselines.map(::turn) to turn(ours) }.drop(WARM_UP_ROUNDS)
        val best = baselines.indices.minBy { number -> median(rounds.map { it.first[number] }) }
        fun speed(seconds: List<Double>) = multiplications / median(seconds) / 1e9
        val ratio = median(rounds.map { it.first[best] / it.second })
        return Outcome(speed(rounds.map { it.first[best] }), speed(rounds.map { it.second }), ratio)
    }

    /** The ratio, and the cells of its row. */
    private fun besideGgml(program: String, table: Pair<Path, String>, work: Work): Pair<Double, List<String>> =
        Checkpoint.open(table.first, work.options).use { checkpoint ->
            val matrix = checkpoint[table.second].narrow(0, 0, if (work.vectors == 1) ROWS_FOR_ONE else ROWS_FOR_A_BATCH)
            val place = matrix.buffer as BufferHandle.FileBacked
            val arguments = listOf(place.path, matrix.dtype, place.fileOffset) + matrix.shape + work.vectors + work.threads
            Rival(listOf(program) + arguments.map(Any::toString)).use { ggml ->
                val theirs = ggml.ask("m").drop(1).map(String::toFloat)
                val ours = matrix.dotRows(vectors(work.vectors * matrix.size(1))).take(CHECKED_ROWS)
                val errors = listOf(theirs, ours).map { "%.0e".format(largestError(matrix, it)) }
                val baselines = listOf("m", "r").map { weights -> { ggml.ask(weights)[0].toDouble() } }
                val outcome = race(matrix.elementCount * work.vectors, baselines, timedProduct(matrix, work.vectors))
                outcome.ratio to listOf("$work", "${matrix.dtype}") + outcome.cells() + errors
            }
        }

    /** Against sums in doubles, as a share of the sum of the products' sizes. */
    private fun largestError(matrix: TensorStorage, results: List<Float>): Double = results.withIndex().maxOf { (row, result) ->
        val terms = matrix.select(0, row.toLong()).toFloatArray().zip(vectors(matrix.size(1))) { weight, x -> weight.toDouble() * x }
        abs(terms.sum() - result) / terms.sumOf(::abs)
    }

    private fun besidePyTorch(command: List<String>, work: Work): List<String> {
        val shape = listOf(3072L, 768L)
        val folder = Files.createTempDirectory("products")
        try {
            val file = folder.resolve("layer.safetensors")
            CheckpointWriter.create(file).use { writer ->
                writer.write("weight", TensorStorage.copyOf(vectors(3072 * 768), shape))
                writer.commit()
            }
            val outcome = Checkpoint.open(file, work.options).use { checkpoint ->
                val matrix = checkpoint["weight"]
                Rival(command + (shape + work.vectors + work.threads).map(Any::toString)).use { torch ->
                    race(matrix.elementCount * work.vectors, listOf { torch.ask("")[0].toDouble() }, timedProduct(matrix, work.vectors))
                }
            }
            return listOf("$work", "F32, beside PyTorch") + outcome.cells() + listOf("", "")
        } finally {
            folder.toFile().deleteRecursively()
        }
    }

    /** ggml does not read these schemes, so the baseline is our own multiplication in floats. */
    private fun besideFloats(model: Path, vectors: Int): List<String> {
        val work = Work(vectors, 1)
        val outcome = withWeight(model, Work(vectors, 1, Precision.F32).options) { floats ->
            withWeight(model, work.options) {
                race(it.elementCount * vectors, listOf(timedProduct(floats, vectors)), timedProduct(it, vectors))
            }
        }
        return listOf("$work", "${model.fileName}, beside F32") + outcome.cells() + listOf("", "")
    }
}
