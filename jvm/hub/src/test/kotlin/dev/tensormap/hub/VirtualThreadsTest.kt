package dev.tensormap.hub

import dev.tensormap.Checkpoint
import dev.tensormap.CheckpointWriter
import dev.tensormap.TensorStorage
import org.junit.jupiter.api.Assumptions.assumeTrue
import org.junit.jupiter.api.BeforeEach
import org.junit.jupiter.api.Tag
import org.junit.jupiter.api.Timeout
import java.io.IOException
import java.net.URLClassLoader
import java.nio.file.FileSystems
import java.nio.file.Path
import java.time.Duration
import java.util.concurrent.CountDownLatch
import java.util.concurrent.FutureTask
import java.util.concurrent.TimeUnit.SECONDS
import java.util.concurrent.atomic.AtomicBoolean
import java.util.zip.ZipEntry
import java.util.zip.ZipOutputStream
import kotlin.io.path.outputStream
import kotlin.io.path.readBytes
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

/** A virtual thread that waits for a store leaves its carrier to the others. `make soak-virtual-threads` runs the long form. */
@Tag("virtual-threads")
class VirtualThreadsTest : HubFixture() {
    private class Running<T>(work: () -> T) {
        private val task = FutureTask(work)
        val thread = Thread::class.java.getMethod("startVirtualThread", Runnable::class.java).invoke(null, task) as Thread

        fun result(): T = task.get(PATIENCE_SECONDS, SECONDS)
    }

    /** More than there are carriers. */
    private val crowd = Runtime.getRuntime().availableProcessors() + 2

    @BeforeEach
    fun publish() {
        assumeTrue(Runtime.version().feature() >= 21, "it needs virtual threads")
        addModel(rows = ROWS.toLong())
    }

    @Test
    fun `calls that wait for the Hub leave the carriers free`() {
        val models = List(crowd) { Hub.openRemote(ID, options()) }
        val calls = listOf<(Checkpoint) -> Unit>(
            { Hub.openRemote(ID, options()).close() },
            { assertRows(it["t"], intArrayOf(100, 900)) },
            { it["t"].narrow(0, 200, 100).dotRows(FloatArray(1024), FloatArray(100)) },
            { assertRows(Checkpoint.of(mapOf("copy" to it["t"]))["copy"], intArrayOf(400)) },
            { assertRows(TensorStorage.concat(it["t"].split(0, 500, 500), 0), intArrayOf(499, 500)) },
            { CheckpointWriter.convert(it, scratch.resolve("${models.indexOf(it)}.safetensors")) },
        )
        for (call in calls) {
            val gate = Gate(crowd)
            hub.tamper = { _, _ -> gate.pass() }
            gate.assertOthersRunWhile(models.map { Running { call(it) } })
        }
        models.forEach(Checkpoint::close)
    }

    @Test
    fun `calls that wait for a class loader leave the carriers free`() {
        val gate = Gate(crowd)
        val loader = object : URLClassLoader(arrayOf(zippedModel().toUri().toURL()), null) {
            override fun getResource(name: String) = super.getResource(name).also { gate.pass() }
        }
        loader.use {
            gate.assertOthersRunWhile(List(crowd) { Running { assertCounts(Checkpoint.openResource(loader, "model.safetensors"), ROWS) } })
        }
    }

    @Test
    fun `an interrupt ends a read that waits for the Hub`() {
        Hub.openRemote(ID, options()).use { model ->
            val gate = Gate(1)
            hub.tamper = { _, _ -> gate.pass() }
            val reader = Running {
                assertFailsWith<IOException> { assertRows(model["t"], intArrayOf(900)) }
                Thread.interrupted()
            }
            gate.awaitArrivals()
            reader.thread.interrupt()
            assertTrue(reader.result())
        }
    }

    @Test
    @Timeout(600)
    fun `many threads read remote, zip and local checkpoints beside one that must keep running`() {
        val threads = Integer.getInteger("tensormap.test.threads", 120)
        val length = Duration.ofSeconds(java.lang.Long.getLong("tensormap.test.seconds", 2))
        hub.latencyMilliseconds = 5
        hub.keepsRequests = false
        FileSystems.newFileSystem(zippedModel()).use { zip ->
            val sources = listOf({ Hub.openRemote(ID, options()) }, { Checkpoint.open(zip.getPath("/")) }, { Checkpoint.open(repository) })
            val shared = sources.map { open -> open() }
            val isOver = AtomicBoolean()
            val bystander = Running { longestPauseUntil(isOver) }
            val end = System.nanoTime() + length.toNanos()
            val readers = List(threads) { number ->
                Running { readUntil(end, shared[number % sources.size], sources[number % sources.size], Random(number)) }
            }
            Thread.sleep(length.toMillis())
            val rounds = try {
                readers.map { it.result() }
            } finally {
                isOver.set(true)
            }
            val bySource = sources.indices.map { source -> rounds.filterIndexed { number, _ -> number % sources.size == source }.sum() }
            val longestPause = bystander.result()
            println("Rounds of remote, zip and local readers: $bySource. The bystander's longest pause: ${longestPause.toMillis()} ms.")
            shared.forEach(Checkpoint::close)
        }
    }

    /** Every tenth round opens a checkpoint of its own. */
    private fun readUntil(end: Long, shared: Checkpoint, open: () -> Checkpoint, random: Random): Int {
        var rounds = 0
        do {
            val rows = IntArray(3) { random.nextInt(ROWS) }
            if (rounds++ % 10 == 0) open().use { assertRows(it["t"], rows) } else assertRows(shared["t"], rows)
            // A local read never waits, so its thread must make room by itself, as one that answers requests does.
            Thread.sleep(10)
        } while (System.nanoTime() < end && rounds < MOST_ROUNDS)
        return rounds
    }

    private fun longestPauseUntil(isOver: AtomicBoolean): Duration {
        var longest = 0L
        while (!isOver.get()) {
            val start = System.nanoTime()
            Thread.sleep(10)
            longest = maxOf(longest, System.nanoTime() - start)
        }
        return Duration.ofNanos(longest)
    }

    private fun assertRows(table: TensorStorage, rows: IntArray) {
        val floats = FloatArray(rows.size * 1024).also { table.gatherRows(rows, it) }
        assertContentEquals(FloatArray(floats.size) { rows[it / 1024] * 1024f + it % 1024 }, floats)
    }

    private fun zippedModel(): Path = scratch.resolve("model.jar").also { jar ->
        ZipOutputStream(jar.outputStream()).use {
            it.putNextEntry(ZipEntry("model.safetensors"))
            it.write(repository.resolve("model.safetensors").readBytes())
        }
    }

    /** Holds up the calls of a store. */
    private class Gate(awaited: Int) {
        private val arrivals = CountDownLatch(awaited)
        private val opened = CountDownLatch(1)

        fun pass() {
            arrivals.countDown()
            opened.await(2 * PATIENCE_SECONDS, SECONDS)
        }

        fun awaitArrivals() = assertTrue(arrivals.await(PATIENCE_SECONDS, SECONDS), "the calls that wait keep the others from starting")

        fun assertOthersRunWhile(calls: List<Running<*>>) {
            try {
                awaitArrivals()
                Running { Thread.yield() }.result()
            } finally {
                opened.countDown()
            }
            for (call in calls) call.result()
        }
    }

    private companion object {
        const val ROWS = 1000
        const val MOST_ROUNDS = 100_000
        const val PATIENCE_SECONDS = 60L
    }
}
