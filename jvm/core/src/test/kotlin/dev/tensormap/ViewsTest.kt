package dev.tensormap

import dev.tensormap.support.Stored
import dev.tensormap.support.TELLS_WHAT_IS_CACHED
import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.littleEndian
import dev.tensormap.support.remainingBytes
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.io.TempDir
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.file.Path
import kotlin.io.path.readBytes
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertTrue

class ViewsTest {
    @TempDir lateinit var folder: Path

    private fun open(name: String, vararg tensors: Stored) = Checkpoint.open(writeSafetensors(folder.resolve(name), *tensors))

    private fun floats(vararg values: Int) = FloatArray(values.size) { values[it].toFloat() }

    @Test
    fun `a table that is split over files and memory is one tensor until any part is closed`() {
        open("a", counting("t", 2, 2)).use { first ->
            val second = open("b", counting("t", 1, 2))
            val table = TensorStorage.concat(listOf(first["t"], TensorStorage.copyOf(floats(7, 8), listOf(1, 2)), second["t"]), 0)
            // The table alone keeps its part in memory reachable.
            System.gc()
            assertEquals(listOf(4L, 2), table.shape)
            assertFalse(table.isFileBacked)
            assertContentEquals(floats(0, 1, 7, 8, 2, 3), FloatArray(6).also { table.gatherRows(intArrayOf(3, 2, 1), it) })
            assertContentEquals(floats(1, 23, 78, 1), FloatArray(4).also { table.dotRows(floats(10, 1), it) })
            assertContentEquals(floats(7, 8), table.select(0, 2).toFloatArray())
            assertContentEquals(littleEndian(floats(2, 3)), table.select(0, 1).byteBuffer().remainingBytes())
            table.warm().await()
            if (TELLS_WHAT_IS_CACHED) assertEquals(24, table.residentBytes())
            second.close()
            assertFailsWith<IllegalStateException> { table.toFloatArray() }
        }
    }

    @Test
    fun `tensors of one checkpoint are joined along any axis, and reshaped`() {
        val checkpoint = open("m", counting("layer.a", 2, 2), counting("layer.b", 2, 1))
        val joined = TensorStorage.concat(listOf(checkpoint["layer.a"], checkpoint.scope("layer")["b"]), 1)
        assertContentEquals(floats(0, 1, 0, 2, 3, 1), joined.toFloatArray())
        assertContentEquals(floats(0, 2), joined.reshape(3, 2).select(0, 1).toFloatArray())
        assertTrue(checkpoint["layer.a"].reshape(4).isFileBacked)
        assertEquals(24, checkpoint.warm(listOf(joined)).apply { await() }.totalBytes)

        assertFailsWith<IllegalArgumentException> { TensorStorage.concat(listOf(checkpoint["layer.a"], checkpoint["layer.b"]), 0) }
        assertFailsWith<IllegalArgumentException> { TensorStorage.concat(listOf(joined), -1) }
        assertFailsWith<IllegalArgumentException> { TensorStorage.concat(emptyList(), 0) }
        assertFailsWith<IllegalArgumentException> { joined.reshape(5) }
        assertFailsWith<IllegalArgumentException> { joined.reshape(-2, -3) }
        checkpoint.close()
        assertFailsWith<IllegalStateException> { joined.toFloatArray() }
    }

    @Test
    fun `a view of a tensor in memory keeps its buffer in another checkpoint`() {
        val rows = TensorStorage.copyOf(floats(0, 1, 2, 3, 4, 5), listOf(3, 2)).narrow(0, 1, 2)
        val given = Checkpoint.of(mapOf("z" to TensorStorage.copyOf(floats(9), listOf(1)), "a" to rows))
        assertEquals("a", given["a"].name)
        assertContentEquals(littleEndian(floats(4, 5)), given["a"].reshape(4).narrow(0, 2, 2).byteBuffer().remainingBytes())
        assertContentEquals(littleEndian(floats(9)), given["z"].byteBuffer().remainingBytes())
    }

    @Test
    fun `codes that are labelled F32 are refused as floats in a file, in a buffer and in another checkpoint`() {
        val codes = floats(1, 2, 3, 4)
        val state = """{"quant_type": "nf4", "blocksize": 64, "dtype": "float32", "shape": [4, 8]}""".toByteArray()
        val file = writeSafetensors(
            folder.resolve("model.safetensors"),
            Stored("w.weight", "F32", listOf(4, 1), littleEndian(codes)),
            counting("w.weight.absmax", 1),
            counting("w.weight.quant_map", 16),
            Stored("w.weight.quant_state.bitsandbytes__nf4", "U8", listOf(state.size.toLong()), state),
        )
        for (checkpoint in listOf(Checkpoint.open(file), Checkpoint.open(ByteBuffer.wrap(file.readBytes())))) {
            checkpoint.use {
                val stored = checkpoint["w.weight"]
                for (tensor in listOf(stored, stored.reshape(2, 2), Checkpoint.of(mapOf("other" to stored))["other"])) {
                    assertMentions(assertFailsWith<UnsupportedOperationException> { tensor.toFloatArray() }, "dequantized()", "unscaled()")
                    assertContentEquals(codes, tensor.unscaled().toFloatArray())
                    assertContentEquals(littleEndian(codes), tensor.byteBuffer().remainingBytes())
                }
            }
        }
    }

    @Test
    fun `wrap refuses wide elements in a buffer whose order is in doubt`() {
        val bytes = littleEndian(floats(1))
        val failure = assertFailsWith<IllegalArgumentException> { TensorStorage.wrap(ByteBuffer.wrap(bytes), listOf(1), DType.F32) }
        assertMentions(failure, "big-endian", "LITTLE_ENDIAN", "putFloat")
        for (buffer in listOf(ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN), ByteBuffer.wrap(bytes).asReadOnlyBuffer())) {
            assertContentEquals(floats(1), TensorStorage.wrap(buffer, listOf(1), DType.F32).toFloatArray())
        }
        assertContentEquals(bytes, TensorStorage.wrap(ByteBuffer.wrap(bytes), listOf(4), DType.U8).toByteArray())
        assertEquals(34, TensorStorage.wrap(ByteBuffer.allocate(34), listOf(32), DType.Q8_0).sizeInBytes)
    }
}
