package dev.tensormap

import dev.tensormap.support.FIXTURES
import dev.tensormap.support.SlowWhenEmulated
import dev.tensormap.support.assertMentions
import dev.tensormap.support.littleEndian
import dev.tensormap.support.remainingBytes
import dev.tensormap.support.runInChildJvm
import org.junit.jupiter.api.io.TempDir
import java.io.IOException
import java.io.InterruptedIOException
import java.math.BigInteger
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.file.FileAlreadyExistsException
import java.nio.file.Path
import java.util.logging.Level
import java.util.logging.Logger
import kotlin.concurrent.thread
import kotlin.io.path.deleteExisting
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.name
import kotlin.io.path.readBytes
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

private const val COLUMNS = 65_536
private const val ROWS = 8_200

/** Writes an F32 table of over 2 GiB in chunks, and copies it as a [TensorStorage]. */
object WriteLargeTensor {
    @JvmStatic
    fun main(arguments: Array<String>) {
        val folder = Path.of(arguments[0])
        val row = FloatArray(COLUMNS)
        val written = CheckpointWriter.create(folder.resolve("large.safetensors")).use { writer ->
            writer.begin("table", listOf(ROWS.toLong(), COLUMNS.toLong()), DType.F32)
            repeat(ROWS) { number ->
                row[COLUMNS - 1] = number.toFloat()
                writer.append(row)
            }
            writer.commit()
        }
        Checkpoint.open(written).use { source ->
            CheckpointWriter.create(folder.resolve("large.zt"), WriteOptions().compress(true)).use { writer ->
                writer.write("table", source.loadTensorStorage("table"))
                writer.commit()
            }
        }
    }
}

class WritingTest {
    @TempDir lateinit var folder: Path

    private fun write(name: String, options: WriteOptions = WriteOptions(), fill: CheckpointWriter.() -> Unit): Path =
        CheckpointWriter.create(folder.resolve(name), options).use { it.apply(fill).commit() }

    private fun Checkpoint.bytesOf(name: String) = loadTensorStorageMapped(name).byteBuffer().remainingBytes()

    @Test
    fun `every kind of array and buffer round-trips`() {
        for ((seed, name) in listOf("m.safetensors", "m.zt").withIndex()) {
            val random = Random(seed)
            val size = random.nextInt(140_000, 150_000)
            val shape = listOf(size.toLong())
            val longs = LongArray(size) { random.nextLong() }
            val floats = FloatArray(size) { random.nextFloat() }
            val bytes = random.nextBytes(size)
            val direct = ByteBuffer.allocateDirect(size + 3).position(3).put(bytes).position(3)
            val bigEndian = ByteBuffer.allocateDirect(4 * size).asFloatBuffer().put(floats).flip()
            val path = write(name) {
                write("longs", shape, longs)
                write("ints", shape, IntArray(size) { longs[it].toInt() })
                write("shorts", shape, ShortArray(size) { longs[it].toShort() }, DType.I16)
                write("flags", shape, BooleanArray(size) { longs[it] < 0 })
                write("doubles", shape, DoubleArray(size) { floats[it].toDouble() })
                write("floats 𝕏", shape, floats)
                write("buffered", shape, bigEndian)
                write("bytes", shape, bytes, DType.U8)
                write("direct", shape, direct.asReadOnlyBuffer(), DType.I8)
                write("ties", listOf(2), floatArrayOf(1.00390625f, 1.01171875f), DType.BF16)
                write("empty", listOf(0, 3), FloatArray(0))
                write("scalar", listOf(), intArrayOf(7))
            }
            assertEquals(0, bigEndian.remaining())
            Checkpoint.open(path).use { checkpoint ->
                fun integers(name: String) = LongArray(size).also { checkpoint.loadTensorStorage(name).readLongs(0, it) }
                assertContentEquals(littleEndian(longs), checkpoint.bytesOf("longs"))
                assertContentEquals(LongArray(size) { longs[it].toInt().toLong() }, integers("ints"))
                assertContentEquals(LongArray(size) { longs[it].toShort().toLong() }, integers("shorts"))
                assertContentEquals(LongArray(size) { longs[it] ushr 63 }, integers("flags"))
                for (each in listOf(
                    "doubles",
                    "floats 𝕏",
                    "buffered",
                )) {
                    assertContentEquals(floats, checkpoint.loadTensorStorage(each).toFloatArray())
                }
                for (each in listOf("bytes", "direct")) assertContentEquals(bytes, checkpoint.bytesOf(each))
                assertContentEquals(floatArrayOf(1f, 1.015625f), checkpoint.loadTensorStorage("ties").toFloatArray())
                assertEquals(listOf(listOf(0L, 3L), listOf()), listOf("empty", "scalar").map { checkpoint.info(it).shape })
            }
        }
    }

    @Test
    @SlowWhenEmulated
    fun `a tensor of over 2 GiB is written under a heap of 64 MB`() {
        runInChildJvm(WriteLargeTensor::class, folder)
        for (name in listOf("large.safetensors", "large.zt")) {
            Checkpoint.open(folder.resolve(name)).use { checkpoint ->
                val lastColumn = checkpoint.loadTensorStorage("table").select(1, COLUMNS - 1L)
                assertContentEquals(FloatArray(12) { ROWS - 12f + it }, lastColumn.narrow(0, ROWS - 12L, 12).toFloatArray())
            }
        }
    }

    @Test
    fun `a refused call leaves the writer usable`() {
        val path = write("m.safetensors") {
            assertMentions(assertFailsWith<IllegalArgumentException> { write("t", listOf(3), FloatArray(2)) }, "'t'", "3 values")
            assertFailsWith<IllegalArgumentException> { write("t", listOf(-1), FloatArray(0)) }
            assertFailsWith<IllegalArgumentException> { write("t", listOf(1), FloatArray(1), DType.I32) }
            assertFailsWith<IllegalArgumentException> { write("t", listOf(1), ShortArray(2), DType.F32) }
            assertMentions(assertFailsWith<UnsupportedOperationException> { begin("t", listOf(32), DType.Q4_0) }, "cast")
            begin("t", listOf(200_000), DType.U8)
            assertFailsWith<IllegalArgumentException> { append(ByteArray(200_001)) }
            assertFailsWith<IllegalArgumentException> { append(FloatArray(1)) }
            append(ByteArray(200_000) { 1 })
        }
        Checkpoint.open(path).use { assertContentEquals(ByteArray(200_000) { 1 }, it.bytesOf("t")) }
    }

    @Test
    fun `closing without a commit leaves nothing, even under another thread's call`() {
        val writer = CheckpointWriter.create(folder.resolve("m.zt"))
        assertMentions(assertFailsWith<IOException> { CheckpointWriter.create(folder.resolve("m.zt")) }, "another writer")
        writer.begin("t", listOf(1L shl 40), DType.U8)
        val closer = thread { writer.close() }
        assertFailsWith<IllegalStateException> { while (true) writer.append(ByteArray(1000)) }
        closer.join()
        assertFailsWith<IllegalStateException> { writer.commit() }
        assertEquals(listOf(), folder.listDirectoryEntries())
    }

    @Test
    fun `metadata keeps its types in zt`() {
        val pairs = mapOf(
            "text" to "größe",
            "negative" to -5L,
            "wide" to BigInteger.TWO.pow(64) - BigInteger.ONE,
            "nested" to mapOf("list" to listOf(0.1, true, null)),
        )
        Checkpoint.open(write("m.zt", WriteOptions().metadata(pairs)) {}).use { assertEquals<Map<String, Any?>>(pairs, it.metadata) }
        assertFailsWith<IllegalArgumentException> { WriteOptions().metadata("path", folder) }
        assertFailsWith<IllegalArgumentException> { WriteOptions().metadata("cycle", mutableListOf<Any>().apply { add(this) }) }
    }

    @Test
    fun `a conversion gives ztensor's bytes and content digest`() {
        val original = FIXTURES.resolve("zt/canonical/model.zt")
        val sharded = CheckpointWriter.convert(original, folder.resolve("model.safetensors"), WriteOptions().shardSizeInBytes(1))
        assertEquals("model.safetensors.index.json", sharded.name)
        val digest = "sha256:6473e9166ef93fd2b3751e50c8de704d8048b8a4f3b98c8ac5552489b381bf9c"
        assertEquals(digest, Checkpoint.open(sharded).use { it.contentDigest() })
        val copy = CheckpointWriter.convert(sharded, folder.resolve("copy.zt"), WriteOptions().dropMetadata(true))
        assertContentEquals(original.readBytes(), copy.readBytes())
    }

    @Test
    fun `a conversion reports its progress, and an interrupt or an exception stops it`() {
        val source = write("source.safetensors") { write("t", listOf(1L shl 20), ByteArray(1 shl 20), DType.U8) }
        for (name in listOf("m.safetensors", "m.zt", "m.tenso")) {
            fun convert(listener: (Long, Long) -> Unit) =
                CheckpointWriter.convert(source, folder.resolve(name), WriteOptions().progress(listener))
            assertFailsWith<InterruptedIOException> { convert { copied, _ -> if (copied > 0) Thread.currentThread().interrupt() } }
            assertTrue(Thread.interrupted())
            assertFailsWith<ArithmeticException> { convert { copied, total -> if (copied == total) throw ArithmeticException() } }
            assertEquals(listOf(source), folder.listDirectoryEntries())

            val reports = ArrayList<Pair<Long, Long>>()
            convert { copied, total -> reports += copied to total }.deleteExisting()
            assertEquals(listOf(0L to (1L shl 20), (1L shl 20) to (1L shl 20)), listOf(reports.first(), reports.last()))
        }
        Thread.currentThread().interrupt()
        assertFailsWith<InterruptedIOException> { CheckpointWriter.convert(source, folder.resolve("m.zt")) }
        assertTrue(Thread.interrupted())
    }

    private fun warningsOf(action: () -> Unit): List<String> {
        val warnings = ArrayList<String>()
        val logger = Logger.getLogger("dev.tensormap")
        logger.setFilter { record ->
            if (record.level == Level.WARNING && "$folder" in record.message) warnings += record.message
            false
        }
        try {
            action()
        } finally {
            logger.filter = null
        }
        return warnings
    }

    @Test
    fun `what may surprise the caller is logged once`() {
        val bf16 = WriteOptions().cast(DType.BF16)
        val one = floatArrayOf(1f)
        val overridden = warningsOf { write("cast.zt", bf16) { for (name in listOf("a", "b")) write(name, listOf(1), one, DType.F32) } }
        assertContains(overridden.single(), "'a' was given as F32")

        val none = warningsOf {
            val path = write("default.zt", bf16) { write("t", listOf(1), one) }
            CheckpointWriter.convert(path, folder.resolve("copy.zt"), WriteOptions().cast(DType.F32).filter { true })
        }
        assertEquals(listOf(), none)
        for (name in listOf("cast.zt", "default.zt")) {
            Checkpoint.open(folder.resolve(name)).use { assertEquals(DType.BF16, it.tensors.first().dtype) }
        }
    }

    @Test
    fun `a writer refuses the options of a conversion`() {
        for (options in listOf(WriteOptions().filter { false }, WriteOptions().progress { _, _ -> }, WriteOptions().dropPrefix("a."))) {
            assertMentions(assertFailsWith<IllegalArgumentException> { write("m.zt", options) {} }, "only a conversion")
        }
        assertEquals(listOf(), folder.listDirectoryEntries())
    }

    @Test
    fun `a value that is too large is refused, unless its tensor keeps its dtype`() {
        val large = floatArrayOf(1f, -1e5f)
        val refusal = assertFailsWith<UnsupportedOperationException> { write("m.zt") { write("t", listOf(2), large, DType.F16) } }
        assertMentions(refusal, "'t'", "BF16")

        val options = WriteOptions().cast(DType.F16).keepDtype { it == "large" }
        val written = write("m.zt", options) {
            write("large", listOf(2), large)
            write("small", listOf(1), floatArrayOf(1f))
        }
        for (path in listOf(written, CheckpointWriter.convert(written, folder.resolve("copy.zt"), options))) {
            Checkpoint.open(path).use { checkpoint ->
                assertEquals(listOf(DType.F32, DType.F16), checkpoint.tensors.map { it.dtype })
                assertContentEquals(large, checkpoint.loadTensorStorage("large").toFloatArray())
            }
        }
    }

    @Test
    fun `an exception from a test of names reaches the caller`() {
        val source = write("m.zt") { write("t", listOf(1), floatArrayOf(1f)) }
        val keepDtype = WriteOptions().cast(DType.F16).keepDtype { throw ArithmeticException() }
        for (options in listOf(keepDtype, WriteOptions().filter { throw ArithmeticException() })) {
            assertFailsWith<ArithmeticException> { CheckpointWriter.convert(source, folder.resolve("copy"), options) }
        }
        assertFailsWith<ArithmeticException> { write("other.zt", keepDtype) { write("t", listOf(1), intArrayOf(1)) } }
        assertEquals(listOf(source), folder.listDirectoryEntries())
    }

    @Test
    fun `a writable big-endian buffer of wide elements is refused`() {
        val path = write("m.safetensors") {
            val bigEndian = ByteBuffer.allocate(4).putFloat(0, 1f)
            assertMentions(assertFailsWith<IllegalArgumentException> { write("t", listOf(1), bigEndian, DType.F32) }, "LITTLE_ENDIAN")
            begin("t", listOf(2), DType.F32)
            assertFailsWith<IllegalArgumentException> { append(bigEndian) }
            val littleEndian = ByteBuffer.allocate(4).order(ByteOrder.LITTLE_ENDIAN).putFloat(0, 1f)
            append(littleEndian.asReadOnlyBuffer())
            append(littleEndian)
            write("bytes", listOf(4), bigEndian, DType.U8)
        }
        Checkpoint.open(path).use { assertContentEquals(floatArrayOf(1f, 1f), it.loadTensorStorage("t").toFloatArray()) }
    }

    @Test
    fun `an object that safetensors stored as text is read back`() {
        val nested = mapOf("a" to listOf(mapOf("b}" to 1L), listOf<Any>()), "c" to mapOf<String, Any>(), "d" to BigInteger.TWO.pow(63))
        val wrong = listOf("{", """{"a"}""", "{a:1}", """{"a":1,}""", """{"a":""".repeat(100_000)).withIndex()
        val options = WriteOptions().metadata("nested", nested).metadata(wrong.associate { "wrong ${it.index}" to it.value })
        val metadata = Checkpoint.open(write("m.safetensors", options) {}).use { it.metadata }
        assertEquals<Map<String, Any?>?>(nested, metadata.getMetadata("nested"))
        for ((index, _) in wrong) assertFailsWith<IllegalArgumentException> { metadata.getMetadata("wrong $index") }
    }

    @Test
    fun `typed getters read what safetensors stored as text`() {
        val words = listOf("a,\"]\\", "\n\u0001𝕏", "")
        val floats = listOf(1e-7, -1e21, Double.NaN, Double.NEGATIVE_INFINITY)
        val pairs = mapOf("step" to Long.MIN_VALUE, "rate" to 1e-5, "tied" to true, "ids" to listOf(1, 2), "none" to null)
        val wrong = listOf("", "7 layers", "1.5", "0x10", "9223372036854775808", "[1", "[1,]", "\"7\"").associateBy { "wrong $it" }
        val options = WriteOptions().metadata(pairs + wrong).metadata("words", words).metadata("floats", floats)
        val metadata = Checkpoint.open(write("m.safetensors", options) {}).use { it.metadata }
        assertEquals(Long.MIN_VALUE, metadata.getLong("step"))
        assertEquals("${Long.MIN_VALUE}", metadata.getString("step"))
        assertEquals(1e-5, metadata.getDouble("rate"))
        assertEquals(true, metadata.getBoolean("tied"))
        assertContentEquals(longArrayOf(1, 2), metadata.getLongs("ids"))
        assertContentEquals(floats.toDoubleArray(), metadata.getDoubles("floats"))
        assertEquals(words, metadata.getStrings("words"))
        assertEquals(null, metadata.getLong("none"))
        for (key in wrong.keys) {
            assertMentions(assertFailsWith<IllegalArgumentException> { metadata.getLong(key) }, key)
            assertFailsWith<IllegalArgumentException> { metadata.getLongs(key) }
        }
    }

    @Test
    fun `a file is converted onto itself on request, and its buffers keep working`() {
        val path =
            write("m.zt", WriteOptions().alignmentInBytes(4096)) {
                for (name in listOf("kept", "dropped")) write(name, listOf(1), floatArrayOf(2.5f))
            }
        val buffer = Checkpoint.open(path).use { it.loadTensorStorageMapped("kept").byteBuffer() }
        val options = WriteOptions().cast(DType.F16).filter { it == "kept" }.filter { it.isNotEmpty() }
        val refusal = assertFailsWith<FileAlreadyExistsException> { CheckpointWriter.convert(path, path, options) }
        assertMentions(refusal, "m.zt", "overwrite")
        assertEquals("$path", refusal.file)
        CheckpointWriter.convert(path, path, options.overwrite(true))
        Checkpoint.open(path).use { checkpoint ->
            assertEquals(listOf("kept" to DType.F16), checkpoint.tensors.map { it.name to it.dtype })
        }
        assertEquals(2.5f, buffer.order(ByteOrder.LITTLE_ENDIAN).getFloat(0))
    }
}
