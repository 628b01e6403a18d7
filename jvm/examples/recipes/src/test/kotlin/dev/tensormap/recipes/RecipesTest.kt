package dev.tensormap.recipes

import dev.tensormap.Checkpoint
import dev.tensormap.DType
import dev.tensormap.hub.server.LoopbackHub
import dev.tensormap.support.FIXTURES
import dev.tensormap.support.Stored
import dev.tensormap.support.bf16
import dev.tensormap.support.counting
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.io.TempDir
import java.nio.file.Path
import java.util.zip.CRC32
import java.util.zip.ZipEntry
import java.util.zip.ZipOutputStream
import kotlin.io.path.createDirectories
import kotlin.io.path.fileSize
import kotlin.io.path.outputStream
import kotlin.io.path.readBytes
import kotlin.io.path.readText
import kotlin.io.path.writeText
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFalse
import kotlin.test.assertTrue

/** Runs each program of docs/recipes.md and the README as a user would, in a JVM with 64 MB of heap. */
class RecipesTest {
    @TempDir lateinit var folder: Path

    private val gptqLlama = FIXTURES.resolve("quantized/gptq-llama")

    private fun run(
        program: String,
        vararg arguments: Any,
        flags: List<String> = emptyList(),
        environment: Map<String, String> = emptyMap(),
    ): List<String> {
        val main = Class.forName("dev.tensormap.recipes.$program").kotlin
        return runInChildJvm(main, *arguments, flags = flags, environment = environment).lines()
    }

    private fun model(vararg tensors: Stored) = writeSafetensors(folder.resolve("model.safetensors"), *tensors)

    @Test
    fun `the first program`() {
        val commit = "c0".repeat(20)
        val cached = folder.resolve("models--HuggingFaceTB--SmolLM2-135M-Instruct")
        cached.resolve("refs").createDirectories().resolve("main").writeText(commit)
        val snapshot = cached.resolve("snapshots/$commit").createDirectories()
        snapshot.resolve("config.json").writeText("{}")
        writeSafetensors(snapshot.resolve("model.safetensors"), counting("model.layers.0.self_attn.q_proj.weight", 8, 10))
        val offline = mapOf("HF_HUB_CACHE" to "$folder", "HF_HUB_OFFLINE" to "1")
        assertEquals(listOf("[8, 10]: [70.0, 71.0, 72.0]"), run("FirstProgramKt", environment = offline))
    }

    @Test
    fun `an embedding table past 2 GB, from Kotlin and from Java`() {
        val rowBytes = 2 * 8960L
        val lastRow = mapOf(262_143 * rowBytes to bf16(floatArrayOf(1.5f)))
        model(Stored("model.embed_tokens.weight", "BF16", listOf(262_144, 8960), 262_144 * rowBytes, lastRow))
        for (program in listOf("EmbeddingTableKt", "EmbeddingTable")) {
            assertEquals(listOf("The last token starts with 1.5", "4697620480 bytes in 3 buffers"), run(program, folder))
        }
    }

    @Test
    fun `a quantised model's weights`() {
        val expected = Checkpoint.open(gptqLlama.resolve("expected.npz")).use { it["model.layers.0.mlp.down_proj.weight"].toFloatArray() }
        assertEquals(listOf("4-bit gptq", "${expected.take(4)}"), run("QuantisedWeightsKt", gptqLlama))
    }

    @Test
    fun `a matrix times a vector`() {
        assertEquals(listOf("[3.0, 12.0]"), run("MatrixTimesVectorKt", model(counting("model.layers.0.self_attn.q_proj.weight", 2, 3))))
    }

    @Test
    fun `a model inside a jar`() {
        val bytes = model(counting("classifier.bias", 2)).readBytes()
        val entry = ZipEntry("models/classifier/model.safetensors").apply {
            method = ZipEntry.STORED
            size = bytes.size.toLong()
            crc = CRC32().apply { update(bytes) }.value
        }
        val jar = folder.resolve("models.jar")
        ZipOutputStream(jar.outputStream()).use {
            it.putNextEntry(entry)
            it.write(bytes)
        }
        // The class path itself is the test's.
        assertEquals(listOf("[0.0, 1.0], mapped in place: true"), run("ModelInJarKt", flags = listOf("-Xbootclasspath/a:$jar")))
    }

    @Test
    fun `one tensor of a remote model`() {
        val repository = folder.resolve("repository").createDirectories()
        writeSafetensors(repository.resolve("model.safetensors"), counting("lm_head.weight", 4096, 1024), counting("model.norm.weight", 9))
        LoopbackHub(repository).use { hub ->
            val environment =
                mapOf("HF_HOME" to "$folder", "HF_HUB_CACHE" to "$folder", "HF_ENDPOINT" to "${hub.endpoint}", "no_proxy" to "*")
            assertEquals(listOf("9 weights, of which the largest is 8.0"), run("RemoteTensorKt", LoopbackHub.ID, environment = environment))
            assertTrue(hub.sentBytes.get() < 1_000_000)
        }
    }

    @Test
    fun `converting for transformers`() {
        val target = folder.resolve("new")
        assertEquals(listOf("Wrote model.safetensors"), run("ConvertForTransformersKt", gptqLlama, target))
        assertFalse("quantization_config" in target.resolve("config.json").readText())
        Checkpoint.open(target).use { assertEquals(DType.BF16, it.info("model.layers.0.mlp.down_proj.weight").dtype) }
    }

    @Test
    fun `merging a LoRA`() {
        val (base, lora) = listOf("base", "lora").map { folder.resolve(it).createDirectories() }
        writeSafetensors(base.resolve("model.safetensors"), counting("model.up.weight", 4, 3), counting("model.norm.weight", 3))
        base.resolve("config.json").writeText("""{"model_type": "llama", "dtype": "float32"}""")
        base.resolve("tokenizer.json").writeText("{}")
        val module = "base_model.model.model.up"
        val factors = arrayOf(counting("$module.lora_A.weight", 2, 3), counting("$module.lora_B.weight", 4, 2))
        writeSafetensors(lora.resolve("adapter_model.safetensors"), *factors)

        val target = folder.resolve("merged")
        assertEquals(listOf("Merged 1 weights"), run("MergeLoraKt", base, lora, target, 4))
        assertEquals("{}", target.resolve("tokenizer.json").readText())
        Checkpoint.open(target).use { merged ->
            assertEquals("bfloat16", merged.config?.getString("dtype"))
            assertEquals(listOf(0f, 1f, 2f), merged["model.norm.weight"].toFloatArray().asList())
            // NumPy's arange(12).reshape(4, 3) + 2 * arange(8).reshape(4, 2) @ arange(6).reshape(2, 3).
            val expected = listOf(6, 9, 12, 21, 32, 43, 36, 55, 74, 51, 78, 105)
            assertEquals(expected.map(Int::toFloat), merged["model.up.weight"].toFloatArray().asList())
        }
    }

    @Test
    fun `a tensor-parallel share`() {
        model(counting("model.layers.0.mlp.up_proj.weight", 4, 2), counting("model.layers.0.mlp.down_proj.weight", 2, 4))
        val expected = listOf("up [2, 2] [4.0, 5.0, 6.0, 7.0]", "down [2, 2] [2.0, 3.0, 6.0, 7.0]")
        assertEquals(expected, run("TensorParallelShareKt", folder, 1, 2))
    }

    @Test
    fun `serving a split table, and reloading it`() {
        val versions = listOf(1L, 2L).map { width ->
            val version = folder.resolve("$width").createDirectories()
            writeSafetensors(version.resolve("model-00001-of-00002.safetensors"), counting("table.0", 2, width))
            writeSafetensors(version.resolve("model-00002-of-00002.safetensors"), counting("table.1", 3, width))
            version
        }
        assertEquals(listOf("100 requests were answered", "[0.0, 1.0, 2.0, 3.0]"), run("ServingKt", *versions.toTypedArray()))
    }

    @Test
    fun `a cold start`() {
        val file = model(counting("w", 1024, 1024))
        assertEquals("${file.fileSize()} bytes are cached", run("ColdStartKt", folder).last())
    }
}
