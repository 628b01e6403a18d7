package dev.tensormap

import dev.tensormap.support.IS_EMULATED
import dev.tensormap.support.Stored
import dev.tensormap.support.Table
import dev.tensormap.support.collectUntil
import dev.tensormap.support.counting
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.Assumptions.assumeFalse
import org.junit.jupiter.api.condition.OS
import org.junit.jupiter.api.io.TempDir
import java.io.File
import java.lang.ref.WeakReference
import java.net.URLClassLoader
import java.nio.file.Path
import java.util.function.Consumer
import kotlin.io.path.createDirectories
import kotlin.io.path.createDirectory
import kotlin.io.path.exists
import kotlin.io.path.fileSize
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.name
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertTrue

/** What goes wrong on Windows and macOS unless care is taken. Nothing here needs Linux, so it runs everywhere. */
class LaptopTest {
    @TempDir lateinit var folder: Path

    @Test
    fun `every way of reading gives the same values from the guarded mapping`() {
        val file = Table.write(folder.resolve("model.safetensors"))
        for (method in listOf(ReadMethod.READ, ReadMethod.MAP, ReadMethod.AUTO)) {
            Checkpoint.open(file, OpenOptions().readMethod(method)).use { checkpoint ->
                val reader = Table.Reader(checkpoint.loadTensorStorage("t"))
                repeat(3) { reader.checkAll() }
                checkpoint.evict()
                repeat(Table.WAYS) { turn -> reader.check(100, 1, turn) }
            }
        }
    }

    @Test
    fun `warming covers each of two shards of one size and time`() {
        val model = folder.resolve("model").createDirectory()
        val source = writeSafetensors(folder.resolve("source"), counting("a", 1 shl 20), counting("b", 1 shl 20))
        CheckpointWriter.convert(source, model.resolve("model.safetensors"), WriteOptions().shardSizeInBytes(1))
        val shards = model.listDirectoryEntries("*.safetensors")
        for (shard in shards) shard.toFile().setLastModified(1_000_000_000_000)
        Checkpoint.open(model).use { checkpoint ->
            val warming = checkpoint.warm().apply { await() }
            assertEquals(shards.sumOf { it.fileSize() }, warming.bytesRead + warming.bytesAlreadyResident)
        }
    }

    @Test
    fun `a sharded model is converted in place while another reader has it open`() {
        val model = folder.resolve("model").createDirectory()
        val target = model.resolve("model.safetensors")
        val source = writeSafetensors(folder.resolve("source"), counting("a", 100), counting("b", 100))
        val sharded = WriteOptions().shardSizeInBytes(1).overwrite(true)
        CheckpointWriter.convert(source, target, sharded)
        val values = FloatArray(100) { it.toFloat() }

        Checkpoint.open(model).use { old ->
            val tensors = listOf("a", "b").map(old::loadTensorStorage)
            CheckpointWriter.convert(model, target, sharded.cast(DType.F16))
            for (tensor in tensors) assertContentEquals(values, tensor.toFloatArray())
        }
        Checkpoint.open(model).use { new ->
            assertEquals(listOf(DType.F16, DType.F16), new.tensors.map { it.dtype })
            assertContentEquals(values, new["b"].toFloatArray())
        }
        CheckpointWriter.convert(model, target, WriteOptions().overwrite(true))
        assertEquals(listOf("model.safetensors"), model.listDirectoryEntries().map { it.name }.filterNot { it.startsWith(".") })
    }

    @Test
    fun `replacing a model under a name that differs in case loses none of the new shards`() {
        val source = writeSafetensors(folder.resolve("source"), counting("a", 4), counting("b", 4))
        val model = folder.resolve("model").createDirectory()
        val sharded = WriteOptions().shardSizeInBytes(1).overwrite(true)
        CheckpointWriter.convert(source, model.resolve("MODEL.safetensors"), sharded)
        val index = CheckpointWriter.convert(source, model.resolve("model.safetensors"), sharded.cast(DType.F16))
        Checkpoint.open(index).use { checkpoint ->
            assertEquals(listOf(DType.F16, DType.F16), checkpoint.tensors.map { it.dtype })
            assertEquals(3f, checkpoint["b"].toFloatArray().last())
        }
    }

    @Test
    fun `a folder may have spaces and letters beyond ASCII in its name`() {
        // A URI spells the name whatever the locale.
        val named = Path.of(folder.toUri().resolve("mod%C3%A8le%20%E6%A8%A1%E5%9E%8B")).createDirectories()
        val source = writeSafetensors(named.resolve("source"), counting("w", 2, 2))
        val index = CheckpointWriter.convert(source, named.resolve("model.safetensors"), WriteOptions().shardSizeInBytes(1))
        assertTrue(index.exists())
        Checkpoint.open(named).use { checkpoint ->
            val product = FloatArray(2).also { checkpoint["w"].dotRows(floatArrayOf(1f, 10f), it) }
            assertContentEquals(floatArrayOf(10f, 32f), product)
            assertEquals(3f, checkpoint.loadTensorStorageMapped("w").byteBuffer().getFloat(12))
            assertEquals(named, checkpoint.folder)
        }
    }

    @Test
    fun `copies of the library do not pile up in the temporary folder`() {
        val file = writeSafetensors(folder.resolve("m"), counting("t", 10))
        val temporary = folder.resolve("temporary").createDirectory()
        repeat(3) { assertEquals("10.0", runInChildJvm(LoadingTest.Loader::class, file, flags = listOf("-Djava.io.tmpdir=$temporary"))) }
        assertEquals(if (OS.WINDOWS.isCurrentOs) 1 else 0, temporary.listDirectoryEntries("tensormap-*").size)
    }

    @Test
    fun `a class loader can be collected while its warming runs`() {
        assumeFalse(IS_EMULATED, "an emulated JVM takes seconds to log the first message, and holds the class meanwhile")
        val file = writeSafetensors(folder.resolve("m"), Stored("t", "U8", listOf(1L shl 30), 1L shl 30, emptyMap()))
        assertEquals("collected: true", runInChildJvm(UnloadsWhileWarming::class, file))
    }

    class Warmer : Consumer<Path> {
        override fun accept(file: Path) {
            Checkpoint.open(file, OpenOptions().warmThreads(1).warmMethod(WarmMethod.READ)).warm()
        }
    }

    object UnloadsWhileWarming {
        @Suppress("UNCHECKED_CAST")
        private fun warmInOwnLoader(file: Path): WeakReference<ClassLoader> {
            val urls = System.getProperty("java.class.path").split(File.pathSeparator).map { File(it).toURI().toURL() }
            return URLClassLoader(urls.toTypedArray(), ClassLoader.getPlatformClassLoader()).use { loader ->
                (loader.loadClass(Warmer::class.java.name).getConstructor().newInstance() as Consumer<Path>).accept(file)
                WeakReference(loader)
            }
        }

        @JvmStatic
        fun main(arguments: Array<String>) {
            val loader = warmInOwnLoader(Path.of(arguments[0]))
            val isCollected = collectUntil { loader.get() == null }
            // The JVM unloads the library some time after its loader, from another thread.
            repeat(10) {
                System.gc()
                Thread.sleep(50)
            }
            println("collected: $isCollected")
        }
    }
}
