package dev.tensormap

import com.fasterxml.jackson.databind.JsonNode
import dev.tensormap.support.FIXTURES
import dev.tensormap.support.assertMentions
import dev.tensormap.support.fixtureCases
import dev.tensormap.support.littleEndian
import dev.tensormap.support.readJson
import dev.tensormap.support.remainingBytes
import dev.tensormap.support.sha256
import dev.tensormap.support.withLinks
import org.junit.jupiter.api.DynamicTest.dynamicTest
import org.junit.jupiter.api.TestFactory
import org.junit.jupiter.api.io.TempDir
import java.nio.file.Path
import kotlin.io.path.exists
import kotlin.random.Random
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

/** The exception for each `kind` of a case that fails. */
private val EXCEPTIONS = mapOf(
    "Ambiguous" to AmbiguousCheckpointException::class,
    "Malformed" to MalformedFileException::class,
    "MissingFile" to MissingFileException::class,
    "Unsupported" to UnsupportedOperationException::class,
)

/** Every fixture of every format gives the answers that its own library gave, by both ways of reading. */
class ContractTest {
    @TestFactory
    fun cases(@TempDir scratch: Path) = fixtureCases().map { case ->
        dynamicTest(FIXTURES.relativize(case).toString()) {
            val folder = withLinks(case, scratch)
            for (method in listOf(ReadMethod.READ, ReadMethod.MAP)) checkCase(folder, copiedIn(case), OpenOptions().readMethod(method))
        }
    }

    /** Pieces of the names of the case's tensors that the README does not promise to be zero-copy. */
    private fun copiedIn(case: Path): List<String> =
        readJson(FIXTURES.resolve("copied.json")).path("${case.parent.fileName}/${case.fileName}").map { it.asText() }

    private fun checkCase(folder: Path, copied: List<String>, options: OpenOptions) {
        val case = readJson(folder.resolve("case.json"))
        val path = folder.resolve(case["open"].asText())
        if (case["expect"].asText() == "error") {
            val failure = assertFailsWith<Exception> { Checkpoint.open(path, options).use { it.tensors } }
            assertEquals(EXCEPTIONS.getValue(case["kind"].asText()), failure::class, "$failure")
            return assertMentions(failure, *case["mentions"].map { it.asText() }.toTypedArray())
        }
        Checkpoint.open(path, options).use { checkpoint ->
            val expected = case["tensors"].properties().associate { it.key to it.value }
            assertEquals(expected.keys.sorted(), checkpoint.tensors.map { it.name })
            assertEquals(expected.keys.sorted(), checkpoint.stream().map { it.name }.sorted().toList())
            for (info in checkpoint.tensors) {
                checkTensor(checkpoint, info, expected.getValue(info.name))
                if (copied.none { it in info.name }) assertTrue(checkpoint.loadTensorStorage(info).isFileBacked, "$info")
            }
            if (folder.resolve("metadata.json").exists()) checkValue(readJson(folder.resolve("metadata.json")), checkpoint.metadata)
        }
    }

    private fun checkTensor(checkpoint: Checkpoint, info: TensorInfo, answers: JsonNode) {
        assertTrue(info.name in checkpoint)
        assertEquals(info, checkpoint.info(info.name))
        assertEquals(answers["dtype"].asText() to answers["shape"].map { it.asLong() }, info.dtype.name to info.shape, "$info")
        // One case has int8 values beside their scales.
        val tensor = checkpoint.loadTensorStorage(info).unscaled()
        val bytes = tensor.toByteArray()
        assertEquals(answers["sha256"].asText(), sha256(bytes), "$info")
        if (tensor.isFileBacked) {
            assertContentEquals(bytes, checkpoint.loadTensorStorageMapped(info).byteBuffer().remainingBytes(), "$info")
        } else {
            assertMentions(assertFailsWith<UnsupportedOperationException> { checkpoint.loadTensorStorageMapped(info) }, info.name)
        }
        if (!answers.has("f32_sha256")) return
        val floats = tensor.toFloatArray()
        assertEquals(answers["f32_sha256"].asText(), sha256(littleEndian(floats)), "$info")
        assertContentEquals(floats.asList(), tensor.floatChunks(37).flatMap { it.asList() }.toList(), "$info")
        val count = info.shape.firstOrNull()?.toInt()?.takeIf { it > 0 } ?: return
        val length = floats.size / count
        val rows = IntArray(4) { Random(it).nextInt(count) }
        val gathered = FloatArray(rows.size * length).also { tensor.gatherRows(rows, it) }
        assertContentEquals(rows.flatMap { floats.slice(it * length until (it + 1) * length) }, gathered.asList(), "$info")
    }

    private fun checkValue(expected: JsonNode, actual: Any?) {
        when {
            expected.isObject -> {
                assertEquals(expected.fieldNames().asSequence().toSet(), (actual as Metadata).keys)
                for ((key, value) in expected.properties()) checkValue(value, actual[key])
            }

            expected.isArray -> {
                assertEquals(expected.size(), (actual as List<*>).size)
                expected.zip(actual, ::checkValue)
            }

            expected.isFloatingPointNumber -> assertEquals(expected.asDouble(), actual)

            expected.isIntegralNumber -> assertEquals(
                expected.bigIntegerValue().let {
                    if (it.bitLength() <
                        64
                    ) {
                        it.toLong()
                    } else {
                        it
                    }
                },
                actual,
            )

            expected.isBoolean -> assertEquals(expected.asBoolean(), actual)

            else -> assertEquals(expected.textValue(), actual)
        }
    }
}
