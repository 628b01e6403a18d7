package dev.tensormap

import dev.tensormap.support.FIXTURES
import dev.tensormap.support.assertMentions
import dev.tensormap.support.collectUntil
import dev.tensormap.support.littleEndian
import dev.tensormap.support.readJson
import dev.tensormap.support.remainingBytes
import dev.tensormap.support.sha256
import org.junit.jupiter.api.io.TempDir
import java.lang.ref.WeakReference
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.file.Path
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.readBytes
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertNull
import kotlin.test.assertTrue

internal fun pythonPacket(case: String): ByteArray = FIXTURES.resolve("tenso/$case/packet.tenso").readBytes()

/** Packets and tensors in memory. */
class TensoTest {
    @Test
    fun `every packet that Python wrote decodes from any kind of buffer`() {
        for (folder in FIXTURES.resolve("tenso").listDirectoryEntries()) {
            val expected = readJson(folder.resolve("case.json"))["tensors"] ?: continue
            val bytes = folder.resolve("packet.tenso").readBytes()
            val shifted = ByteBuffer.allocateDirect(bytes.size + 3).put(3, bytes).position(3).asReadOnlyBuffer()
            for (packet in listOf(Tenso.decode(bytes), Tenso.decode(shifted))) {
                assertEquals(bytes[4].toInt(), packet.protocol)
                assertEquals(expected.properties().map { it.key }.toSet(), packet.tensors.keys, "$folder")
                for ((name, tensor) in packet.tensors) {
                    val answers = expected[name]
                    assertEquals(answers["dtype"].asText() to answers["shape"].map { it.asLong() }, tensor.dtype.name to tensor.shape)
                    assertEquals(answers["sha256"].asText(), sha256(tensor.toByteArray()), "$folder $name")
                    answers["f32_sha256"]?.let { assertEquals(it.asText(), sha256(littleEndian(tensor.toFloatArray())), "$folder $name") }
                }
            }
            assertEquals(3, shifted.position())
        }
    }

    @Test
    fun `packets are encoded as Python encoded them`() {
        for (case in listOf(
            "v2-f32",
            "v2-rank-14",
            "v4-bf16",
            "v4-scalar",
            "v4-empty",
            "v4-integrity",
            "v4-bundle",
            "v4-bundle-integrity",
        )) {
            val packet = Tenso.decode(pythonPacket(case))
            val options = TensoOptions().protocol(packet.protocol).checksum("integrity" in case)
            val encoded = if ("bundle" in case) Tenso.encode(packet.tensors, options) else Tenso.encode(packet.tensor, options)
            assertContentEquals(pythonPacket(case), encoded.remainingBytes(), case)
            assertEquals(0, encoded.alignmentOffset(0, 64))
        }
    }

    @Test
    fun `decoding copies nothing, also in a bundle and in a view`() {
        val values = TensorStorage.copyOf(floatArrayOf(1f, 2f, 3f, 4f), listOf(2, 2))
        for (packet in listOf(Tenso.encode(values), Tenso.encode(mapOf("w" to values)))) {
            val tensor = Tenso.decode(packet).tensor
            val (whole, row) = tensor.byteBuffer() to tensor.select(0, 1).byteBuffers().single()
            packet.putFloat(packet.limit() - 4, 9f)
            assertEquals(listOf(9f, 9f), listOf(whole.getFloat(12), row.getFloat(4)))
            assertContentEquals(floatArrayOf(2f, 9f), tensor.select(1, 1).toFloatArray())
            assertTrue(whole.isDirect && whole.isReadOnly && whole.order() == ByteOrder.LITTLE_ENDIAN)
            assertEquals(BufferHandle.NotFileBacked(16), tensor.buffer)
        }
    }

    @Test
    fun `a tensor in memory has the reading calls of any other`() {
        val bytes = ByteBuffer.wrap(byteArrayOf(7, -128, 63, 0, 64, 64, 64, -128, 64), 1, 8).order(ByteOrder.LITTLE_ENDIAN)
        val bf16 = TensorStorage.wrap(bytes, listOf(2, 2), DType.BF16)
        assertContentEquals(floatArrayOf(3f, 4f, 1f, 2f), FloatArray(4).also { bf16.gatherRows(intArrayOf(1, 0), it) })
        assertContentEquals(longArrayOf(-1, 1L shl 60), TensorStorage.copyOf(longArrayOf(-1, 1L shl 60), listOf(2)).toLongArray())
        assertContentEquals(floatArrayOf(5f), TensorStorage.copyOf(intArrayOf(5), emptyList()).toFloatArray())
        assertFalse(bf16.isFileBacked)
        assertFailsWith<UnsupportedOperationException> { bf16.copyOnWriteBuffer() }
        assertFailsWith<UnsupportedOperationException> { bf16.select(1, 0).byteBuffer() }
        val floats = TensorStorage.copyOf(FloatArray(2), listOf(2))
        for (read in listOf({
            floats.readFloats(1L shl 32, FloatArray(1))
        }, { floats.readBytes(8, ByteArray(1)) }, { floats.byteBuffer(-1, 1) })) {
            assertFailsWith<IndexOutOfBoundsException> { read() }
        }
        for (shape in listOf(longArrayOf(3), longArrayOf(-1, -2), longArrayOf(), longArrayOf(2 + (1L shl 62)))) {
            assertFailsWith<IllegalArgumentException> { TensorStorage.copyOf(FloatArray(2), shape.asList()) }
        }
    }

    @Test
    fun `a view keeps its memory alive, and nothing else does`() {
        var bytes: ByteArray? = Tenso.encode(mapOf("w" to TensorStorage.copyOf(intArrayOf(1, 2, 3, 4), listOf(2, 2)))).remainingBytes()
        var column: TensorStorage? = Tenso.decode(bytes!!).tensor.select(1, 0)
        val watched = WeakReference(bytes)
        bytes = null
        System.gc()
        assertContentEquals(intArrayOf(1, 3), column!!.toIntArray())
        column = null
        assertTrue(collectUntil { watched.get() == null })
    }

    @Test
    fun `information needs only the header`() {
        val info = Tenso.info(ByteBuffer.wrap(pythonPacket("v4-quantized-wide"), 0, 18))
        assertEquals(
            listOf(4, "quantized", DType.I4, listOf(3L, 16_411L), 49_233L, 24_617L, true, false),
            info.run { listOf(protocol, layout, dtype, shape, elementCount, sizeInBytes, hasChecksum, isCompressed) },
        )
        assertNull(Tenso.info(ByteBuffer.wrap(pythonPacket("v4-bundle"), 0, 10)).dtype)
        assertMentions(assertFailsWith<MalformedFileException> { Tenso.info(ByteBuffer.wrap(pythonPacket("v2-f32"), 0, 9)) }, "truncated")
    }

    @Test
    fun `a checksum is checked at once and on request, whatever the size of the packet`() {
        for (count in listOf(0, 3, 256, 34_000, 35_000)) {
            val values = FloatArray(count) { it + 0.5f }
            val packet = Tenso.encode(TensorStorage.copyOf(values, listOf(count.toLong())), TensoOptions().checksum(true))
            val tensor = Tenso.decode(packet).tensor
            assertContentEquals(values, tensor.toFloatArray())
            assertEquals(1, tensor.verify().verifiedCount)

            val lastHashed = packet.limit() - if (count > 0) 9 else 1
            packet.put(lastHashed, (packet.get(lastHashed) + 1).toByte())
            assertFailsWith<DigestMismatchException> { Tenso.decode(packet) }
            assertMentions(assertFailsWith<MalformedFileException> { Tenso.decode(packet.limit(packet.limit() - 1)) }, "truncated")
        }
    }

    @Test
    fun `damage is an IOException that says what is wrong`() {
        val plain = pythonPacket("v4-f32")
        for (size in listOf(0, 9, 63, plain.size - 1)) {
            assertMentions(assertFailsWith<MalformedFileException> { Tenso.decode(plain.copyOf(size)) }, "truncated")
        }
        assertMentions(assertFailsWith<MalformedFileException> { Tenso.decode("GET / HTTP/1.1".toByteArray()) }, "TNSO")
        assertFailsWith<DigestMismatchException> { Tenso.decode(pythonPacket("v4-integrity").also { it[70]++ }) }
        assertMentions(assertFailsWith<IllegalStateException> { Tenso.decode(pythonPacket("v4-bundle")).tensor }, "5 tensors")
    }

    @Test
    fun `a tensor in memory is written to a file that maps`(@TempDir folder: Path) {
        val path = folder.resolve("out.tenso")
        CheckpointWriter.create(path, WriteOptions().tensoProtocol(2)).use {
            it.write("tensor", Tenso.decode(pythonPacket("v2-f32")).tensor)
            it.commit()
        }
        assertContentEquals(pythonPacket("v2-f32"), path.readBytes())
        Checkpoint.open(path).use { assertEquals(64, (it.loadTensorStorageMapped("tensor").buffer as BufferHandle.FileBacked).fileOffset) }
    }

    @Test
    fun `strict mode refuses only what would have to be gathered`() {
        val (matrix, strict) = TensorStorage.copyOf(floatArrayOf(1f, 2f, 3f, 4f), listOf(2, 2)) to TensoOptions().strict(true)
        assertContentEquals(floatArrayOf(3f, 4f), Tenso.decode(Tenso.encode(matrix.select(0, 1), strict)).tensor.toFloatArray())
        assertContentEquals(floatArrayOf(2f, 4f), Tenso.decode(Tenso.encode(matrix.select(1, 1))).tensor.toFloatArray())
        assertMentions(assertFailsWith<IllegalArgumentException> { Tenso.encode(mapOf("w" to matrix.select(1, 1)), strict) }, "strict")
        Checkpoint.open(FIXTURES.resolve("numpy/npy-fortran/array.npy")).use {
            assertFailsWith<IllegalArgumentException> { Tenso.encode(it.loadTensorStorage("tensor"), strict) }
        }
    }
}
