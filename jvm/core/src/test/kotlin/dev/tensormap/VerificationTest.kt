package dev.tensormap

import dev.tensormap.support.FIXTURES
import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.io.TempDir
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
}
