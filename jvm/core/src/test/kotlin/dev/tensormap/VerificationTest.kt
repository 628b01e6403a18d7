package dev.tensormap

import dev.tensormap.support.FIXTURES
import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.io.TempDir
import java.nio.ByteBuffer
import java.nio.file.Path
import kotlin.io.path.readBytes
import kotlin.io.path.writeBytes
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith

class VerificationTest {
    @TempDir lateinit var folder: Path

    @Test
    fun `every tensor of a sound zt file is verified`() {
        for (case in listOf("sharded", "zstd", "sparse-csr")) {
            Checkpoint.open(FIXTURES.resolve("zt/$case/model.zt")).use { checkpoint ->
                assertEquals(checkpoint.tensors.size to 0, checkpoint.verify().run { verifiedCount to unverifiedCount })
            }
        }
    }

    @Test
    fun `a format without digests says so`() {
        Checkpoint.open(writeSafetensors(folder.resolve("m.safetensors"), counting("t", 3))).use { checkpoint ->
            for (found in listOf(checkpoint.verify(), checkpoint.loadTensorStorage("t").verify())) {
                assertEquals(0 to 1, found.verifiedCount to found.unverifiedCount)
                assertContains(found.toString(), "no digests")
            }
        }
    }

    @Test
    fun `a flipped bit is found by verify and on load`() {
        val bytes = FIXTURES.resolve("zt/canonical/model.zt").readBytes().also { it[65536] = (it[65536].toInt() xor 1).toByte() }
        val path = folder.resolve("damaged.zt").apply { writeBytes(bytes) }
        val (damaged, sound) = Checkpoint.open(path).use { checkpoint ->
            val names = checkpoint.tensors.map { it.name }
            assertMentions(assertFailsWith<DigestMismatchException> { checkpoint.verify() }, "damaged.zt", names[0])
            val storage = checkpoint.loadTensorStorage(names[0])
            assertFailsWith<DigestMismatchException> { storage.verify() }
            names
        }
        Checkpoint.open(path, OpenOptions().verifyOnLoad(true)).use { checkpoint ->
            assertFailsWith<DigestMismatchException> { checkpoint.loadTensorStorageMapped(damaged) }
            assertEquals(sound, checkpoint.loadTensorStorageMapped(sound).name)
        }
    }

    /** A tensor `t` of over 4 MiB, with a flipped bit in its last element. */
    private fun writeLargeDamaged(): Path {
        val path = CheckpointWriter.create(folder.resolve("large.zt")).use { writer ->
            writer.write("t", listOf(1100, 1024), FloatArray(1100 * 1024, Int::toFloat))
            writer.commit()
        }
        val last = Checkpoint.open(path).use { (it["t"].buffer as BufferHandle.FileBacked).run { fileOffset + sizeInBytes - 4 } }.toInt()
        return path.apply { writeBytes(readBytes().also { it[last] = (it[last].toInt() xor 1).toByte() }) }
    }

    @Test
    fun `every call that uses a whole tensor finds a flipped bit, in a file and in a buffer`() {
        val path = writeLargeDamaged()
        val bytes = ByteBuffer.wrap(path.readBytes())
        val calls = mapOf<String, (TensorStorage) -> Unit>(
            "floats" to { it.toFloatArray() },
            "bytes" to { it.toByteArray() },
            "a direct buffer" to { it.readBytes(0, ByteBuffer.allocateDirect(it.sizeInBytes.toInt())) },
            "a mapping" to { it.byteBuffer() },
            "windows" to { it.byteBuffers(1 shl 20) },
            "chunks" to { it.floatChunks().first() },
            "a product" to { it.dotRows(FloatArray(1024), FloatArray(1100)) },
            "a packet of a row" to { Tenso.encode(it.select(0, 0)) },
            "another checkpoint" to { Checkpoint.of(mapOf("other" to it))["other"].toFloatArray() },
        )
        for (open in listOf({ Checkpoint.open(path) }, { Checkpoint.open(bytes) })) {
            for ((name, call) in calls) open().use { assertFailsWith<DigestMismatchException>(name) { call(it["t"]) } }
        }
        Checkpoint.open(path).use { assertFailsWith<DigestMismatchException> { it.warm().await() } }
        Checkpoint.open(path, OpenOptions().verifyOnLoad(false)).use { for (call in calls.values) call(it["t"]) }
    }

    @Test
    fun `a load, a row and a short buffer of a large tensor go ahead unchecked`() = Checkpoint.open(writeLargeDamaged()).use {
        val tensor = it.loadTensorStorageMapped("t")
        assertEquals(2048f, FloatArray(1024).also { row -> tensor.gatherRows(intArrayOf(2), row) }[0])
        assertEquals(1f, tensor.byteBuffer(4, 4).getFloat())
    }
}
