package dev.tensormap

import dev.tensormap.support.NeedsProc
import dev.tensormap.support.Stored
import dev.tensormap.support.descriptorsUnder
import dev.tensormap.support.littleEndian
import dev.tensormap.support.mappingsUnder
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.Timeout
import org.junit.jupiter.api.io.TempDir
import java.nio.file.Path
import java.util.concurrent.Callable
import java.util.concurrent.Executors
import java.util.concurrent.Semaphore
import java.util.concurrent.TimeUnit
import java.util.concurrent.atomic.AtomicBoolean
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertSame
import kotlin.test.assertTrue

@Timeout(300)
class SharedCheckpointTest {
    @TempDir lateinit var folder: Path

    /** Every element of its two tensors is [number]. */
    private fun version(number: Int): Checkpoint {
        val bytes = littleEndian(FloatArray(4096) { number.toFloat() })
        val tensors = listOf("layer.a", "layer.b").map { Stored(it, "F32", listOf(4, 1024), bytes) }
        return Checkpoint.open(writeSafetensors(folder.resolve("$number.safetensors"), *tensors.toTypedArray()))
    }

    private fun numberOf(checkpoint: Checkpoint, name: String = "layer.a") = checkpoint[name].toFloatArray()[0].toInt()

    private fun assertClosed(checkpoint: Checkpoint) {
        assertFailsWith<IllegalStateException> { checkpoint.tensors }
    }

    @Test
    fun `a lease keeps its version, which closes with the last of them`() {
        val first = version(1)
        SharedCheckpoint(first).use { shared ->
            val (early, late) = List(2) { shared.acquire() }
            shared.replace(version(2))
            assertEquals(2, shared.acquire().use { numberOf(it.checkpoint) })
            repeat(2) { early.close() }
            assertFailsWith<IllegalStateException> { early.checkpoint }
            assertEquals(1, numberOf(late.checkpoint))
            late.close()
            assertClosed(first)
        }
    }

    @Test
    fun `closing refuses new leases, and leaves those that are out`() {
        val first = version(1)
        val shared = SharedCheckpoint(first)
        val lease = shared.acquire()
        repeat(2) { shared.close() }
        assertFailsWith<IllegalStateException> { shared.acquire() }
        val late = version(2)
        for (next in listOf(late, first)) assertFailsWith<IllegalStateException> { shared.replace(next) }
        assertClosed(late)
        assertEquals(1, numberOf(lease.checkpoint))
        lease.close()
        assertClosed(first)
    }

    @Test
    fun `a closed checkpoint replaces nothing`() {
        val closed = version(2).apply { close() }
        assertFailsWith<IllegalStateException> { SharedCheckpoint(closed) }
        SharedCheckpoint(version(1)).use { shared ->
            assertFailsWith<IllegalStateException> { shared.replace(closed) }
            assertEquals(1, shared.acquire().use { numberOf(it.checkpoint) })
        }
    }

    @Test
    fun `the same checkpoint, a view of it or an earlier one stays open`() {
        val first = version(1)
        SharedCheckpoint(first).use { shared ->
            shared.replace(first)
            shared.acquire().use { lease ->
                assertSame(first, lease.checkpoint)
                shared.replace(version(2))
                shared.replace(first)
            }
            shared.replace(first.dequantized())
            assertEquals(1, shared.acquire().use { numberOf(it.checkpoint) })
            shared.replace(first.scope("layer"))
            assertEquals(1, shared.acquire().use { numberOf(it.checkpoint, "a") })
        }
        assertClosed(first)
    }

    @Test
    @NeedsProc
    fun `1,000 reloads under load fail no request, mix no versions and leave nothing open`() {
        val shared = SharedCheckpoint(version(0))
        val served = Semaphore(0)
        val isOver = AtomicBoolean()
        val pool = Executors.newCachedThreadPool()
        val clients = List(4) { pool.submit(Callable { requestUntil(isOver, shared, served) }) }
        try {
            for (number in 1..1000) {
                shared.replace(version(number))
                served.drainPermits()
                assertTrue(served.tryAcquire(2, 60, TimeUnit.SECONDS), "the clients have stopped")
            }
        } finally {
            isOver.set(true)
            pool.shutdown()
            clients.forEach { it.get() }
        }
        assertEquals(1, descriptorsUnder(folder.toRealPath()))
        shared.close()
        assertEquals(0 to 0, mappingsUnder(folder.toRealPath()) to descriptorsUnder(folder.toRealPath()))
    }

    private fun requestUntil(isOver: AtomicBoolean, shared: SharedCheckpoint, served: Semaphore) {
        val row = FloatArray(1024)
        var newest = 0
        while (!isOver.get()) {
            shared.acquire().use { lease ->
                val number = numberOf(lease.checkpoint)
                assertTrue(number >= newest, "version $number came after $newest")
                newest = number
                Thread.yield()
                lease.checkpoint.loadTensorStorageMapped("layer.b").gatherRows(intArrayOf(3), row)
                assertContentEquals(FloatArray(1024) { number.toFloat() }, row)
            }
            served.release()
        }
    }
}
