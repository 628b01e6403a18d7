package dev.tensormap

import dev.tensormap.support.Stored
import dev.tensormap.support.assertMentions
import dev.tensormap.support.littleEndian
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.io.TempDir
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.file.Path
import kotlin.io.path.writeBytes
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertFailsWith

/** Large reads of narrow dtypes reach the heap by a path of their own, which the small fixtures do not take. */
class NarrowDTypeTest {
    @TempDir lateinit var folder: Path

    private val elements = 5000 * 256
    private val random = Random(1)

    private fun noise(dtype: DType) = random.nextBytes(elements / dtype.blockElements * dtype.blockBytes)

    private fun gguf(dtype: DType, typeId: Int): Path {
        val header = ByteBuffer.allocate(64).order(ByteOrder.LITTLE_ENDIAN).put("GGUF".toByteArray()).putInt(3).putLong(1).putLong(0)
        header.putLong(1).put("t".toByteArray()).putInt(1).putLong(elements.toLong()).putInt(typeId).putLong(0)
        return folder.resolve("$dtype.gguf").apply { writeBytes(header.array() + noise(dtype)) }
    }

    private fun safetensors(dtype: DType): Path =
        writeSafetensors(folder.resolve("$dtype.safetensors"), Stored("t", dtype.name, listOf(elements.toLong()), noise(dtype)))

    @Test
    fun `any range on the heap is what the core decodes into a direct buffer`() {
        val quantised = mapOf(DType.Q4_0 to 2, DType.Q8_0 to 8, DType.Q6_K to 14, DType.Q8_K to 15, DType.Q1_0 to 41)
        val files = quantised.map { (dtype, id) -> gguf(dtype, id) } + listOf(DType.BF16, DType.F8_E4M3, DType.F4).map(::safetensors)
        val direct = ByteBuffer.allocateDirect(elements * Float.SIZE_BYTES).order(ByteOrder.nativeOrder()).asFloatBuffer()
        for (file in files) {
            Checkpoint.open(file).use { checkpoint ->
                val tensor = checkpoint.loadTensorStorage("t")
                tensor.readFloats(0, direct.clear())
                val ranges = listOf(0 to elements, 255 to elements - 255, 1 to 3 * 4096) +
                    List(4) { random.nextInt(500_000) to random.nextInt(700_000) }
                for ((start, count) in ranges) {
                    val expected = littleEndian(FloatArray(count + 2).also { direct.get(start, it, 1, count) })
                    val array = FloatArray(count + 2).also { tensor.readFloats(start.toLong(), it, 1, count) }
                    assertContentEquals(expected, littleEndian(array), "$file, $count from $start")
                    tensor.readFloats(start.toLong(), FloatBuffer.wrap(array.apply { fill(0f) }, 1, count))
                    assertContentEquals(expected, littleEndian(array), "$file, $count from $start")
                }
            }
        }
    }

    @Test
    fun `a narrow dtype without values is refused by name`() = Checkpoint.open(safetensors(DType.F6_E2M3)).use { checkpoint ->
        val tensor = checkpoint.loadTensorStorage("t")
        assertMentions(assertFailsWith<UnsupportedOperationException> { tensor.toFloatArray() }, "'t'", "F6_E2M3")
    }
}
