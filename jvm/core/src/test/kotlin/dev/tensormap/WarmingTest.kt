package dev.tensormap

import dev.tensormap.support.IS_EMULATED
import dev.tensormap.support.NeedsProc
import dev.tensormap.support.Stored
import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.descriptorsUnder
import dev.tensormap.support.mappingsUnder
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.Assumptions.assumeFalse
import org.junit.jupiter.api.Assumptions.assumeTrue
import org.junit.jupiter.api.condition.OS
import org.junit.jupiter.api.extension.AnnotatedElementContext
import org.junit.jupiter.api.extension.ExtensionContext
import org.junit.jupiter.api.io.TempDir
import org.junit.jupiter.api.io.TempDirFactory
import java.io.IOException
import java.io.RandomAccessFile
import java.nio.file.Files
import java.nio.file.Path
import java.time.Duration
import java.time.Instant
import kotlin.io.path.fileSize
import kotlin.io.path.readLines
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertTrue

private const val MIB = 1L shl 20

/** The pages at the two ends of a tensor, which it shares with its neighbours, at the largest page size. */
private const val EDGES = 128L shl 10

class WarmingTest {
    /** The system's temporary folder may be a tmpfs, from which nothing can be evicted. */
    class OnDisk : TempDirFactory {
        override fun createTempDirectory(element: AnnotatedElementContext, extension: ExtensionContext): Path =
            Files.createTempDirectory(Path.of("build").toAbsolutePath(), "warming")
    }

    @TempDir(factory = OnDisk::class)
    lateinit var folder: Path

    /** DAMON takes cached pages back although memory is plentiful. */
    private val runsDamon = Path.of("/sys/kernel/mm/damon/admin/kdamonds/0/state").let { Files.isReadable(it) && "on" in it.readLines() }

    /** Reclaim only takes pages away, so too many bytes always fail. Too few leave the test undecided where DAMON runs. */
    private fun assertCached(expected: Long, found: Long) {
        assumeFalse(found < expected && runsDamon, "$found of $expected bytes are cached, and DAMON may have taken the rest")
        assertEquals(expected, found)
    }

    /** Runs [test] on uncached tensors of 4 MiB. */
    private fun withCold(vararg names: String, test: (Checkpoint) -> Unit) {
        assumeTrue(OS.LINUX.isCurrentOs && !IS_EMULATED, "it needs Linux's page cache, and qemu-user ignores madvise")
        writeSafetensors(folder.resolve("model.safetensors"), *names.map { counting(it, 64, 16384) }.toTypedArray())
        Checkpoint.open(folder).use { test(it.apply { evict() }) }
    }

    /** A hole of 16 GiB, which one thread takes many seconds to read. */
    private fun endless(): Checkpoint {
        writeSafetensors(folder.resolve("model.safetensors"), Stored("t", "U8", listOf(16L shl 30), 16L shl 30, emptyMap()))
        return Checkpoint.open(folder, OpenOptions().warmThreads(1).warmMethod(WarmMethod.READ))
    }

    @Test
    fun `warming reads what is missing and counts the rest`() = withCold("a", "b", "c") { checkpoint ->
        val size = checkpoint.path.fileSize()
        assertEquals(0, checkpoint.residentBytes())
        val chosen = checkpoint.warm(listOf("b")).apply { await() }
        assertEquals(listOf(4 * MIB, 4 * MIB, 0), listOf(chosen.totalBytes, chosen.bytesRead, chosen.bytesAlreadyResident))
        assertTrue(checkpoint.residentBytes(listOf("a", "c")) <= EDGES)

        val before = checkpoint.residentBytes()
        val all = checkpoint.warm()
        assertTrue(all.await(Duration.ofDays(1_000_000)))
        assertEquals(size, all.bytesRead + all.bytesAlreadyResident)
        assertCached(before, all.bytesAlreadyResident)
        assertEquals(listOf(true, false, false), listOf(all.isDone, all.isCancelled, all.isLimitedByMemory))
        assertEquals(1.0, all.progress)
        assertCached(size, checkpoint.residentBytes())
    }

    @Test
    fun `a rank warms its own slices`() = withCold("a", "b") { checkpoint ->
        val slices = listOf(checkpoint.loadTensorStorage("a").partition(0, 1, 2), checkpoint.loadTensorStorage("b").partition(1, 1, 2))
        checkpoint.warm(slices).await()
        assertCached(4 * MIB, checkpoint.residentBytes(slices))
        assertTrue(checkpoint.loadTensorStorage("a").partition(0, 0, 2).residentBytes() <= EDGES)
        checkpoint.evict(slices)
        assertTrue(slices[0].residentBytes() <= EDGES)
        Checkpoint.open(folder).use { other -> assertFailsWith<IllegalArgumentException> { other.warm(slices) } }
        assertMentions(assertFailsWith<UnknownTensorException> { checkpoint.warm(listOf("d")) }, "'d'")
    }

    @Test
    fun `an evicted tensor reads back correctly through a buffer that was out`() = withCold("a", "b", "c") { checkpoint ->
        val tensor = checkpoint.loadTensorStorageMapped("b")
        val floats = tensor.byteBuffer().asFloatBuffer()
        checkpoint.warm().await()
        assertTrue((0 until floats.limit()).all { floats[it] == it.toFloat() })
        tensor.evict()
        assertTrue(tensor.residentBytes() <= EDGES)
        assertCached(8 * MIB, checkpoint.residentBytes(listOf("a", "c")))
        assertTrue((0 until floats.limit()).all { floats[it] == it.toFloat() })
    }

    @Test
    fun `advice reaches the mapping`() = withCold("a", "b") { checkpoint ->
        fun flags() = Path.of("/proc/self/smaps").readLines().dropWhile {
            "${checkpoint.path}" !in it
        }.first { it.startsWith("VmFlags") }.split(" ")
        checkpoint.loadTensorStorageMapped("a").advise(Access.RANDOM)
        assertContains(flags(), "rr")
        checkpoint.advise(Access.SEQUENTIAL)
        assertContains(flags(), "sr")
        checkpoint.advise(Access.NORMAL)
        assertFalse("sr" in flags() || "rr" in flags())
    }

    @Test
    fun `waiting can time out or be interrupted, and cancelling ends it`() = endless().use { checkpoint ->
        val warming = checkpoint.warm()
        assertFalse(warming.await(Duration.ZERO))
        val waiter = Thread.currentThread()
        Thread {
            Thread.sleep(30)
            waiter.interrupt()
        }.start()
        assertFailsWith<InterruptedException> { warming.await() }
        assertFalse(warming.isCancelled)
        warming.cancel()
        warming.await()
        assertTrue(warming.isDone && warming.isCancelled && warming.progress < 1)
    }

    /** With one carrier, the second virtual thread runs only if the first gives that up while it waits. */
    object AwaitsOnVirtualThread {
        private fun startVirtual(task: Runnable) =
            Thread::class.java.getMethod("startVirtualThread", Runnable::class.java)(null, task) as Thread

        @JvmStatic
        fun main(arguments: Array<String>) = Checkpoint.open(Path.of(arguments[0]), OpenOptions().warmThreads(1)).use { checkpoint ->
            val warming = checkpoint.warm()
            startVirtual {
                startVirtual(warming::cancel)
                warming.await()
            }.join()
            println("cancelled: ${warming.isCancelled}")
        }
    }

    @Test
    fun `a virtual thread that waits lets the others run`() {
        assumeTrue(Runtime.version().feature() >= 21, "virtual threads need JDK 21")
        endless().close()
        val oneCarrier = listOf("-Djdk.virtualThreadScheduler.parallelism=1", "-Djdk.virtualThreadScheduler.maxPoolSize=1")
        assertEquals("cancelled: true", runInChildJvm(AwaitsOnVirtualThread::class, folder, flags = oneCarrier))
    }

    @Test
    @NeedsProc
    fun `closing cancels, and leaves no file open`() {
        val checkpoint = endless()
        val warming = checkpoint.warm()
        Thread(checkpoint::close).start()
        warming.await()
        assertTrue(warming.isCancelled && warming.progress < 1)
        assertFailsWith<IllegalStateException> { checkpoint.warm() }
        assertFailsWith<IllegalStateException> { checkpoint.evict() }
        assertTrue((1..500).any { Thread.sleep(10).let { descriptorsUnder(folder) + mappingsUnder(folder) == 0 } })
    }

    @Test
    fun `a failure reaches everyone who waits`() = withCold("a", "b") { checkpoint ->
        RandomAccessFile(checkpoint.path.toFile(), "rw").use { it.setLength(MIB) }
        val warming = checkpoint.warm()
        repeat(2) { assertMentions(assertFailsWith<IOException> { warming.await() }, "model.safetensors", "truncated") }
    }

    @Test
    fun `a stream reads ahead and evicts behind`() = withCold("a", "b", "c", "d", "e") { checkpoint ->
        val names = checkpoint.tensors.map { it.name }
        for ((position, tensor) in checkpoint.stream().readAhead(MIB).evictBehind().withIndex()) {
            val window = names.drop(position).take(2)
            val deadline = Instant.now().plusSeconds(30)
            while (checkpoint.residentBytes(window) < window.size * 4 * MIB && Instant.now() < deadline) Thread.sleep(10)
            assertCached(window.size * 4 * MIB, checkpoint.residentBytes(window))
            assertTrue(checkpoint.residentBytes(names - window.toSet()) <= 5 * EDGES)
            assertEquals(tensor.elementCount - 1f, tensor.toFloatArray().last())
        }
        assertTrue(checkpoint.residentBytes() <= 5 * EDGES)
        assertEquals(5, checkpoint.stream().evictBehind().count { it.toFloatArray()[1] == 1f })
        assertTrue(checkpoint.residentBytes() <= EDGES)
    }

    object LoadsOneTensor {
        @JvmStatic
        fun main(arguments: Array<String>) = try {
            val options = if (arguments.size > 1) OpenOptions().warmOnUse(WarmOnUse.OFF) else OpenOptions()
            Checkpoint.open(Path.of(arguments[0]), options).use { checkpoint ->
                checkpoint.evict()
                checkpoint.loadTensorStorage("a")
                println("resident ${checkpoint.residentBytes(listOf("b"))}")
            }
        } catch (refusal: IllegalArgumentException) {
            println(refusal.message)
        }
    }

    @Test
    fun `an option comes before a property, and that before the environment`() = withCold("a", "b") {
        fun run(variable: String, vararg flags: String, arguments: List<Any> = listOf(folder)) = runInChildJvm(
            LoadsOneTensor::class,
            *arguments.toTypedArray(),
            flags = flags.asList(),
            environment = mapOf("TENSORMAP_WARM" to variable, "TENSORMAP_DEBUG" to null),
        )
        fun residentIn(output: String) = output.lines().single { it.startsWith("resident ") }.substringAfter(' ').toLong()
        assertCached(4 * MIB, residentIn(run("shard")))
        assertEquals("resident 0", run("shard", "-Dtensormap.warm=shard", arguments = listOf(folder, "off")))
        val properties = listOf("warm=shard", "warm.threads=3", "warm.method=read", "debug=true")
        val log = run("off", *properties.map { "-Dtensormap.$it" }.toTypedArray())
        for (words in listOf("method Read, 3 threads", "were read")) assertContains(log, words)
        assertCached(4 * MIB, residentIn(log))
        assertContains(run("yes"), "TENSORMAP_WARM is 'yes'")
        assertContains(run("off", "-Dtensormap.warm.threads=-1"), "tensormap.warm.threads is '-1'")
    }
}
