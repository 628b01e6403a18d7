package dev.tensormap

import dev.tensormap.support.assertMentions
import dev.tensormap.support.remainingBytes
import dev.tensormap.support.runInChildJvm
import org.junit.jupiter.api.io.TempDir
import java.io.ByteArrayInputStream
import java.io.ByteArrayOutputStream
import java.io.EOFException
import java.io.IOException
import java.io.OutputStream
import java.io.RandomAccessFile
import java.net.SocketTimeoutException
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.ByteChannel
import java.nio.channels.GatheringByteChannel
import java.nio.channels.IllegalBlockingModeException
import java.nio.channels.Pipe
import java.nio.file.Path
import kotlin.concurrent.thread
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertNull
import kotlin.test.assertTrue

/** Packets on channels and streams. */
class TensoStreamTest {
    /** Moves a random few of the bytes that it is offered or asked for. */
    private class FitfulChannel(private val random: Random, input: ByteArray = ByteArray(0)) :
        ByteChannel,
        GatheringByteChannel {
        private val unread = ByteBuffer.wrap(input)
        val written = ByteArrayOutputStream()
        val gathered = mutableListOf<List<Int>>()
        var timesOut = false

        private fun some(count: Int) = minOf(count, random.nextInt(1 shl random.nextInt(1, 19)))

        override fun read(dst: ByteBuffer): Int {
            if (timesOut && random.nextBoolean()) throw SocketTimeoutException()
            if (!unread.hasRemaining()) return -1
            return some(minOf(dst.remaining(), unread.remaining())).also { dst.put(ByteArray(it).also(unread::get)) }
        }

        override fun write(src: ByteBuffer) = some(src.remaining()).also { written.write(ByteArray(it).also(src::get)) }

        override fun write(srcs: Array<ByteBuffer>, offset: Int, length: Int): Long {
            gathered += srcs.map { it.remaining() }
            return write(srcs.first { it.hasRemaining() }).toLong()
        }

        override fun write(srcs: Array<ByteBuffer>) = write(srcs, 0, srcs.size)

        override fun isOpen() = true

        override fun close() {}
    }

    private fun Random.tensor(): TensorStorage {
        val dtype = listOf(DType.U8, DType.BF16, DType.F32, DType.I64, DType.C128).random(this)
        val shape = if (nextInt(12) == 0) longArrayOf(2, nextLong(20_000)) else LongArray(nextInt(4)) { nextLong(6) }
        val bytes = ByteArray(shape.fold(dtype.blockBytes.toLong(), Long::times).toInt()) { nextInt(3).toByte() }
        val buffer = if (nextBoolean()) ByteBuffer.wrap(bytes) else ByteBuffer.allocateDirect(bytes.size).put(0, bytes)
        val tensor = TensorStorage.wrap(buffer.order(ByteOrder.LITTLE_ENDIAN), shape.asList(), dtype)
        return if (shape.size == 2 && nextBoolean()) tensor.narrow(1, 0, shape[1] / 2) else tensor
    }

    private fun summary(tensors: Map<String, TensorStorage>) =
        tensors.mapValues { (_, tensor) -> listOf(tensor.dtype, tensor.shape, ByteBuffer.wrap(tensor.toByteArray())) }

    @Test
    fun `any packets survive short writes, short reads and timeouts`() {
        for (seed in 0 until 64) {
            val random = Random(seed)
            val options = TensoOptions().protocol(if (seed and 1 == 0) 2 else 4).checksum(seed and 2 == 0).compress(seed and 4 == 0)
            val out = FitfulChannel(random)
            val writer = if (seed and 8 == 0) TensoWriter(out, options) else TensoWriter(out.written, options)
            val sent = List(8) {
                when (random.nextBoolean()) {
                    true -> mapOf("tensor" to random.tensor().also { writer.write(it) })
                    false -> (0 until random.nextInt(4)).associate { "🙂$it" to random.tensor() }.also { writer.write(it) }
                }
            }
            val bytes = out.written.toByteArray()
            val channel = FitfulChannel(random, bytes).apply { timesOut = true }
            val reader = if (seed and 16 == 0) TensoReader(channel) else TensoReader(ByteArrayInputStream(bytes))
            val received = if (seed and 32 == 0) {
                generateSequence { patiently(reader::read) }.toList().map { summary(it.tensors) }
            } else {
                generateSequence { patiently(reader::readReusingBuffer) }.map { summary(it.tensors) }.toList()
            }
            assertTrue(sent.map(::summary) == received, "seed $seed")
        }
    }

    private fun patiently(read: () -> TensoPacket?): TensoPacket? {
        while (true) {
            try {
                return read()
            } catch (_: SocketTimeoutException) {
                continue
            }
        }
    }

    @Test
    fun `Python's packets of every kind follow one another`() {
        val cases = listOf("v2-u8", "v4-csr", "v3-linked-blocks", "v4-quantized-integrity", "v4-alignment-256", "v4-bundle-nested")
        val reader = TensoReader(FitfulChannel(Random(1), cases.map(::pythonPacket).reduce(ByteArray::plus)))
        for (case in cases) assertEquals(summary(Tenso.decode(pythonPacket(case)).tensors), summary(reader.read()!!.tensors), case)
        assertNull(reader.read())
    }

    @Test
    fun `bodies arrive aligned, and in the same memory on request`() {
        val packets = List(4) { Tenso.encode(TensorStorage.copyOf(intArrayOf(it), listOf(1))).remainingBytes() }
        val reader = TensoReader(ByteArrayInputStream(packets.reduce(ByteArray::plus)))
        val bodies = listOf(reader::read, reader::read, reader::readReusingBuffer, reader::readReusingBuffer).map {
            it()!!.tensor.byteBuffer()
        }
        assertEquals(listOf(0, 1, 3, 3), bodies.map { it.getInt(0) })
        assertEquals(listOf(0, 0, 0, 0), bodies.map { it.alignmentOffset(0, 64) })
    }

    @Test
    fun `a clean end differs from a cut packet`() {
        val packet = pythonPacket("v4-bundle-integrity")
        assertNull(TensoReader(ByteArrayInputStream(packet, 0, 0)).read())
        for (size in 1 until packet.size step 37) {
            assertFailsWith<EOFException> {
                TensoReader(ByteArrayInputStream(packet, 0, size)).read()
            }
        }
    }

    @Test
    fun `reading goes on after a failed checksum, and not after garbage or closing`() {
        val sound = pythonPacket("v4-integrity")
        val reader = TensoReader(ByteArrayInputStream(sound.copyOf().also { it[70]++ } + sound + ByteArray(16)))
        assertFailsWith<DigestMismatchException> { reader.read() }
        assertContentEquals(Tenso.decode(sound).tensor.toByteArray(), reader.read()!!.tensor.toByteArray())
        repeat(2) { assertMentions(assertFailsWith<MalformedFileException> { reader.read() }, "TNSO") }
        reader.close()
        assertFailsWith<IllegalStateException> { reader.read() }
    }

    @Test
    fun `the limit counts the whole packet`() {
        for (packet in listOf("v4-f32", "v4-bundle", "v4-compressed").map(::pythonPacket)) {
            assertTrue(TensoReader(ByteArrayInputStream(packet), packet.size).read()!!.tensors.isNotEmpty())
            assertFailsWith<LimitExceededException> { TensoReader(ByteArrayInputStream(packet), packet.size - 1).read() }
        }
    }

    @Test
    fun `a long direct body goes out with its header in a gathered write`() {
        val channel = FitfulChannel(Random(1))
        TensoWriter(channel).write(TensorStorage.wrap(ByteBuffer.allocateDirect(100_000), listOf(100_000), DType.U8))
        assertEquals(listOf(64, 100_000), channel.gathered.first())
    }

    @Test
    fun `a refusal sends nothing, and half a packet ends the writer`() {
        val (sent, tensor) = ByteArrayOutputStream() to TensorStorage.copyOf(FloatArray(1), emptyList())
        val writer = TensoWriter(sent)
        val unknown = TensorStorage.wrap(ByteBuffer.allocate(1), emptyList(), DType.F8_E4M3)
        assertMentions(
            assertFailsWith<UnsupportedOperationException> {
                writer.write(mapOf("a" to tensor, "b" to unknown))
            },
            "'b'",
            "F8_E4M3",
        )
        writer.write(tensor)
        assertContentEquals(Tenso.encode(tensor).remainingBytes(), sent.toByteArray())

        val failing = TensoWriter(OutputStream.nullOutputStream().apply { close() })
        assertFailsWith<IOException> { failing.write(tensor) }
        assertMentions(assertFailsWith<IllegalStateException> { failing.write(tensor) }, "cut short")
    }

    @Test
    fun `threads share a writer on a real channel, which must block`() {
        val pipe = Pipe.open()
        TensoReader(pipe.source()).use { reader ->
            TensoWriter(pipe.sink()).use { writer ->
                repeat(4) { number ->
                    thread { repeat(5) { writer.write(TensorStorage.copyOf(IntArray(50_000) { number }, listOf(50_000))) } }
                }
                val numbers = List(20) { reader.readReusingBuffer()!!.tensor.toIntArray().distinct().single() }
                assertEquals(List(20) { it / 5 }, numbers.sorted())
                pipe.source().configureBlocking(false)
                assertFailsWith<IllegalBlockingModeException> { reader.read() }
            }
        }
    }

    @Test
    fun `neither a huge tensor nor a huge claim takes memory`(@TempDir folder: Path) {
        assertEquals("2400000064 refused", runInChildJvm(SmallHeap::class, folder))
    }

    object SmallHeap {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val header = ByteArray(64).also(Tenso.encode(TensorStorage.copyOf(FloatArray(0), listOf(0))).putInt(10, 600_000_000)::get)
            val path = Path.of(arguments[0], "large.tenso")
            RandomAccessFile(path.toFile(), "rw").use {
                it.write(header)
                it.setLength(64 + 2_400_000_000)
            }
            var sent = 0L
            val counter = object : ByteChannel by FitfulChannel(Random(1)) {
                override fun write(src: ByteBuffer) = src.remaining().also {
                    sent += it
                    src.position(src.limit())
                }
            }
            Checkpoint.open(path).use { TensoWriter(counter).write(it.loadTensorStorageMapped("tensor")) }
            val claim = ByteBuffer.wrap(header).put(13, 20).array()
            assertFailsWith<LimitExceededException> { TensoReader(ByteArrayInputStream(claim)).read() }
            println("$sent refused")
        }
    }
}
