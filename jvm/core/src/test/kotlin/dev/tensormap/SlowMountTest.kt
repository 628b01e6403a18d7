package dev.tensormap

import dev.tensormap.support.NeedsFuse
import dev.tensormap.support.Stored
import dev.tensormap.support.TELLS_WHAT_IS_CACHED
import dev.tensormap.support.descriptorsUnder
import dev.tensormap.support.servedBytes
import dev.tensormap.support.withFuseMount
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.Assumptions.assumeTrue
import org.junit.jupiter.api.Timeout
import org.junit.jupiter.api.io.TempDir
import java.io.InterruptedIOException
import java.nio.ByteBuffer
import java.nio.file.Path
import java.util.concurrent.CompletableFuture
import kotlin.concurrent.thread
import kotlin.io.path.createDirectory
import kotlin.io.path.createFile
import kotlin.io.path.deleteExisting
import kotlin.io.path.exists
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

private const val MIB = 1L shl 20
private const val COLUMNS = 1024

/** What [WarmOnUse.AUTO] reads of a FUSE mount, and how calls that wait for one are interrupted. */
@NeedsFuse
@Timeout(120)
class SlowMountTest {
    @TempDir lateinit var folder: Path

    private fun zeros(name: String, mebibytes: Long) =
        Stored(name, "F32", listOf(mebibytes * MIB / 4 / COLUMNS, COLUMNS.toLong()), mebibytes * MIB, emptyMap())

    /** In file order: `first`, the 300 MiB of `table`, `t0` to `t199`, and `last`. All but the table take 1 MiB. */
    private fun withModel(delayMillis: Int = 0, options: OpenOptions = OpenOptions(), test: Model.() -> Unit) {
        val tensors = listOf(zeros("first", 1), zeros("table", 300)) + List(200) { zeros("t$it", 1) } + zeros("last", 1)
        val file = writeSafetensors(folder.resolve("source").createDirectory().resolve("model.safetensors"), *tensors.toTypedArray())
        withFuseMount(file.parent, folder, delayMillis) { mount, control ->
            Checkpoint.open(mount.resolve(file.fileName), options).use { Model(it, control).test() }
        }
    }

    private class Model(val checkpoint: Checkpoint, val control: Path) {
        val served: Long get() = servedBytes(control)

        fun awaitResident(vararg names: String) {
            assumeTrue(TELLS_WHAT_IS_CACHED, "the emulator does not tell what is cached")
            while (checkpoint.residentBytes(names.asList()) < names.sumOf { checkpoint.info(it).sizeInBytes }) Thread.sleep(5)
        }

        /** Warming goes in order, so whatever it had been asked for has begun to arrive when the last tensor has. */
        fun servedOnceIdle(): Long {
            checkpoint["last"].advise(Access.NORMAL)
            checkpoint["last"].byteBuffer()
            awaitResident("last")
            return served
        }
    }

    @Test
    fun `a buffer warms its tensor and a bounded way beyond, without waiting`() = withModel {
        val hold = control.resolve("hold").createFile()
        checkpoint["t0"].byteBuffer()
        hold.deleteExisting()
        awaitResident("t0", "t1", "t25")
        assertTrue(servedOnceIdle() < 36 * MIB, "$served")

        checkpoint["t20"].byteBuffers()
        awaitResident("t70")
        checkpoint.evict()
        checkpoint["t0"].copyOnWriteBuffer()
        awaitResident("t0", "t25")
    }

    @Test
    fun `a whole read and a product warm what follows too`() = withModel {
        checkpoint["t0"].toFloatArray()
        awaitResident("t25")
        checkpoint["t100"].dotRows(FloatArray(COLUMNS), FloatArray(256))
        awaitResident("t125")
    }

    @Test
    fun `loads, rows, and a buffer of a large table warm nothing`() = withModel {
        for (info in checkpoint.tensors) checkpoint.loadTensorStorageMapped(info)
        checkpoint["table"].gatherRows(intArrayOf(7, 40_000, 70_000), FloatArray(3 * COLUMNS))
        checkpoint["t0"].gatherRows(intArrayOf(1), FloatArray(COLUMNS))
        checkpoint["t9"].select(0, 1).toFloatArray()
        checkpoint["table"].byteBuffer()
        checkpoint["first"].byteBuffer()
        awaitResident("first")
        assertTrue(servedOnceIdle() < 4_000_000, "$served")
    }

    @Test
    fun `a tensor that is advised to be random is left alone`() = withModel {
        checkpoint["t5"].advise(Access.RANDOM)
        checkpoint["t5"].byteBuffer()
        assertTrue(servedOnceIdle() < 2 * MIB, "$served")
        checkpoint["t0"].byteBuffer()
        awaitResident("t4", "t6", "t25")
        assertTrue(checkpoint.residentBytes(listOf("t5")) < MIB / 4)
    }

    @Test
    fun `advice stops a warming that is under way`() = withModel(options = OpenOptions().warmThreads(2)) {
        val hold = control.resolve("hold").createFile()
        for (number in 0 until 200) checkpoint["t$number"].byteBuffer()
        while (!control.resolve("held").exists()) Thread.sleep(1)
        checkpoint.advise(Access.RANDOM)
        hold.deleteExisting()
        checkpoint["t150"].byteBuffer()
        assertTrue(servedOnceIdle() < 8 * MIB, "$served")
    }

    @Test
    fun `closing stops a warming that is under way`() = withModel(options = OpenOptions().warmThreads(2)) {
        val hold = control.resolve("hold").createFile()
        for (number in 0 until 200) checkpoint["t$number"].byteBuffer()
        while (!control.resolve("held").exists()) Thread.sleep(1)
        checkpoint.close()
        hold.deleteExisting()
        // The warming holds the last descriptor.
        while (descriptorsUnder(checkpoint.path) > 0) Thread.sleep(5)
        assertTrue(served < 8 * MIB, "$served")
    }

    @Test
    fun `an interrupt ends a long call, and leaves the thread interrupted`() =
        withModel(5, OpenOptions().warmOnUse(WarmOnUse.OFF).threads(2)) {
            val rows = 8192
            val calls = listOf<(TensorStorage) -> Unit>(
                { it.dotRows(FloatArray(COLUMNS), FloatArray(rows)) },
                { it.transpose(0, 1).dotRows(FloatArray(rows), FloatArray(COLUMNS)) },
                { it.toByteArray() },
                { it.readBytes(0, ByteBuffer.allocateDirect(rows * COLUMNS * 4)) },
                { Checkpoint.of(mapOf("t" to it)).contentDigest() },
            )
            for ((number, call) in calls.withIndex()) {
                val slice = checkpoint["table"].narrow(0, number.toLong() * rows, rows.toLong())
                val staysInterrupted = CompletableFuture<Boolean>()
                val before = served
                val caller = thread {
                    runCatching { assertFailsWith<InterruptedIOException> { call(slice) } }
                        .fold({ staysInterrupted.complete(Thread.interrupted()) }, staysInterrupted::completeExceptionally)
                }
                while (served < before + MIB) Thread.sleep(1)
                caller.interrupt()
                val atInterrupt = served
                assertTrue(staysInterrupted.get(), "call $number")
                // Two threads get this much of the mount in 100 ms.
                assertTrue(served - atInterrupt < 10 * MIB, "call $number went on for ${served - atInterrupt} bytes")
            }
        }

    @Test
    fun `a short call succeeds on an interrupted thread`() = withModel {
        val row = FloatArray(COLUMNS) { 1f }
        Thread.currentThread().interrupt()
        try {
            checkpoint["t0"].readFloats(0, row)
        } finally {
            assertTrue(Thread.interrupted())
        }
        assertEquals(0f, row.max())
    }
}
