package dev.tensormap

import dev.tensormap.support.QUANTIZED
import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.readJson
import dev.tensormap.support.remainingBytes
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.io.TempDir
import java.nio.ByteBuffer
import java.nio.file.Path
import kotlin.io.path.createDirectory
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.readBytes
import kotlin.io.path.readText
import kotlin.io.path.writeText
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertTrue

/** `Checkpoint.with`. */
class ReplacingTest {
    @TempDir lateinit var folder: Path

    private fun vector(vararg values: Float) = TensorStorage.copyOf(values, listOf(values.size.toLong()))

    private fun Checkpoint.values() = tensors.associate { it.name to get(it.name).toFloatArray().toList() }

    private fun weights(parent: Path) = writeSafetensors(parent.resolve("model.safetensors"), counting("m.a", 2), counting("m.c", 2))

    @Test
    fun `it replaces and adds, and converts to a whole model`() {
        val source = folder.resolve("source").createDirectory().also(::weights)
        source.resolve("config.json").writeText("""{"hidden_size": 2}""")
        source.resolve("tokenizer.json").writeText("{}")
        val expected = mapOf("m.a" to listOf(0f, 1f), "m.b" to listOf(5f), "m.c" to listOf(8f, 9f))
        val target = folder.resolve("new/merged")
        Checkpoint.open(source).use { base ->
            base.with(mapOf("m.c" to vector(7f), "m.b" to vector(5f))).with(mapOf("m.c" to vector(8f, 9f))).use { merged ->
                assertEquals(expected.toList(), merged.values().toList())
                assertEquals(expected.mapKeys { it.key.drop(2) }, merged.scope("m").values())
                assertEquals(listOf("m.a", "m.b", "m.c"), merged.stream().map { it.name }.toList())
                assertEquals(listOf("m.a", "m.c"), merged.stream(listOf("m.c", "m.a", "m.c")).map { it.name }.toList())
                assertTrue("m.b" in merged && merged["m.a"].isFileBacked)
                assertEquals(2, merged.config?.getLong("hidden_size"))
                merged.verify()
                CheckpointWriter.convert(merged, target)
            }
            assertEquals(listOf(0f, 1f), base.values()["m.c"])
            assertFalse("m.b" in base)
        }
        assertEquals(expected, Checkpoint.open(target).use { it.values() })
        for (name in listOf("config.json", "tokenizer.json")) assertEquals(source.resolve(name).readText(), target.resolve(name).readText())
    }

    @Test
    fun `each tensor in memory keeps its own buffer, and closing the base closes the result`() {
        val base = Checkpoint.open(ByteBuffer.wrap(weights(folder).readBytes()))
        val given = mapOf("x" to vector(3f), "y" to vector(4f))
        val merged = Checkpoint.of(given).with(mapOf("z" to vector(5f))).with(mapOf("w" to base["m.a"]))
        assertEquals(mapOf("w" to listOf(0f, 1f), "x" to listOf(3f), "y" to listOf(4f), "z" to listOf(5f)), merged.values())
        val overBase = base.with(given)
        assertContentEquals(base["m.c"].toByteArray(), overBase["m.c"].byteBuffer().remainingBytes())
        assertContentEquals(vector(4f).toByteArray(), overBase["y"].byteBuffer().remainingBytes())
        base.close()
        assertFailsWith<IllegalStateException> { overBase["x"] }
    }

    @Test
    fun `a quantised model stays decodable, or loses its settings with its codes`() {
        for (case in QUANTIZED.listDirectoryEntries("*-llama")) {
            Checkpoint.open(case).use { stored ->
                val model = stored.dequantized()
                val quantized = model.tensors.filter { it.quantization != null }
                if (quantized.isEmpty()) return@use
                val refusal = assertFailsWith<IllegalArgumentException> { stored.with(mapOf(quantized[0].name to vector(1f))) }
                assertMentions(refusal, "dequantized()")

                val kept = folder.resolve("kept").resolve(case.fileName)
                CheckpointWriter.convert(stored.with(mapOf("extra" to vector(1f))), kept)
                assertEquals(model.values() + ("extra" to listOf(1f)), Checkpoint.open(kept).dequantized().use { it.values() })

                val plain = folder.resolve("plain").resolve(case.fileName)
                val copies = quantized.associate { it.name to TensorStorage.copyOf(model[it.name].toFloatArray(), it.shape) }
                CheckpointWriter.convert(model.with(copies), plain)
                assertEquals(model.values(), Checkpoint.open(plain).use { it.values() })
                assertFalse(readJson(plain.resolve("config.json")).has("quantization_config"))
            }
        }
        assertTrue(folder.resolve("plain").listDirectoryEntries().isNotEmpty())
    }
}
