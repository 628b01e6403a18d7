package dev.tensormap

import com.fasterxml.jackson.databind.JsonNode
import dev.tensormap.support.QUANTIZED
import dev.tensormap.support.SlowWhenEmulated
import dev.tensormap.support.Stored
import dev.tensormap.support.assertMentions
import dev.tensormap.support.littleEndian
import dev.tensormap.support.readJson
import dev.tensormap.support.remainingBytes
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.DynamicTest.dynamicTest
import org.junit.jupiter.api.TestFactory
import org.junit.jupiter.api.io.TempDir
import java.nio.file.Path
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.name
import kotlin.io.path.writeText
import kotlin.math.abs
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

/** Quantised checkpoints, judged by the floats that each scheme's own library decoded from them. */
class QuantizedTest {
    @TempDir lateinit var folder: Path

    @TestFactory
    fun cases() = QUANTIZED.listDirectoryEntries().sorted().map { dynamicTest(it.name) { checkCase(it) } }

    private fun checkCase(case: Path) {
        val answers = readJson(case.resolve("case.json"))
        Checkpoint.open(case.resolve(answers["open"].asText())).use { checkCase(case, answers, it) }
    }

    private fun checkCase(case: Path, answers: JsonNode, stored: Checkpoint) {
        val model = stored.dequantized()
        if (answers.has("expect")) {
            val failure = assertFailsWith<Exception> { model.loadTensorStorage(answers["tensor"].asText()).toFloatArray() }
            val type = if (answers["scheme"].asText() == "unknown") UnsupportedOperationException::class else MalformedFileException::class
            assertEquals(type, failure::class)
            return assertMentions(failure, *answers["mentions"].map { it.asText() }.toTypedArray())
        }
        val names = answers["tensors"].fieldNames().asSequence().sorted().toList()
        assertEquals(names, model.tensors.map { it.name })
        assertEquals(names, model.stream().map { it.name }.sorted().toList())
        for (info in model.tensors) {
            val answer = answers["tensors"][info.name]
            val tensor = model.loadTensorStorage(info)
            assertEquals(model.info(info.name), info)
            assertEquals(answer["shape"].map { it.asLong() }, tensor.shape)
            assertEquals(answer["quantized"].asBoolean(), info.quantization != null)
            // ONNX keeps small tensors as lists of numbers, which cannot be mapped.
            if (stored.format != "onnx") assertEquals(info.quantization == null, tensor.isFileBacked)
            checkValues(tensor, expected(case, info.name), answers)
            val quantization = info.quantization ?: continue
            assertEquals(answers["scheme"].asText() to DType.F32, quantization.scheme to info.dtype)
            assertEquals(quantization.parts.keys, tensor.parts.keys)
            for ((role, name) in quantization.parts) {
                val part = tensor.parts.getValue(role)
                val bytes = if (stored.format == "onnx") part.toByteArray() else part.byteBuffer().remainingBytes()
                assertContentEquals(stored.loadTensorStorage(name).toByteArray(), bytes)
            }
            val codes = stored.loadTensorStorage(quantization.parts.getValue("codes"))
            assertMentions(assertFailsWith<UnsupportedOperationException> { codes.toFloatArray() }, "dequantized()")
            assertContentEquals(tensor.parts.getValue("codes").toFloatArray(), codes.unscaled().toFloatArray())
        }
    }

    private fun expected(case: Path, name: String) =
        Checkpoint.open(case.resolve("expected.npz")).use { it.loadTensorStorage(name).toFloatArray() }

    private fun checkValues(tensor: TensorStorage, expected: FloatArray, answers: JsonNode) {
        val bound = answers.path("tolerance").asDouble() * (expected.maxOfOrNull(::abs) ?: 0f)
        fun assertNear(wanted: List<Float>, found: List<Float>) = when {
            answers["exact"].asBoolean() -> assertEquals(wanted, found, "$tensor")
            else -> assertTrue(wanted.size == found.size && wanted.zip(found).all { (a, b) -> abs(a - b) <= bound }, "$tensor")
        }
        assertNear(expected.asList(), tensor.toFloatArray().asList())
        assertNear(expected.asList(), tensor.floatChunks(1001).flatMap { it.asList() }.toList())
        val rowCount = tensor.shape.firstOrNull()?.toInt() ?: return
        val length = expected.size / rowCount
        val rows = FloatArray(2 * length).also { tensor.gatherRows(intArrayOf(rowCount - 1, 0), it) }
        assertNear(expected.takeLast(length) + expected.take(length), rows.asList())
    }

    @Test
    fun `closing the view closes its checkpoint, even if the scheme is unknown`() {
        val stored = Checkpoint.open(QUANTIZED.resolve("error-unknown-method"))
        assertFailsWith<UnsupportedOperationException> { stored.dequantized().use { it.tensors } }
        assertFailsWith<IllegalStateException> { stored.tensors }
    }

    @Test
    fun `a filter sees the names that a dequantising cast writes`() {
        val case = QUANTIZED.resolve("ct-mixed")
        val options = WriteOptions().cast(DType.F32).filter { "_proj.weight" in it && !it.endsWith("_packed") }
        Checkpoint.open(CheckpointWriter.convert(case, folder.resolve("out.safetensors"), options)).use { copy ->
            assertEquals(5, copy.tensors.size)
            for (info in copy.tensors) assertContentEquals(expected(case, info.name), copy.loadTensorStorage(info).toFloatArray())
        }
    }

    @Test
    @SlowWhenEmulated
    fun `a weight of more than 2^31 elements is read under a small heap`() {
        val rows = 66_000L
        val columns = 32_768L
        val scaleCount = (rows / 128 + 1) * (columns / 128)
        // 0x38 and 0xC4 are 1 and -3 in F8_E4M3.
        val lastCodes = mapOf(rows * columns - 2 to byteArrayOf(0x38, 0xC4.toByte()))
        val lastScale = mapOf(4 * (scaleCount - 1) to littleEndian(floatArrayOf(0.5f)))
        writeSafetensors(
            folder.resolve("model.safetensors"),
            Stored("w.weight", "F8_E4M3", listOf(rows, columns), rows * columns, lastCodes),
            Stored("w.weight_scale_inv", "F32", listOf(rows / 128 + 1, columns / 128), 4 * scaleCount, lastScale),
        )
        folder.resolve("config.json").writeText("""{"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}""")
        assertEquals("${rows * columns} [0.0, 0.5, -1.5]", runInChildJvm(ReadsAll::class, folder))
    }

    object ReadsAll {
        @JvmStatic
        fun main(arguments: Array<String>) = Checkpoint.open(Path.of(arguments[0])).dequantized().use { model ->
            var count = 0L
            var last = FloatArray(0)
            for (chunk in model.loadTensorStorage("w.weight").floatChunks(1 shl 21)) {
                count += chunk.size
                last = chunk
            }
            println("$count ${last.takeLast(3)}")
        }
    }
}
