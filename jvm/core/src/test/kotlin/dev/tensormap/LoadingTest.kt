package dev.tensormap

import dev.tensormap.support.NeedsProc
import dev.tensormap.support.assertMentions
import dev.tensormap.support.collectUntil
import dev.tensormap.support.counting
import dev.tensormap.support.inOwnLoader
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.condition.EnabledOnOs
import org.junit.jupiter.api.condition.OS
import org.junit.jupiter.api.io.TempDir
import java.net.URI
import java.nio.file.Path
import java.util.function.Function
import kotlin.io.path.createDirectory
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.readLines
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

/** Loading the native library, and the text that crosses to it. */
class LoadingTest {
    @TempDir lateinit var folder: Path

    /** Uses whichever copy of the library its own class loader has. */
    class Client : Function<Path, Float> {
        override fun apply(file: Path) = Checkpoint.open(file).use { checkpoint ->
            assertFailsWith<UnknownTensorException> { checkpoint.info("absent") }
            checkpoint.loadTensorStorageMapped("t").run { toFloatArray().last() + byteBuffer().getFloat(4) }
        }
    }

    @Test
    fun `several class loaders each load the library, and can be collected`() {
        val file = writeSafetensors(folder.resolve("m"), counting("t", 10))
        val loaders = List(2) { inOwnLoader<Function<Path, Float>>(Client::class) { assertEquals(10f, it.apply(file)) } }
        assertTrue(collectUntil { loaders.all { it.get() == null } })
        assertEquals(10f, Client().apply(file))
    }

    @Test
    @NeedsProc
    fun `class loaders share one copy of the library, whether or not the earlier ones are gone`() {
        val file = writeSafetensors(folder.resolve("m"), counting("t", 10))
        val temporary = folder.resolve("tmp").createDirectory()
        // The properties of another JVM name descriptors that mean nothing in this one.
        val flags = listOf("-Djava.io.tmpdir=$temporary", "-Dtensormap.native.descriptors=0 1 4 999 x ")
        assertEquals("1", runInChildJvm(Redeploys::class, file, flags = flags))
        assertEquals(emptyList(), temporary.listDirectoryEntries())
    }

    object Redeploys {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val kept = ArrayList<Any>()
            repeat(6) { round ->
                val loader = inOwnLoader<Function<Path, Float>>(Client::class) { client ->
                    assertEquals(10f, client.apply(Path.of(arguments[0])))
                    if (round % 2 == 1) kept += client
                }
                if (round % 2 == 0) assertTrue(collectUntil { loader.get() == null })
            }
            val mappings = Path.of("/proc/self/maps").readLines().filter { "tensormap_jni" in it }
            println(mappings.map { it.substringAfter('/') }.distinct().size)
        }
    }

    @Test
    fun `unpacking leaves nothing behind, and falls back to another folder`() {
        val file = writeSafetensors(folder.resolve("m"), counting("t", 10))
        val home = folder.resolve("home").createDirectory()
        val flags = listOf("-Djava.io.tmpdir=$file", "-Duser.home=$home")
        assertEquals(
            "10.0",
            runInChildJvm(Loader::class, file, flags = flags, environment = mapOf("XDG_RUNTIME_DIR" to null)).lines().last(),
        )
        if (!OS.WINDOWS.isCurrentOs) assertEquals(emptyList(), home.listDirectoryEntries())
    }

    @Test
    fun `a library that cannot be loaded names the properties that help`() {
        for (property in listOf("tensormap.native.tmpdir", "tensormap.native.library")) {
            val output = runInChildJvm(Loader::class, folder, flags = listOf("-D$property=${folder.resolve("absent")}"))
            assertMentions(Error(output), "UnsatisfiedLinkError", property, "absent")
        }
    }

    object Loader {
        @JvmStatic
        fun main(arguments: Array<String>) = println(runCatching { Client().apply(Path.of(arguments[0])) }.getOrElse { it })
    }

    @Test
    fun `names beyond the BMP survive, in order and in messages`() {
        val names = listOf("a\u0000", "🦊.weight", "～")
        val stored = names.map { counting(it.replace("\u0000", "\\u0000"), 1) }
        Checkpoint.open(writeSafetensors(folder.resolve("m"), *stored.toTypedArray())).use { checkpoint ->
            assertEquals(names, checkpoint.tensors.map { checkpoint.loadTensorStorageMapped(it.name).name })
            assertMentions(assertFailsWith<UnknownTensorException> { checkpoint.info("🦉.weight") }, "🦉.weight", "🦊.weight")
        }
    }

    @Test
    @EnabledOnOs(OS.LINUX, disabledReason = "only on Linux can a path be bytes that are no text")
    fun `a path that the locale cannot spell opens, UTF-8 or not`() {
        for (name in listOf("%F0%9F%A6%8A", "caf%E9")) {
            val uri = URI("${folder.toUri()}$name/")
            writeSafetensors(Path.of(uri).createDirectory().resolve("model.safetensors"), counting("t", 10))
            assertEquals("10.0 true", runInChildJvm(UriOpener::class, uri, environment = mapOf("LC_ALL" to "C", "LANG" to "C")))
        }
    }

    object UriOpener {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val folder = Path.of(URI(arguments[0]))
            println("${Client().apply(folder)} ${Checkpoint.open(folder).use { it.info("t").shard.parent == folder }}")
        }
    }
}
