package dev.tensormap

import dev.tensormap.support.IS_EMULATED
import dev.tensormap.support.Stored
import dev.tensormap.support.Table
import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.littleEndian
import dev.tensormap.support.remainingBytes
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.Assumptions.assumeFalse
import org.junit.jupiter.api.io.TempDir
import java.lang.management.ManagementFactory
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.ReadOnlyBufferException
import java.nio.file.Files
import java.nio.file.Path
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertTrue

class ReadingTest {
    @TempDir lateinit var folder: Path

    private fun <T> withTensor(stored: Stored, test: (TensorStorage) -> T): T {
        // A new folder each time, since Windows does not let a mapped file be written over.
        val file = writeSafetensors(Files.createTempDirectory(folder, null).resolve("model.safetensors"), stored)
        return Checkpoint.open(file).use { test(it.loadTensorStorageMapped(stored.name)) }
    }

    /** Heap and direct, in both byte orders, and misaligned. */
    private fun floatBuffers(size: Int) = listOf(FloatBuffer.allocate(size)) +
        listOf(ByteOrder.LITTLE_ENDIAN, ByteOrder.BIG_ENDIAN).flatMap { order ->
            listOf(
                ByteBuffer.allocate(size * 4),
                ByteBuffer.allocateDirect(size * 4),
                ByteBuffer.allocateDirect(size * 4 + 1).position(1).slice(),
            )
                .map { it.order(order).asFloatBuffer() }
        }

    @Test
    fun `a range reaches every kind of destination, and nothing around it`() = withTensor(counting("t", 1_500_000)) { tensor ->
        for (count in listOf(0, 5, 100_000, 1_400_000)) {
            val expected = FloatArray(count + 3) { if (it in 2 until count + 2) it + 5f else 0f }
            assertContentEquals(expected, FloatArray(count + 3).also { tensor.readFloats(7, it, 2, count) })
            for (buffer in floatBuffers(count + 3)) {
                tensor.readFloats(7, buffer.position(2).limit(count + 2))
                assertEquals(count + 2, buffer.position())
                assertEquals(FloatBuffer.wrap(expected), buffer.clear())
            }
            val bytes = littleEndian(expected)
            assertContentEquals(bytes, ByteArray(bytes.size).also { tensor.readBytes(28, it, 8, count * 4) })
            for (buffer in listOf(ByteBuffer.allocate(bytes.size), ByteBuffer.allocateDirect(bytes.size))) {
                tensor.readBytes(28, buffer.position(8).limit(8 + count * 4))
                assertFalse(buffer.hasRemaining())
                assertEquals(ByteBuffer.wrap(bytes), buffer.clear())
            }
        }
    }

    @Test
    fun `rows of any length and number are gathered in the order asked for`() {
        for ((length, count) in listOf(1 to 10_000, 700 to 300, 50_000 to 5, 0 to 3)) {
            withTensor(counting("t", 20, length.toLong())) { tensor ->
                val random = Random(length)
                val rows = IntArray(count) { random.nextInt(20) }
                val expected = FloatArray(1 + count * length) { if (it == 0) 0f else rows[(it - 1) / length] * length + (it - 1f) % length }
                assertContentEquals(expected, FloatArray(expected.size).also { tensor.gatherRows(rows, it, 1) })
                for (buffer in floatBuffers(expected.size)) {
                    tensor.gatherRows(LongArray(count) { rows[it].toLong() }, buffer.position(1))
                    assertEquals(FloatBuffer.wrap(expected), buffer.flip())
                }
            }
        }
    }

    @Test
    fun `a gather large enough for several threads keeps its order`() = withTensor(counting("t", 9, 5000)) { tensor ->
        val rows = IntArray(3500) { it * 7 % 9 }
        val gathered = FloatArray(rows.size * 5000).also { tensor.gatherRows(rows, it) }
        assertTrue(gathered.indices.all { gathered[it] == rows[it / 5000] * 5000f + it % 5000 })
    }

    @Test
    fun `a steady gather allocates nothing, on the caller or on the workers that share it`() {
        assumeFalse(IS_EMULATED, "an emulated gather is so slow that the workers end between two of them")
        val file = Table.write(folder.resolve("table.safetensors"))
        // The JIT allocates a little at moments of its own.
        val flags = listOf("-Xint", "-XX:ActiveProcessorCount=4")
        assertEquals("0 objects a round with 3 workers", runInChildJvm(SteadyGather::class, file, flags = flags))
        // Where arrays are pinned, the core's own threads share the work.
        val pinning = runInChildJvm(SteadyGather::class, file, flags = flags + "-XX:-CheckJNICalls")
        assertEquals("0 objects a round", pinning.substringBefore(" with"))
    }

    /** A worker may load a class at its first task, whenever that comes. So this counts what every round allocates. */
    object SteadyGather {
        private const val ROUNDS = 200
        private const val SMALLEST_OBJECT_BYTES = 16

        @JvmStatic
        fun main(arguments: Array<String>) = Checkpoint.open(Path.of(arguments[0]), OpenOptions().threads(4)).use { checkpoint ->
            val tensor = checkpoint.loadTensorStorage("t")
            val rows = IntArray(128) { it * 37 % Table.ROWS }
            val floats = FloatArray(rows.size * Table.ROW_LENGTH)
            val direct = ByteBuffer.allocateDirect(4 * floats.size).order(ByteOrder.nativeOrder()).asFloatBuffer()
            val one = intArrayOf(7)
            fun gather() {
                tensor.gatherRows(one, floats)
                tensor.gatherRows(rows, direct.clear())
                tensor.gatherRows(rows, floats)
            }
            gather()

            val threads = ManagementFactory.getThreadMXBean() as com.sun.management.ThreadMXBean
            val workers = threads.getThreadInfo(threads.allThreadIds).filter { it?.threadName == "tensormap-reader" }
            val workerIds = workers.map { it.threadId }.toLongArray()
            val workersBefore = threads.getThreadAllocatedBytes(workerIds).sum()
            val before = threads.currentThreadAllocatedBytes
            repeat(ROUNDS) { gather() }
            val allocated = threads.currentThreadAllocatedBytes - before + threads.getThreadAllocatedBytes(workerIds).sum() - workersBefore
            for (offset in floats.indices) {
                check(floats[offset] == Table.valueAt(rows[offset / Table.ROW_LENGTH] * Table.ROW_LENGTH + offset % Table.ROW_LENGTH))
            }
            println("${allocated / ROUNDS / SMALLEST_OBJECT_BYTES} objects a round with ${workers.size} workers")
        }
    }

    @Test
    fun `what is out of bounds is refused before anything is written`() = withTensor(counting("t", 4, 3)) { tensor ->
        val floats = FloatArray(6)
        val calls = listOf(
            { tensor.readFloats(7, floats) },
            { tensor.readFloats(-1, floats) },
            { tensor.readFloats(Long.MAX_VALUE, floats) },
            { tensor.readFloats(1, floats, 1, 6) },
            { tensor.readFloats(1, floats, 1, -1) },
            { tensor.readFloats(1, floats, Int.MAX_VALUE, 2) },
            { tensor.readBytes(45, ByteArray(4)) },
            { tensor.gatherRows(intArrayOf(1, 4), floats) },
            { tensor.gatherRows(longArrayOf(1, -1), floats) },
            { tensor.gatherRows(longArrayOf(1, 1L shl 32), floats) },
            { tensor.gatherRows(intArrayOf(1, 2), floats, 1) },
            { tensor.gatherRows(intArrayOf(1, 2), floats, -1) },
            { tensor.gatherRows(intArrayOf(1, 2), FloatBuffer.wrap(floats).limit(5)) },
            { tensor.byteBuffer(47, 2) },
            { tensor.byteBuffer(0, -1) },
            { tensor.narrow(0, -1, 1) },
            { tensor.narrow(1, 2, 2) },
            { tensor.select(0, 4) },
        )
        for ((position, call) in calls.withIndex()) assertFailsWith<IndexOutOfBoundsException>("call $position") { call() }
        assertContentEquals(FloatArray(6), floats)
    }

    @Test
    fun `a read-only destination is refused`(): Unit = withTensor(counting("t", 4, 3)) { tensor ->
        assertFailsWith<ReadOnlyBufferException> { tensor.readBytes(0, tensor.byteBuffer()) }
        assertFailsWith<ReadOnlyBufferException> { tensor.readFloats(0, tensor.byteBuffer().asFloatBuffer()) }
        assertFailsWith<ReadOnlyBufferException> { tensor.gatherRows(intArrayOf(0), tensor.byteBuffer().asFloatBuffer()) }
    }

    @Test
    fun `integers are exact, or refused`() {
        val values = longArrayOf(16_777_217, -5, Long.MAX_VALUE)
        withTensor(Stored("t", "I64", listOf(3), littleEndian(values))) { tensor ->
            assertContentEquals(values, tensor.toLongArray())
            assertContentEquals(intArrayOf(16_777_217, -5), tensor.narrow(0, 0, 2).toIntArray())
            assertMentions(assertFailsWith<UnsupportedOperationException> { tensor.toIntArray() }, "${Long.MAX_VALUE}", "readLongs")
        }
        withTensor(Stored("t", "U64", listOf(3), littleEndian(values))) { tensor ->
            assertMentions(assertFailsWith<UnsupportedOperationException> { tensor.toLongArray() }, "18446744073709551611")
        }
        withTensor(counting("t", 2)) { assertMentions(assertFailsWith<UnsupportedOperationException> { it.toLongArray() }, "F32") }
        withTensor(Stored("t", "C64", listOf(1), ByteArray(8))) {
            assertMentions(assertFailsWith<UnsupportedOperationException> { it.toFloatArray() }, "C64")
        }
    }

    @Test
    fun `windows end on rows, of an inner axis where need be`() {
        withTensor(counting("t", 3, 4, 5)) { tensor ->
            assertEquals(listOf(160, 80), tensor.byteBuffers(200).map { it.remaining() })
            assertEquals(listOf(60, 60, 60, 60), tensor.byteBuffers(70).map { it.remaining() })
            assertEquals(tensor.toByteArray().asList(), tensor.byteBuffers(9).flatMap { it.remainingBytes().asList() })
            assertFailsWith<IllegalArgumentException> { tensor.byteBuffers(3) }
        }
        withTensor(Stored("t", "F4", listOf(6, 3), ByteArray(9))) {
            assertEquals(listOf(6, 3), it.byteBuffers(8).map(ByteBuffer::remaining))
        }
    }

    @Test
    fun `writing to a copy-on-write buffer changes nothing else`() = withTensor(counting("t", 5000)) { tensor ->
        val private = tensor.copyOnWriteBuffer(4400, 8).putFloat(0, -1f)
        assertEquals(listOf(-1f, 1101f), listOf(private.getFloat(0), private.getFloat(4)))
        assertEquals(1100f, tensor.byteBuffer().getFloat(4400))
        assertEquals(1100f, tensor.copyOnWriteBuffer().getFloat(4400))
        assertEquals(1100f, tensor.toFloatArray()[1100])
    }

    @Test
    fun `views cut as their documentation says`() = withTensor(counting("t", 2, 5)) { tensor ->
        assertEquals(
            listOf(listOf(0f, 1f, 2f, 5f, 6f, 7f), listOf(3f, 4f, 8f, 9f)),
            tensor.split(1, 3, 2).map {
                it.toFloatArray().asList()
            },
        )
        assertContentEquals(floatArrayOf(3f, 4f, 8f, 9f), tensor.partition(1, 1, 2).toFloatArray())
        assertEquals(BufferHandle.NotFileBacked(16), tensor.partition(1, 1, 2).buffer)
        assertMentions(assertFailsWith<UnsupportedOperationException> { tensor.narrow(1, 1, 2).byteBuffer() }, "contiguous")
        assertEquals(listOf(5L) to 5f, tensor.select(0, 1).let { it.shape to it.byteBuffer().getFloat(0) })
        for (call in listOf({
            tensor.narrow(2, 0, 1)
        }, { tensor.narrow(-1, 0, 1) }, { tensor.split(1, 6, -1) }, { tensor.partition(0, 0, 0) })) {
            assertFailsWith<IllegalArgumentException> { call() }
        }
    }
}
