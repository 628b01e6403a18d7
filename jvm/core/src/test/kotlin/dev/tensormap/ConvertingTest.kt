package dev.tensormap

import dev.tensormap.support.FIXTURES
import dev.tensormap.support.assertMentions
import dev.tensormap.support.readJson
import org.junit.jupiter.api.DynamicTest
import org.junit.jupiter.api.DynamicTest.dynamicTest
import org.junit.jupiter.api.TestFactory
import org.junit.jupiter.api.io.TempDir
import java.nio.file.Path
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.name
import kotlin.io.path.readBytes
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith

/** Conversions of whole models, judged by the weights that each model's own library gives. */
class ConvertingTest {
    @TempDir lateinit var folder: Path

    private fun weightsIn(path: Path) = Checkpoint.open(path).dequantized().use { model ->
        model.tensors.associate { it.name to model.loadTensorStorage(it).toFloatArray().toList() }
    }

    @TestFactory
    fun `a published model keeps its files and its weights`(): List<DynamicTest> =
        FIXTURES.resolve("../conversions").listDirectoryEntries().map { case ->
            dynamicTest(case.name) {
                val answers = readJson(case.resolve("case.json"))
                val cast = listOf(DType.F16, DType.BF16).find { "$it" == answers["cast"].asText() }
                val source = case.resolve("model")
                val target = folder.resolve("new").resolve(case.name)
                val root = CheckpointWriter.convert(source, target, cast?.let(WriteOptions()::cast) ?: WriteOptions())
                assertEquals(target.resolve(answers["weights"].asText()), root)
                for (name in answers["copied"].map { it.asText() }) {
                    assertContentEquals(source.resolve(name).readBytes(), target.resolve(name).readBytes(), name)
                }
                assertEquals(weightsIn(case.resolve("expected.safetensors")), weightsIn(target))
            }
        }

    @Test
    fun `a filter keeps codes with their scales, and the lone file decodes`() {
        val case = FIXTURES.resolve("quantized/fp8-block")
        val options = WriteOptions().dropMetadata(true).filter { it.endsWith(".weight") }
        val copy = CheckpointWriter.convert(case, folder.resolve("lone.safetensors"), options)
        assertEquals(weightsIn(case.resolve("expected.npz")).filterKeys { it.endsWith(".weight") }, weightsIn(copy))
    }

    @Test
    fun `a writer that casts refuses codes unless they are given on purpose`() {
        Checkpoint.open(FIXTURES.resolve("quantized/gptq-4")).use { stored ->
            val codes = stored.loadTensorStorage(stored.tensors.first { it.name.endsWith(".qweight") })
            CheckpointWriter.create(folder.resolve("m.safetensors"), WriteOptions().cast(DType.BF16)).use { writer ->
                assertMentions(assertFailsWith<UnsupportedOperationException> { writer.write("w", codes) }, "dequantized()")
                writer.write("w", codes.unscaled())
            }
        }
    }
}
