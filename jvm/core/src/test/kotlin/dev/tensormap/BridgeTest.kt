package dev.tensormap

import dev.tensormap.internal.jni.BRIDGE_VERSION
import dev.tensormap.internal.jni.NativeCheckpoint
import dev.tensormap.internal.jni.Platform
import dev.tensormap.support.assertMentions
import dev.tensormap.support.counting
import dev.tensormap.support.littleEndian
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.condition.EnabledOnOs
import org.junit.jupiter.api.condition.OS
import org.junit.jupiter.api.io.TempDir
import java.io.File
import java.net.URLClassLoader
import java.nio.file.Path
import java.util.concurrent.Callable
import java.util.concurrent.CyclicBarrier
import java.util.concurrent.Executors
import java.util.zip.ZipFile
import kotlin.io.path.createParentDirectories
import kotlin.io.path.readText
import kotlin.io.path.writeBytes
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertTrue

/** How the classes meet their native library, and who owns what crosses between them. */
class BridgeTest {
    @TempDir lateinit var folder: Path

    private fun loadWith(library: Path): Throwable =
        Error(runInChildJvm(LoadingTest.Loader::class, folder, flags = listOf("-Dtensormap.native.library=$library")))

    @Test
    @EnabledOnOs(OS.LINUX, disabledReason = "an edited library would lose its signature on macOS, and Windows keeps it locked")
    fun `a library with another version of the bridge is refused`() {
        val name = System.mapLibraryName("tensormap_jni")
        val bundled = checkNotNull(javaClass.getResource("/dev/tensormap/native/${Platform.current()}/$name")).readBytes()
        val library = folder.resolve(name)
        library.writeBytes(String(bundled, Charsets.ISO_8859_1).replace(BRIDGE_VERSION, "bridge 00000000").toByteArray(Charsets.ISO_8859_1))
        assertMentions(loadWith(library), "UnsatisfiedLinkError", "$library", "another version", "bridge 00000000")
    }

    @Test
    @EnabledOnOs(OS.LINUX, disabledReason = "it borrows a library that only the Linux JDK has under that name")
    fun `a library that states no version is refused`() {
        val library = Path.of(System.getProperty("java.home"), "lib", "libprefs.so")
        assertMentions(loadWith(library), "UnsatisfiedLinkError", "$library", "another version")
    }

    @Test
    fun `the library loads from a folder of classes too`() {
        val classpath = System.getProperty("tensormap.test.classpath").split(File.pathSeparator)
        val jar = classpath.single { File(it).name.matches(Regex("""tensormap-\d.*""")) }
        val classes = folder.resolve("classes")
        ZipFile(jar).use { zip ->
            for (entry in zip.entries().asSequence().filterNot { it.isDirectory }) {
                classes.resolve(entry.name).createParentDirectories().writeBytes(zip.getInputStream(entry).readBytes())
            }
        }
        val file = writeSafetensors(folder.resolve("m"), counting("t", 10))
        val urls = classpath.map { (if (it == jar) classes.toFile() else File(it)).toURI().toURL() }
        URLClassLoader(urls.toTypedArray(), ClassLoader.getPlatformClassLoader()).use { loader ->
            val client = loader.loadClass(LoadingTest.Client::class.java.name).getConstructor().newInstance()
            assertEquals(10f, client.javaClass.getMethod("apply", Path::class.java).invoke(client, file))
        }
    }

    @Test
    @EnabledOnOs(OS.LINUX, disabledReason = "it sets TMPDIR")
    fun `a program that opens no checkpoint gets the core's warnings`() {
        val log = runInChildJvm(SeeksInPacket::class, environment = mapOf("TMPDIR" to "${folder.resolve("absent")}"))
        assertMentions(Error(log), "WARNING", "temporary file")
    }

    /** Reading a compressed body backwards makes the core want a temporary file. */
    object SeeksInPacket {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val packet = Tenso.encode(TensorStorage.copyOf(FloatArray(1 shl 20), listOf(1L shl 20)), TensoOptions().compress(true))
            val tensor = Tenso.decode(packet).tensor
            for (sixteenth in 15L downTo 0) tensor.readFloats(sixteenth shl 16, FloatArray(1))
        }
    }

    @Test
    fun `a native that finds the heap full throws OutOfMemoryError`() {
        val file = writeSafetensors(folder.resolve("m"), counting("t", 4))
        assertEquals("safetensors", runInChildJvm(FillsHeap::class, file, flags = listOf("-Xmx16m", "-XX:+UseSerialGC")))
    }

    object FillsHeap {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val checkpoint = Checkpoint.open(Path.of(arguments[0]))
            val kept = ArrayList<ByteArray>(1 shl 20)
            try {
                // Only the native allocates.
                while (true) kept.add(NativeCheckpoint.dtypes())
            } catch (_: OutOfMemoryError) {
                kept.clear()
            }
            println(checkpoint.format)
        }
    }

    @Test
    fun `threads that race for the first native use of a tensor in memory get the same native object`() {
        val tensors = List(2000) { TensorStorage.copyOf(FloatArray(1), listOf(1)) }
        val barrier = CyclicBarrier(2)
        val racer = Callable {
            tensors.map { tensor ->
                barrier.await()
                tensor.handle.also { tensor.residentBytes() }
            }
        }
        val executor = Executors.newFixedThreadPool(2)
        val (first, second) = executor.invokeAll(listOf(racer, racer)).map { it.get() }
        executor.shutdown()
        assertTrue(first == second)
    }

    @Test
    fun `long lists can be read after their checkpoint is closed`() {
        val words = List(100) { "w$it" }
        val header = """{"__metadata__":{"ids":${List(100) { it }},"words":${words.map { "\"$it\"" }}}}"""
        val file = folder.resolve("m")
        file.writeBytes(littleEndian(longArrayOf(header.length.toLong())) + header.toByteArray())
        val metadata = Checkpoint.open(file).use { it.metadata }
        System.gc()
        assertEquals(99L, metadata.getLongs("ids")?.last())
        assertEquals(words, metadata.getStrings("words"))
    }

    @Test
    fun `opening a tensor loads none of the large classes of Kotlin's library, and no URL connection`() {
        val file = writeSafetensors(folder.resolve("m"), counting("t", 4, 4))
        val log = folder.resolve("classes.log")
        assertEquals("7.0", runInChildJvm(FirstRow::class, file, flags = listOf("-Xlog:class+load:file=\"$log\"")))
        val heavy = Regex("""kotlin\.\S*(Arrays|Collections|Maps|Sets|Strings|Ranges|Sequences|Lazy)Kt |\S*URLConnection """)
        assertEquals(emptyList(), heavy.findAll(log.readText()).map { it.value }.toList())
    }

    object FirstRow {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val row = FloatArray(4)
            Checkpoint.open(Path.of(arguments[0])).loadTensorStorageMapped("t").gatherRows(intArrayOf(1), row)
            println(row[3])
        }
    }
}
