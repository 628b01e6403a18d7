package dev.tensormap

import dev.tensormap.support.FIXTURES
import org.junit.jupiter.api.io.TempDir
import java.nio.file.Path
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.readBytes
import kotlin.math.abs
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

class GgufWritingTest {
    @TempDir
    lateinit var folder: Path

    private val model = FIXTURES.resolveSibling("gguf").resolve("llama3")
    private val shape = listOf(3L, 256L)
    private val values = Random(1).let { random -> FloatArray(768) { random.nextFloat() - 0.5f } }

    @Test
    fun `a recipe gives the stored file`() {
        val written = CheckpointWriter.convert(model, folder.resolve("model.gguf"), WriteOptions().quantize("q4_k_m"))
        assertContentEquals(FIXTURES.resolveSibling("releases").resolve("llama3-q4_k_m.gguf").readBytes(), written.readBytes())
    }

    @Test
    fun `an unknown recipe is refused by name`() {
        val failure = assertFailsWith<IllegalArgumentException> {
            CheckpointWriter.convert(model, folder.resolve("model.gguf"), WriteOptions().quantize("q9"))
        }
        assertContains(failure.message!!, "q9")
    }

    @Test
    fun `floats are encoded, whole or in chunks`() {
        val dtypes = listOf(DType.Q8_0, DType.Q4_0, DType.Q5_0, DType.Q5_1, DType.Q4_K, DType.Q5_K, DType.Q6_K)
        for (name in listOf("m.gguf", "m.zt")) {
            val path = CheckpointWriter.create(folder.resolve(name)).use { writer ->
                for (dtype in dtypes) {
                    assertFailsWith<IllegalArgumentException> { writer.write("$dtype", shape, values.copyOf(767), dtype) }
                    writer.write("$dtype", shape, values, dtype)
                    writer.begin("$dtype in chunks", shape, dtype)
                    writer.append(values.copyOfRange(0, 100))
                    assertFailsWith<IllegalArgumentException> { writer.append(values) }
                    assertFailsWith<IllegalArgumentException> { writer.append(ByteArray(4)) }
                    writer.append(values.copyOfRange(100, 768))
                }
                writer.commit()
            }
            Checkpoint.open(path).use { checkpoint ->
                for (dtype in dtypes) {
                    val (whole, chunked) = listOf("$dtype", "$dtype in chunks").map(checkpoint::loadTensorStorageMapped)
                    val decoded = whole.gatherRows(intArrayOf(0, 1, 2))
                    assertEquals(dtype, whole.dtype)
                    assertTrue(values.indices.all { abs(values[it] - decoded[it]) < 0.07f }, "$dtype")
                    assertContentEquals(decoded, chunked.gatherRows(intArrayOf(0, 1, 2)))
                }
            }
        }
    }

    @Test
    fun `NaN names its tensor, and nothing is left`() {
        CheckpointWriter.create(folder.resolve("m.gguf")).use { writer ->
            val broken = values.copyOf().also { it[700] = Float.NaN }
            val failure = assertFailsWith<UnsupportedOperationException> { writer.write("culprit", shape, broken, DType.Q4_K) }
            assertContains(failure.message!!, "culprit")
        }
        assertEquals(emptyList(), folder.listDirectoryEntries())
    }
}
