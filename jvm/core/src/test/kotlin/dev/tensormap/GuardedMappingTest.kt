package dev.tensormap

import dev.tensormap.support.NeedsProc
import dev.tensormap.support.Table
import dev.tensormap.support.assertMentions
import dev.tensormap.support.mappingsUnder
import dev.tensormap.support.residentKilobytesOf
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.withFuseMount
import org.junit.jupiter.api.io.TempDir
import java.io.File
import java.io.IOException
import java.io.RandomAccessFile
import java.net.URLClassLoader
import java.nio.channels.FileChannel
import java.nio.file.Files
import java.nio.file.Path
import java.util.concurrent.CountDownLatch
import java.util.concurrent.Executors
import java.util.function.Function
import kotlin.io.path.createDirectory
import kotlin.io.path.createFile
import kotlin.io.path.deleteExisting
import kotlin.io.path.fileSize
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

/** Copying reads from the guarded mapping end in the right values or in an exception, whatever happens to the file. */
@NeedsProc
class GuardedMappingTest {
    @TempDir lateinit var folder: Path

    private val file by lazy { Table.write(folder.toRealPath().resolve("source").createDirectory().resolve("model.safetensors")) }

    /** Without the checks, arrays are pinned where the collector allows it. */
    private val unchecked = listOf("-XX:-CheckJNICalls")

    @Test
    fun `bytes are mapped when they are read again, unless the method says otherwise`() {
        fun mappingsAfterEachPass(method: ReadMethod) = Checkpoint.open(file, OpenOptions().readMethod(method)).use { checkpoint ->
            val reader = Table.Reader(checkpoint.loadTensorStorage("t"))
            List(2) {
                repeat(Table.ROWS) { row -> reader.check(row, 1, turn = row) }
                mappingsUnder(file)
            }
        }
        assertEquals(listOf(0, 0), mappingsAfterEachPass(ReadMethod.READ))
        assertEquals(listOf(1, 1), mappingsAfterEachPass(ReadMethod.MAP))
        assertEquals(listOf(0, 1), mappingsAfterEachPass(ReadMethod.AUTO))
        assertEquals(0, mappingsUnder(file))
    }

    @Test
    fun `the option overrides the property, which overrides the variable`() {
        val variable = mapOf("TENSORMAP_READ_METHOD" to "read")
        assertEquals("0 1", runInChildJvm(Chooser::class, file, environment = variable))
        assertEquals("1 1", runInChildJvm(Chooser::class, file, environment = variable, flags = listOf("-Dtensormap.read.method=auto")))
        assertEquals("0 1", runInChildJvm(Chooser::class, file, flags = listOf("-Dtensormap.read.method=read")))
    }

    object Chooser {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val file = Path.of(arguments[0])
            val mappings = listOf(OpenOptions(), OpenOptions().readMethod(ReadMethod.MAP)).map { options ->
                Checkpoint.open(file, options).use { checkpoint ->
                    repeat(3) { checkpoint.loadTensorStorage("t").toByteArray() }
                    mappingsUnder(file)
                }
            }
            println(mappings.joinToString(" "))
        }
    }

    @Test
    fun `evicting and closing free the pages that copying reads have mapped`() = openMapped(file).use { other ->
        fun readAll(checkpoint: Checkpoint) {
            // Any page fault of this thread can be taken for a wait for storage, which sends two more passes past the mapping.
            val isMapped = (1..20).any {
                checkpoint.loadTensorStorage("t").toByteArray()
                residentKilobytesOf(file) > Table.BYTES / 2000
            }
            assertTrue(isMapped)
        }
        openMapped(file).use { checkpoint ->
            readAll(checkpoint)
            readAll(other)
            checkpoint.evict()
            assertEquals(0, residentKilobytesOf(file))

            readAll(checkpoint)
            checkpoint.stream().evictBehind().forEach { it.toByteArray() }
            // The first page holds the header too.
            assertTrue(residentKilobytesOf(file) <= 64)
            readAll(checkpoint)
        }
        assertEquals(0, residentKilobytesOf(file))
    }

    @Test
    fun `a file that is cut before a read gives an exception`() {
        assertEquals("done", runInChildJvm(CutBefore::class, file, flags = unchecked))
    }

    object CutBefore {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val original = Path.of(arguments[0])
            val size = original.fileSize()
            val dataStart = size - Table.BYTES
            // At a page boundary, inside a page, one byte short of a row's end, and inside the last page.
            val cuts = listOf(300 * 4096L, 300 * 4096L + 1234, dataStart + 2L * 200 * Table.ROW_LENGTH - 1, size - 10)
            for (cut in cuts) {
                val lostRow = ((cut - dataStart) / 2 / Table.ROW_LENGTH).toInt()
                for (turn in 0 until Table.WAYS) {
                    withMappedCopy(original) { copy, tensor ->
                        val reader = Table.Reader(tensor)
                        truncate(copy, cut)
                        assertMentions(assertFailsWith<MalformedFileException> { reader.check(lostRow, 1, turn) }, "$copy", "truncated")
                        // What is left may belong to another file by now. The change is noticed within 10 ms.
                        Thread.sleep(10)
                        assertFailsWith<MalformedFileException> { reader.check(lostRow - 3, 3, turn) }
                        assertFailsWith<MalformedFileException> { tensor.narrow(1, Table.ROW_LENGTH - 8L, 8).toFloatArray() }
                    }
                }
            }
            println("done")
        }
    }

    @Test
    fun `a file that is cut while many threads read never gives them zeros`() {
        assertEquals("done", runInChildJvm(CutDuring::class, file, flags = unchecked))
    }

    object CutDuring {
        private const val THREADS = 6

        @JvmStatic
        fun main(arguments: Array<String>) {
            val executor = Executors.newFixedThreadPool(THREADS) { Thread(it).apply { isDaemon = true } }
            val random = Random(1)
            repeat(Integer.getInteger("rounds", 40)) { round ->
                val method = if (round % 4 == 3) ReadMethod.READ else ReadMethod.MAP
                withMappedCopy(Path.of(arguments[0]), method) { copy, tensor ->
                    val page = random.nextLong(200, 700) * 4096
                    val cut = if (round % 3 == 0) page else page + random.nextInt(1, 4096)
                    val lostRow = ((cut - (copy.fileSize() - Table.BYTES)) / 2 / Table.ROW_LENGTH).toInt()
                    val started = CountDownLatch(THREADS)
                    val failures = List(THREADS) { thread ->
                        // One reads a batch that is shared between threads. The others stay on the row that will be cut.
                        val count = if (thread == 0) 64 else 1
                        executor.submit<IOException> {
                            val reader = Table.Reader(tensor, count)
                            started.countDown()
                            assertFailsWith<IOException> { repeat(Int.MAX_VALUE) { reader.check(lostRow + 1 - count, count, it) } }
                        }
                    }
                    started.await()
                    Thread.sleep(2)
                    truncate(copy, cut)
                    for (failure in failures) assertMentions(failure.get(), "$copy", "truncated")
                }
            }
            println("done")
        }
    }

    @Test
    fun `a mount that starts to fail gives an exception, and the right values once it recovers`() =
        withFuseMount(file.parent, folder) { mount, control ->
            assertEquals("done", runInChildJvm(FailingMount::class, mount.resolve(file.fileName), control, flags = unchecked))
        }

    object FailingMount {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val file = Path.of(arguments[0])
            for (turn in 0 until Table.WAYS) {
                Checkpoint.open(file).use { checkpoint ->
                    checkpoint.evict()
                    // The guard touches the last page first. Once that is cached, the fault comes amid the decoding.
                    Table.Reader(checkpoint.loadTensorStorage("t")).check(Table.ROWS - 1, 1, turn)
                }
                TwoReaders(file).use { readers ->
                    readers.first.check(Table.ROWS - 1, 1, turn)
                    assertEquals(1, mappingsUnder(file))
                    val failing = Path.of(arguments[1], "fail").createFile()
                    assertMentions(assertFailsWith<IOException> { readers.second.check(100, 64, turn) }, "$file", "Input/output error")
                    assertEquals(0, mappingsUnder(file), "the handler maps zeros over the file")
                    failing.deleteExisting()
                    readers.second.checkAll()
                }
            }
            println("done")
        }
    }

    @Test
    fun `a SIGBUS that is not ours still reaches the JVM`() {
        assertEquals("java.lang.InternalError", runInChildJvm(ForeignFault::class, file))
    }

    object ForeignFault {
        @JvmStatic
        fun main(arguments: Array<String>) = withMappedCopy(Path.of(arguments[0])) { _, tensor ->
            println(faultInTheJvm(Path.of(arguments[0])).javaClass.name)
            Table.Reader(tensor).checkAll()
        }
    }

    @Test
    fun `two class loaders each keep their mapped reads, and survive a cut`() {
        assertEquals("done", runInChildJvm(TwoLoaders::class, file))
    }

    /** Reads a file through its own loader's classes, and returns a way to do so again. */
    class Client : Function<Path, Runnable> {
        override fun apply(file: Path): Runnable {
            val readers = TwoReaders(file)
            readers.first.checkAll()
            return Runnable { readers.second.checkAll() }
        }
    }

    object TwoLoaders {
        @JvmStatic
        @Suppress("UNCHECKED_CAST")
        fun main(arguments: Array<String>) {
            val original = Path.of(arguments[0])
            val urls = System.getProperty("java.class.path").split(File.pathSeparator).map { File(it).toURI().toURL() }
            val clients = List(2) {
                val loader = URLClassLoader(urls.toTypedArray(), ClassLoader.getPlatformClassLoader())
                loader.loadClass(Client::class.java.name).getConstructor().newInstance() as Function<Path, Runnable>
            }
            val files = List(3) { Files.copy(original, original.resolveSibling("copy-$it")) }
            val reads = clients.zip(files) { client, file -> client.apply(file) }
            for ((read, file) in reads.zip(files)) {
                assertEquals(1, mappingsUnder(file))
                truncate(file, 100_000)
                assertMentions(assertFailsWith<IOException> { read.run() }, "truncated")
                assertEquals(0, mappingsUnder(file), "the handler maps zeros over the file")
            }
            assertTrue(faultInTheJvm(original) is InternalError)

            val read = clients[0].apply(files[2])
            assertEquals(1, mappingsUnder(files[2]))
            read.run()
            println("done")
        }
    }
}

private fun openMapped(file: Path) = Checkpoint.open(file, OpenOptions().readMethod(ReadMethod.MAP))

/**
 * Two checkpoints that share the guarded mapping of [file]. Only a checkpoint's first read is sure to use the mapping:
 * after it, a page fault anywhere in the thread can be taken for a wait for storage. So [first] makes the mapping, and
 * [second] meets the damage.
 */
private class TwoReaders(file: Path) : AutoCloseable {
    private val checkpoints = List(2) { openMapped(file) }
    val first = Table.Reader(checkpoints[0].loadTensorStorage("t"))
    val second = Table.Reader(checkpoints[1].loadTensorStorage("t"))

    override fun close() = checkpoints.forEach(Checkpoint::close)
}

private fun truncate(file: Path, size: Long) = RandomAccessFile(file.toFile(), "rw").use { it.setLength(size) }

/** Lends [use] a copy of the [Table] that has been read once, so that its pages are mapped unless [method] forbids it. */
private fun withMappedCopy(original: Path, method: ReadMethod = ReadMethod.MAP, use: (Path, TensorStorage) -> Unit) {
    val copy = Files.copy(original, original.resolveSibling("copy"))
    Checkpoint.open(copy, OpenOptions().readMethod(method)).use { checkpoint ->
        val tensor = checkpoint.loadTensorStorage("t")
        tensor.toByteArray()
        assertEquals(if (method == ReadMethod.MAP) 1 else 0, mappingsUnder(copy))
        use(copy, tensor)
    }
    copy.deleteExisting()
}

/** What the JVM throws when it touches a mapping of its own past the end of the file. It may do so a little later. */
private fun faultInTheJvm(original: Path): Throwable {
    val copy = Files.copy(original, original.resolveSibling("mapped-by-the-jvm"))
    val buffer = FileChannel.open(copy).use { it.map(FileChannel.MapMode.READ_ONLY, 0, it.size()) }
    truncate(copy, 0)
    return assertFailsWith<Throwable> {
        repeat(100) {
            buffer.get(100_000)
            Thread.sleep(10)
        }
    }
}
