package dev.tensormap

import dev.tensormap.support.SlowWhenEmulated
import dev.tensormap.support.Stored
import dev.tensormap.support.TELLS_WHAT_IS_CACHED
import dev.tensormap.support.counting
import dev.tensormap.support.descriptorsUnder
import dev.tensormap.support.littleEndian
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.condition.OS
import org.junit.jupiter.api.io.TempDir
import java.io.ByteArrayInputStream
import java.io.ByteArrayOutputStream
import java.net.URLClassLoader
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.file.Path
import java.util.concurrent.Callable
import java.util.concurrent.FutureTask
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.name
import kotlin.io.path.readBytes
import kotlin.io.path.writeBytes
import kotlin.reflect.KClass
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertIs

/** A call on a stack that is nearly full throws StackOverflowError, leaks nothing, and breaks nothing. */
class StackOverflowTest {
    @TempDir lateinit var folder: Path

    private fun run(program: KClass<*>): String {
        val root = folder.toRealPath()
        val integers = Stored("i", "I64", listOf(2), littleEndian(longArrayOf(7, 8)))
        writeSafetensors(root.resolve("model"), counting("t", 4, 4), counting("large", 1024, 1024), integers)
        val header = """{"__metadata__":{"ids":${List(100) { it }},"deep":${"[".repeat(60)}${"]".repeat(60)}}}"""
        root.resolve("nested").writeBytes(littleEndian(longArrayOf(header.length.toLong())) + header.toByteArray())
        // Most of the time would go to filling in stack traces. A collection would hide a leak.
        val flags = listOf("-Xss400k", "-XX:MaxJavaStackTraceDepth=12", "-Xmx512m", "-Xmn400m", "-XX:+UseSerialGC")
        return runInChildJvm(program, root, flags = flags).lines().last()
    }

    @Test
    fun `every call can be retried at each depth while an overflow unwinds`() = assertEquals("done", run(EveryCall::class))

    @Test
    @SlowWhenEmulated
    fun `endless recursion with a call at each level ends in StackOverflowError`() = assertEquals("done", run(EndlessRecursion::class))

    @Test
    fun `a thread with a small stack can use the library`() = assertEquals("done", run(SmallStack::class))

    object EndlessRecursion {
        private fun recurse(call: () -> Any): Int = call().let { recurse(call) + 1 }

        @JvmStatic
        fun main(arguments: Array<String>) {
            val file = Path.of(arguments[0], "model")
            Checkpoint.open(file).use { checkpoint ->
                val tensor = checkpoint.loadTensorStorage("t")
                val calls = listOf({ tensor.byteBuffer() }, { tensor.toFloatArray() }, { Checkpoint.open(file).close() })
                for (call in calls) assertFailsWith<StackOverflowError> { recurse(call) }
                assertEquals(15f, tensor.toFloatArray().last())
            }
            if (OS.LINUX.isCurrentOs) assertEquals(0, descriptorsUnder(file))
            println("done")
        }
    }

    object SmallStack {
        @JvmStatic
        fun main(arguments: Array<String>) {
            val read = FutureTask { Checkpoint.open(Path.of(arguments[0], "model")).use { it.loadTensorStorage("t").toFloatArray() } }
            Thread(null, read, "small", 200L shl 10).start()
            assertEquals(15f, read.get().last())
            println("done")
        }
    }

    /** The first attempts of each call are also its first use in this JVM, which loads and initialises classes. */
    object EveryCall {
        private var outcome: Any? = null

        private fun descend(call: Callable<*>) {
            try {
                descend(call)
            } catch (_: StackOverflowError) {
                outcome = call.call()
            }
        }

        /** Overflows the stack, and then tries [call] in each frame on the way back, until it fits. */
        @Suppress("UNCHECKED_CAST")
        private fun <T> retried(call: Callable<T>): T {
            descend(call)
            return outcome as T
        }

        @JvmStatic
        fun main(arguments: Array<String>) {
            val folder = Path.of(arguments[0])
            val file = folder.resolve("model")
            // The JDK opens each jar when it first searches it, and forgets one that it overflows in.
            ClassLoader.getSystemResource("absent")
            // There the class can load and then overflow as it is initialised, which docs/safety.md lists as a limit.
            if (OS.WINDOWS.isCurrentOs) Checkpoint.open(file).close()
            val checkpoint = retried { Checkpoint.open(file) }
            val tensor = retried { checkpoint.loadTensorStorageMapped("t") }
            reading(checkpoint, tensor)
            mapping(tensor)
            describing(checkpoint, tensor, folder)
            cutting(tensor)
            opening(checkpoint, tensor, file)
            caching(checkpoint, tensor)
            packets(tensor)
            writing(checkpoint, tensor, folder)
            assertEquals(15f, tensor.toFloatArray().last())
            retried { checkpoint.close() }
            if (OS.LINUX.isCurrentOs) assertEquals(0, descriptorsUnder(folder))
            println("done")
        }

        private fun reading(checkpoint: Checkpoint, tensor: TensorStorage) {
            val row = FloatArray(4)
            val direct = ByteBuffer.allocateDirect(16).order(ByteOrder.nativeOrder()).asFloatBuffer()
            retried { tensor.readFloats(4, row) }
            assertEquals(7f, row[3])
            retried { tensor.gatherRows(intArrayOf(2), row) }
            assertEquals(11f, row[3])
            retried { tensor.readFloats(12, direct.clear()) }
            assertEquals(15f, direct[3])
            retried { tensor.gatherRows(longArrayOf(0), direct.clear()) }
            assertEquals(3f, direct[3])
            val heap = FloatBuffer.wrap(row)
            retried { tensor.readFloats(4, heap.clear()) }
            assertEquals(7f, row[3])
            assertEquals(64, retried { tensor.toByteArray() }.size)
            assertEquals(15f, retried { tensor.floatChunks().iterator().next() }.last())

            val integers = retried { checkpoint.loadTensorStorage("i") }
            assertEquals(8L, retried { integers.toLongArray() }.last())
            assertEquals(8, retried { integers.toIntArray() }.last())

            val large = checkpoint.loadTensorStorage("large")
            val all = FloatArray(1024 * 1024)
            retried { large.readFloats(0, all) }
            assertEquals(all.size - 1f, all.last())
            val backwards = IntArray(1024) { 1023 - it }
            retried { large.gatherRows(backwards, all) }
            assertEquals(1023f, all.last())
        }

        private fun mapping(tensor: TensorStorage) {
            assertEquals(1f, retried { tensor.byteBuffer() }.getFloat(4))
            assertEquals(4, retried { tensor.byteBuffers(16) }.size)
            assertEquals(1f, retried { tensor.copyOnWriteBuffer() }.getFloat(4))
            assertIs<BufferHandle.FileBacked>(retried { tensor.buffer })
        }

        private fun describing(checkpoint: Checkpoint, tensor: TensorStorage, folder: Path) {
            val refusal = retried {
                try {
                    checkpoint.info("absent")
                } catch (refusal: UnknownTensorException) {
                    refusal
                }
            }
            assertIs<UnknownTensorException>(refusal)
            assertEquals("safetensors", retried { checkpoint.format })
            assertEquals(1, retried { checkpoint.shards }.size)
            assertEquals(true, retried { "t" in checkpoint })
            assertEquals("i", retried { checkpoint.tensors[0] }.name)
            assertEquals(16, retried { checkpoint.loadTensorStorage(checkpoint.info("t")) }.elementCount)
            assertEquals("t", retried { checkpoint.stream().iterator().next() }.name)
            assertEquals(0, retried { tensor.attributes }.size)
            assertEquals(0, retried { tensor.parts }.size)
            assertEquals(3, retried { checkpoint.verify() }.unverifiedCount)
            assertEquals(1, retried { tensor.verify() }.unverifiedCount)
            assertEquals(retried { checkpoint.contentDigest() }, checkpoint.contentDigest())

            val nested = folder.resolve("nested")
            val options = retried { OpenOptions().warmOnUse(WarmOnUse.OFF).warmMethod(WarmMethod.READ).readMethod(ReadMethod.MAP) }
            val metadata = retried { Checkpoint.open(nested, options).use { it.metadata } }
            assertEquals(99L, retried { metadata.getLongs("ids") }?.last())
        }

        private fun cutting(tensor: TensorStorage) {
            assertEquals(13f, retried { tensor.narrow(1, 1, 1).toFloatArray() }.last())
            assertEquals(7f, retried { tensor.select(0, 1) }.toFloatArray().last())
            assertEquals(2, retried { tensor.split(0, 1, 3) }.size)
            assertEquals(8, retried { tensor.partition(0, 1, 2) }.elementCount)
            assertEquals(listOf(2L, 8), retried { tensor.reshape(2, 8) }.shape)
            assertEquals(16, retried { tensor.unscaled() }.elementCount)
            val twice = listOf(tensor, tensor)
            assertEquals(32, retried { TensorStorage.concat(twice, 0) }.elementCount)
        }

        private fun opening(checkpoint: Checkpoint, tensor: TensorStorage, file: Path) {
            assertEquals(null, retried { checkpoint.config })
            assertEquals(3, retried { checkpoint.scope("").use { it.tensors } }.size)
            assertEquals(15f, retried { checkpoint.dequantized()["t"].toFloatArray() }.last())
            retried { tensor.transpose(0, 1).dotRows(FloatArray(4), FloatArray(4)) }
            val tensors = mapOf("u" to tensor)
            assertEquals(15f, retried { Checkpoint.of(tensors).use { it["u"].toFloatArray() } }.last())
            assertEquals(15f, retried { checkpoint.with(tensors).use { it["u"].toFloatArray() } }.last())
            assertEquals(64, retried { tensor.nativeBuffer() }.remaining())
            val bytes = ByteBuffer.wrap(file.readBytes())
            assertEquals(15f, retried { Checkpoint.open(bytes).use { it["t"].toFloatArray() } }.last())
            val loader = URLClassLoader(arrayOf(file.parent.toUri().toURL()), null)
            assertEquals(15f, retried { Checkpoint.openResource(loader, "model").use { it["t"].toFloatArray() } }.last())
        }

        private fun caching(checkpoint: Checkpoint, tensor: TensorStorage) {
            val names = listOf("t")
            val warming = retried { checkpoint.warm(names) }
            retried { warming.await() }
            assertEquals(true, retried { warming.isDone })
            retried { warming.cancel() }
            retried { tensor.warm() }.await()
            // Windows and qemu-user do not tell what is cached.
            if (TELLS_WHAT_IS_CACHED) assertEquals(64, retried { tensor.residentBytes() })
            retried { checkpoint.evict() }
            retried { tensor.advise(Access.RANDOM) }
            val stream = checkpoint.stream(names).readAhead(1).evictBehind().iterator()
            assertEquals("t", retried { stream.next() }.name)
            assertEquals(false, retried { stream.hasNext() })
        }

        private fun packets(tensor: TensorStorage) {
            val shape = listOf(2L, 1L)
            val copy = retried { TensorStorage.copyOf(floatArrayOf(5f, 6f), shape) }
            // This read calls back into the JVM.
            assertEquals(6f, retried { FloatArray(1).also { copy.gatherRows(intArrayOf(1), it) } }[0])

            val options = retried { TensoOptions().compress(true) }
            val plain = retried { Tenso.encode(tensor) }
            val compressed = retried { Tenso.encode(tensor, options) }
            assertEquals(16, retried { Tenso.info(plain) }.elementCount)
            assertEquals(15f, retried { Tenso.decode(plain).tensor.toFloatArray() }.last())
            assertEquals(15f, retried { Tenso.decode(compressed).tensor.toFloatArray() }.last())

            val sent = ByteArrayOutputStream()
            val writer = retried { TensoWriter(sent) }
            val bundle = mapOf("copy" to copy)
            retried { writer.write(tensor) }
            retried { writer.write(bundle) }
            val received = ByteArrayInputStream(sent.toByteArray())
            val reader = retried { TensoReader(received) }
            assertEquals(15f, retried { reader.read() }?.tensor?.toFloatArray()?.last())
            assertEquals(setOf("copy"), retried { reader.readReusingBuffer() }?.tensors?.keys)
            assertEquals(null, reader.read())
        }

        private fun writing(checkpoint: Checkpoint, tensor: TensorStorage, folder: Path) {
            val converted = folder.resolve("converted.zt")
            val written = folder.resolve("written.safetensors")
            val options = retried { WriteOptions().compress(true) }
            val shape = listOf(2L)
            retried {
                CheckpointWriter.create(written).use { writer ->
                    writer.write("t", tensor)
                    writer.write("f", shape, floatArrayOf(1f, 2f))
                    writer.begin("b", shape, DType.U8)
                    writer.append(byteArrayOf(3, 4))
                    writer.commit()
                }
            }
            assertEquals(listOf("b", "f", "t"), Checkpoint.open(written).use { it.tensors.map(TensorInfo::name) })
            retried { CheckpointWriter.convert(checkpoint, converted, options) }
            assertEquals(15f, retried { Checkpoint.open(converted).use { it.loadTensorStorage("t").toFloatArray() } }.last())
            assertEquals(setOf("model", "nested", converted.name, written.name), folder.listDirectoryEntries().map { it.name }.toSet())
        }
    }
}
