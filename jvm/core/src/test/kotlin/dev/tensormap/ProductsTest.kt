package dev.tensormap

import com.sun.management.ThreadMXBean
import dev.tensormap.support.FIXTURES
import dev.tensormap.support.QUANTIZED
import dev.tensormap.support.TruncatesMappedFile
import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.io.TempDir
import java.io.IOException
import java.io.RandomAccessFile
import java.lang.management.ManagementFactory
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.ReadOnlyBufferException
import java.nio.file.Path
import kotlin.io.path.listDirectoryEntries
import kotlin.math.abs
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

class ProductsTest {
    @TempDir lateinit var folder: Path

    private val small = TensorStorage.copyOf(floatArrayOf(1f, 2f, 3f, 4f, 5f, 6f), listOf(2, 3))

    private fun large() = writeSafetensors(folder.resolve("model.safetensors"), counting("w", 700, 500))

    @Test
    fun `a vector, a batch, a range of rows and a transposed view`() {
        assertContentEquals(floatArrayOf(321f, 654f), FloatArray(2).also { small.dotRows(floatArrayOf(1f, 10f, 100f), it) })
        assertContentEquals(
            floatArrayOf(1f, 4f, 5f, 11f),
            FloatArray(4).also {
                small.dotRows(floatArrayOf(1f, 0f, 0f, 0f, 1f, 1f), it, 2)
            },
        )
        val dst = FloatArray(4) { -1f }
        small.dotRows(1, 1, floatArrayOf(9f, 1f, 0f, 0f, 0f, 1f, 1f, 9f), 1, dst, 1, 2)
        assertContentEquals(floatArrayOf(-1f, 4f, 11f, -1f), dst)

        val transposed = small.transpose(0, 1)
        assertEquals(listOf(3L, 2L), transposed.shape)
        assertContentEquals(floatArrayOf(1f, 4f, 2f, 5f, 3f, 6f), transposed.toFloatArray())
        assertContentEquals(floatArrayOf(41f, 52f, 63f), FloatArray(3).also { transposed.dotRows(floatArrayOf(1f, 10f), it) })
    }

    @Test
    fun `a new array holds the results of one vector or several`() {
        assertContentEquals(floatArrayOf(321f, 654f), small.dotRows(floatArrayOf(1f, 10f, 100f)))
        assertContentEquals(floatArrayOf(1f, 4f, 5f, 11f), small.dotRows(floatArrayOf(1f, 0f, 0f, 0f, 1f, 1f)))
        assertContentEquals(floatArrayOf(), small.dotRows(floatArrayOf()))
        assertContentEquals(floatArrayOf(0f, 0f), small.narrow(1, 0, 0).dotRows(floatArrayOf()))
        assertMentions(assertFailsWith<IllegalArgumentException> { small.dotRows(FloatArray(4)) }, "x has 4", "multiple of 3")
    }

    @Test
    fun `with a count, arrays may be longer than needed`() {
        val dst = FloatArray(3) { -1f }
        small.dotRows(floatArrayOf(1f, 10f, 100f, 9f), dst, 1)
        assertContentEquals(floatArrayOf(321f, 654f, -1f), dst)
    }

    /** The results of [small], which are exact for small whole numbers. */
    private fun expected(x: FloatArray) =
        x.asList().chunked(3).flatMap { (a, b, c) -> listOf(a + 2 * b + 3 * c, 4 * a + 5 * b + 6 * c) }.toFloatArray()

    private fun FloatBuffer.floatsAt(start: Int, count: Int) = FloatArray(count).also { get(start, it) }

    private val bufferKinds: List<(Int) -> FloatBuffer> = listOf(
        { ByteBuffer.allocateDirect(4 * it).order(ByteOrder.nativeOrder()).asFloatBuffer() },
        { ByteBuffer.allocateDirect(4 * it).order(ByteOrder.BIG_ENDIAN).asFloatBuffer() },
        { ByteBuffer.allocateDirect(4 * it + 1).slice(1, 4 * it).order(ByteOrder.nativeOrder()).asFloatBuffer() },
        { ByteBuffer.allocate(4 * it).asFloatBuffer() },
        { FloatBuffer.allocate(it + 5).slice(5, it) },
    )

    @Test
    fun `any kind of buffer is used from its position, for a batch of any size`() {
        for (count in listOf(0, 1, 257, 1000)) {
            val values = FloatArray(3 * count) { (it % 101).toFloat() }
            val inputs = bufferKinds.map { it(values.size + 3).put(2, values).position(2) }
            for (x in inputs + inputs.map { it.asReadOnlyBuffer() }) {
                for (dst in bufferKinds.map { it(2 * count + 2).position(1) }) {
                    small.dotRows(x, dst, count)
                    assertEquals(2 to 1 + 2 * count, x.position() to dst.position())
                    assertContentEquals(floatArrayOf(0f) + expected(values) + 0f, dst.floatsAt(0, 2 * count + 2), "$x, $dst")
                }
            }
        }
    }

    @Test
    fun `results may overlap the vectors`() {
        val values = FloatArray(3000) { (it % 101).toFloat() }
        for (start in listOf(0, 900, 2999)) {
            for (buffer in bufferKinds.map { it(5000).put(0, values) }) {
                small.dotRows(buffer, buffer.duplicate().position(start), 1000)
                assertContentEquals(expected(values), buffer.floatsAt(start, 2000), "$buffer")
            }
        }
    }

    @Test
    fun `a short or read-only buffer is refused`() {
        val dst = FloatBuffer.allocate(4)
        assertFailsWith<IllegalArgumentException> { small.dotRows(FloatBuffer.allocate(6).position(1), dst, 2) }
        assertFailsWith<IllegalArgumentException> { small.dotRows(FloatBuffer.allocate(9), dst, 3) }
        assertFailsWith<ReadOnlyBufferException> { small.dotRows(FloatBuffer.allocate(3), dst.asReadOnlyBuffer(), 1) }
        assertEquals(0, dst.position())
    }

    @Test
    fun `quantised and logical weights are multiplied as they are read`() {
        var count = 0
        for (path in QUANTIZED.listDirectoryEntries("*-llama") + FIXTURES.resolve("gguf").listDirectoryEntries("type-q?_[0k]")) {
            Checkpoint.open(path, OpenOptions().precision(Precision.F32)).dequantized().use { model ->
                for (matrix in model.stream().filter { it.shape.size == 2 }) {
                    assertProduct(matrix)
                    assertProduct(matrix.transpose(0, 1))
                    count++
                }
            }
        }
        assertTrue(count > 40, "$count")
    }

    private fun assertProduct(matrix: TensorStorage) {
        val (rows, columns) = matrix.shape.map(Long::toInt)
        val x = FloatArray(columns) { Random(it).nextFloat() - 0.5f }
        val dst = FloatArray(rows).also { matrix.dotRows(x, it) }
        for ((result, row) in dst.zip(matrix.toFloatArray().asList().chunked(columns))) {
            val terms = row.zip(x.asList()) { weight, value -> weight.toDouble() * value }
            assertEquals(terms.sum(), result.toDouble(), 1e-5 * terms.sumOf(::abs), "$matrix")
        }
    }

    /** Types without an offset, whose bound can be worked out from the weights alone. */
    private fun forEachCodedMatrix(options: OpenOptions, check: (TensorStorage) -> Unit) {
        for (type in listOf("q8_0", "q4_0", "q6_k")) {
            Checkpoint.open(FIXTURES.resolve("gguf/type-$type"), options).use { model ->
                model.stream().filter {
                    it.shape.size == 2 && it.dtype.blockElements > 1
                }.toList().also { assertTrue(it.any()) }.forEach(check)
            }
        }
    }

    private fun withOutliers(size: Int) = Random(size).run { FloatArray(size) { (nextFloat() - 0.5f) * if (it % 61 == 0) 60 else 1 } }

    private fun results(options: OpenOptions) =
        buildList { forEachCodedMatrix(options) { add(it.dotRows(withOutliers(it.size(1))).asList()) } }

    @Test
    fun `each precision keeps its bound with outliers`() {
        for ((precision, rounding) in mapOf(Precision.F32 to 0.0, Precision.INT16 to 1 / 64_000.0, Precision.INT8 to 1 / 253.0)) {
            forEachCodedMatrix(OpenOptions().precision(precision)) { matrix ->
                val rows = matrix.toFloatArray().asList().chunked(matrix.size(1))
                for (x in listOf(1, 20).map { withOutliers(it * matrix.size(1)) }) {
                    val pairs = x.asList().chunked(matrix.size(1)).flatMap { vector -> rows.map { it to vector } }
                    for ((result, pair) in matrix.dotRows(x).zip(pairs)) {
                        val (row, vector) = pair
                        val terms = row.zip(vector) { weight, value -> weight.toDouble() * value }
                        val blocks = row.chunked(32).zip(vector.chunked(32)) { w, v -> w.sumOf { abs(it.toDouble()) } * v.maxOf(::abs) }
                        assertEquals(
                            terms.sum(),
                            result.toDouble(),
                            rounding * blocks.sum() + 1e-5 * terms.sumOf(::abs),
                            "$precision $matrix",
                        )
                    }
                }
            }
        }
    }

    @Test
    fun `the precisions differ, and INT16 is the default`() {
        val byPrecision = Precision.entries.associateWith { results(OpenOptions().precision(it)) }
        assertEquals(3, byPrecision.values.distinct().size)
        assertEquals(byPrecision[Precision.INT16], results(OpenOptions()))
    }

    @Test
    fun `NaN and infinity are never rounded to numbers`() {
        for (precision in Precision.entries) {
            forEachCodedMatrix(OpenOptions().precision(precision)) { matrix ->
                for (special in listOf(Float.NaN, Float.NEGATIVE_INFINITY)) {
                    val x = withOutliers(matrix.size(1)).also { it[5] = special }
                    assertTrue(matrix.dotRows(x).none(Float::isFinite), "$precision $matrix $special")
                }
            }
        }
    }

    @Test
    fun `wrong sizes are refused before anything is written`() {
        val dst = FloatArray(2) { 7f }
        assertMentions(assertFailsWith<IllegalArgumentException> { small.dotRows(FloatArray(4), dst) }, "x has 4", "3")
        assertFailsWith<IllegalArgumentException> { small.dotRows(FloatArray(6), dst, 2) }
        assertFailsWith<IllegalArgumentException> { small.dotRows(FloatArray(3), dst, -1) }
        assertFailsWith<IllegalArgumentException> { small.select(0, 0).dotRows(FloatArray(3), dst) }
        assertFailsWith<IllegalArgumentException> { small.transpose(0, 2) }
        assertFailsWith<IndexOutOfBoundsException> { small.dotRows(1, 2, FloatArray(3), 0, dst, 0) }
        assertFailsWith<IndexOutOfBoundsException> { small.dotRows(0, 2, FloatArray(3), 1, dst, 0) }
        assertFailsWith<IndexOutOfBoundsException> { small.dotRows(0, 2, FloatArray(3), 0, dst, 1) }
        assertFailsWith<IndexOutOfBoundsException> { small.dotRows(0, 2, FloatArray(3), 0, dst, 0, Int.MAX_VALUE) }
        assertContentEquals(floatArrayOf(7f, 7f), dst)
    }

    @Test
    @TruncatesMappedFile
    fun `a truncated file and a closed checkpoint are exceptions`() {
        assertEquals("survived", runInChildJvm(Truncates::class, large()))
    }

    object Truncates {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val checkpoint = Checkpoint.open(Path.of(arguments[0]), OpenOptions().readMethod(ReadMethod.MAP))
            val matrix = checkpoint.loadTensorStorage("w")
            val dst = FloatArray(700)
            matrix.dotRows(FloatArray(500) { 1f }, dst)
            val before = dst.copyOf()
            RandomAccessFile(arguments[0], "rw").use { it.setLength(100_000) }
            assertFailsWith<IOException> { matrix.dotRows(FloatArray(500), dst) }
            assertContentEquals(before, dst)
            checkpoint.close()
            assertFailsWith<IllegalStateException> { matrix.dotRows(FloatArray(500), dst) }
            println("survived")
        }
    }

    /** The JIT allocates a little at moments of its own, so the child runs without it. */
    @Test
    fun `a steady product allocates nothing`() {
        assertEquals("0 bytes", runInChildJvm(SteadyProduct::class, large(), flags = listOf("-Xint")))
    }

    object SteadyProduct {
        @JvmStatic
        fun main(arguments: Array<String>) = Checkpoint.open(Path.of(arguments[0])).use { checkpoint ->
            val matrix = checkpoint.loadTensorStorage("w")
            val x = FloatArray(500)
            val dst = FloatArray(700)
            val threads = ManagementFactory.getThreadMXBean() as ThreadMXBean
            fun allocatedByProducts(): Long {
                val before = threads.currentThreadAllocatedBytes
                repeat(30) {
                    matrix.dotRows(x, dst)
                    matrix.dotRows(200, 300, x, 0, dst, 150)
                }
                return threads.currentThreadAllocatedBytes - before
            }
            // The first calls load classes.
            allocatedByProducts()
            println("${allocatedByProducts()} bytes")
        }
    }
}
