package dev.tensormap

import dev.tensormap.internal.jni.DTypeTable
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativeWriter
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.jni.WriteCallbacks
import dev.tensormap.internal.jni.utf8
import dev.tensormap.internal.jni.wire
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.lifetime.NativeHandle
import dev.tensormap.internal.read.Scratch
import dev.tensormap.internal.read.requireLittleEndian
import java.io.IOException
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.FloatBuffer
import java.nio.file.FileSystems
import java.nio.file.Path
import java.util.concurrent.locks.ReentrantLock
import kotlin.concurrent.withLock

/**
 * Writes a checkpoint a tensor at a time, in the format that its path's ending names.
 *
 * Each call has copied its values when it returns, so arrays and buffers can be reused, and no call needs more memory
 * for a larger tensor, except that a compressed member of a Tenso bundle is held until it is whole.
 *
 * Nothing shows under the target's name until [commit]; **[close] without it discards everything**.
 *
 * Values are row-major, and bytes are little-endian. A wrong size or a repeated name is an [IllegalArgumentException],
 * and a tensor that the format cannot hold is an [UnsupportedOperationException] that names the option to use; both
 * leave the writer usable. After a failure in the middle of a tensor, every call is an [IllegalStateException].
 *
 * Threads may share a writer, whose calls take turns. No other tensor may come between [begin] and the last [append].
 */
public class CheckpointWriter private constructor(
    private val handle: NativeHandle,
    private val options: WriteOptions,
    private val callbacks: WriteCallbacks,
) : AutoCloseable {
    private val lock = ReentrantLock()
    private var begun = DType.F32

    /**
     * Writes floats as [dtype]: F32, F16 or BF16, rounding to nearest even, or Q8_0, Q4_0, Q5_0, Q5_1, Q4_K, Q5_K or Q6_K, with
     * the bytes that ggml would give them. The default is [WriteOptions.cast], or else F32.
     *
     * A finite value that is too large for [dtype] is an [UnsupportedOperationException], and fails the writer. For ggml's types,
     * so are NaN and infinity.
     */
    @JvmOverloads
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, values: FloatArray, dtype: DType = options.floatTypeOf(name)): Unit =
        write(name, shape, FloatBuffer.wrap(values), dtype)

    /** Writes the buffer's remaining floats as [dtype], as [write] does with an array, and consumes them. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, values: FloatBuffer, dtype: DType = options.floatTypeOf(name)): Unit =
        inTurn { writer ->
            NativeWriter.beginFloats(writer, describe(name, shape, dtype), values.remaining().toLong())
            begun = dtype
            appendFloats(writer, values)
        }

    /** Writes an F64 tensor. */
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, values: DoubleArray): Unit =
        writeArray(name, shape, DType.F64, values.size, Double.SIZE_BYTES) { start, count -> asDoubleBuffer().put(values, start, count) }

    /** Writes an I64 tensor. */
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, values: LongArray): Unit =
        writeArray(name, shape, DType.I64, values.size, Long.SIZE_BYTES) { start, count -> asLongBuffer().put(values, start, count) }

    /** Writes an I32 tensor. */
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, values: IntArray): Unit =
        writeArray(name, shape, DType.I32, values.size, Int.SIZE_BYTES) { start, count -> asIntBuffer().put(values, start, count) }

    /** Writes a BOOL tensor. */
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, values: BooleanArray): Unit =
        writeArray(name, shape, DType.BOOL, values.size, 1) { start, count -> repeat(count) { put(it, if (values[start + it]) 1 else 0) } }

    /** Writes the bit patterns of a 16-bit [dtype], such as I16 or BF16. */
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, bits: ShortArray, dtype: DType) {
        require(dtype.blockBytes == Short.SIZE_BYTES) { "an element of $dtype is not 16 bits wide" }
        writeArray(name, shape, dtype, bits.size, Short.SIZE_BYTES) { start, count -> asShortBuffer().put(bits, start, count) }
    }

    /** Writes the bytes of any [dtype]. */
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, bytes: ByteArray, dtype: DType): Unit =
        write(name, shape, ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN), dtype)

    /**
     * Writes the buffer's remaining bytes as they lie, and consumes them. For elements wider than a byte, a writable buffer must
     * say that it is little-endian, since a big-endian one could hold either kind of bytes.
     */
    @Throws(IOException::class)
    public fun write(name: String, shape: List<Long>, bytes: ByteBuffer, dtype: DType): Unit = inTurn { writer ->
        requireLittleEndian(bytes, dtype)
        begin(writer, name, shape, dtype, bytes.remaining().toLong())
        appendBytes(writer, bytes)
    }

    /**
     * Copies a tensor, or a view of one, from any checkpoint, with its attributes. Nothing passes through the heap.
     * Any digest of it is checked first. If its file has been written over since it was opened, the writer fails with
     * an [IOException], here or at the commit.
     *
     * With a [cast][WriteOptions.cast], the codes of a quantised weight are refused, since they would pass for weights.
     *
     * A sparse tensor is made dense, unless it goes whole and uncast from one .zt file to another.
     */
    @Throws(IOException::class)
    public fun write(name: String, tensor: TensorStorage): Unit =
        inTurn { writer -> tensor.handle.use { NativeWriter.writeTensor(writer, utf8(name), it) } }

    /** Starts a tensor of any size, whose values come in chunks through [append]. It ends with its last byte. */
    @Throws(IOException::class)
    public fun begin(name: String, shape: List<Long>, dtype: DType): Unit = inTurn { begin(it, name, shape, dtype, givenBytes = -1) }

    /** Adds bytes to the tensor that was begun. They may end anywhere. */
    @Throws(IOException::class)
    public fun append(bytes: ByteArray): Unit = append(ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN))

    /** Adds the buffer's remaining bytes as they lie, and consumes them. Its byte order must be as for [write]. */
    @Throws(IOException::class)
    public fun append(bytes: ByteBuffer): Unit = inTurn { writer ->
        checkRoom(writer, bytes.remaining(), "bytes", NativeWriter.remainingBytes(writer))
        requireLittleEndian(bytes, begun)
        appendBytes(writer, bytes)
    }

    /** Adds values to the tensor that was begun, whose dtype must be one that [write] stores floats as. */
    @Throws(IOException::class)
    public fun append(values: FloatArray): Unit = append(FloatBuffer.wrap(values))

    /** Adds the buffer's remaining floats to the tensor that was begun, and consumes them. */
    @Throws(IOException::class)
    public fun append(values: FloatBuffer): Unit = inTurn { writer ->
        checkRoom(writer, values.remaining(), "values", NativeWriter.remainingFloats(writer))
        appendFloats(writer, values)
    }

    /**
     * Syncs the files, gives them their names and closes the writer. Whenever this fails or the process dies, the name
     * holds either the old checkpoint or the new one.
     *
     * @return the path that opens the checkpoint: that of the index, if there is one.
     */
    @Throws(IOException::class)
    public fun commit(): Path {
        // A commit that cannot start must not close the writer, which would discard everything.
        NativeLibrary.checkStack()
        return use { WireReader(lock.withLock { handle.use(NativeWriter::commit) }).path() }
    }

    /** Removes all that was written, unless it has been committed. It does not wait for a call that is running. */
    override fun close(): Unit = handle.lifetime.close()

    private inline fun <T> inTurn(call: (writer: Long) -> T): T {
        NativeLibrary.checkStack()
        return lock.withLock { callbacks.around { handle.useOnThisThread(call) } }
    }

    private fun begin(writer: Long, name: String, shape: List<Long>, dtype: DType, givenBytes: Long) {
        NativeWriter.begin(writer, describe(name, shape, dtype), givenBytes)
        begun = dtype
    }

    private fun describe(name: String, shape: List<Long>, dtype: DType) = wire {
        text(name)
        count(DTypeTable.rowOf(dtype).position)
        list(shape) { size ->
            require(size >= 0) { "tensor '$name': the shape $shape has a negative size" }
            long(size)
        }
    }

    /** Refuses a chunk as a whole, though it crosses in pieces. */
    private fun checkRoom(writer: Long, given: Int, unit: String, remaining: Long) {
        // Appending nothing fails if the writer has.
        Scratch.use { NativeWriter.appendBytes(writer, it.address, 0) }
        require(given <= remaining) { "$given more $unit were given, but the tensor that was begun lacks $remaining" }
    }

    private inline fun writeArray(
        name: String,
        shape: List<Long>,
        dtype: DType,
        size: Int,
        width: Int,
        fill: ByteBuffer.(start: Int, count: Int) -> Unit,
    ) = inTurn { writer ->
        begin(writer, name, shape, dtype, size.toLong() * width)
        inPieces(size, width) { scratch, start, count ->
            scratch.bytes.fill(start, count)
            NativeWriter.appendBytes(writer, scratch.address, count * width)
        }
    }

    // Even a direct buffer is copied, so that native code never touches memory that may be unmapped under it.
    private fun appendBytes(writer: Long, bytes: ByteBuffer) = inPieces(bytes.remaining(), 1) { scratch, _, count ->
        scratch.bytes.put(0, bytes, bytes.position(), count)
        NativeWriter.appendBytes(writer, scratch.address, count)
        bytes.position(bytes.position() + count)
    }

    private fun appendFloats(writer: Long, values: FloatBuffer) = inPieces(values.remaining(), Float.SIZE_BYTES) { scratch, _, count ->
        scratch.floats.put(0, values, values.position(), count)
        NativeWriter.appendFloats(writer, scratch.address, count)
        values.position(values.position() + count)
    }

    private inline fun inPieces(size: Int, width: Int, send: (Scratch, start: Int, count: Int) -> Unit) = Scratch.use { scratch ->
        var start = 0
        while (start < size) {
            val count = minOf(size - start, PIECE_BYTES / width)
            send(scratch, start, count)
            start += count
        }
    }

    public companion object {
        private const val PIECE_BYTES = 128 shl 10

        /**
         * Starts a checkpoint at [path], which ends in `.safetensors`, `.gguf`, `.zt` or `.tenso`. Its folder must exist.
         *
         * @throws java.nio.file.FileAlreadyExistsException unless [WriteOptions.overwrite] allows replacing it.
         * @throws IOException also while another writer has the same path.
         */
        @JvmStatic
        @JvmOverloads
        @Throws(IOException::class)
        public fun create(path: Path, options: WriteOptions = WriteOptions()): CheckpointWriter {
            NativeLibrary.checkStack()
            val request = request(path, options)
            val lifetime = Lifetime("the writer of $path is closed")
            val callbacks = WriteCallbacks(path, options)
            return lifetime.own(NativeWriter.create(request, callbacks)).closingOnFailure { CheckpointWriter(it, options, callbacks) }
        }

        /**
         * Writes the tensors and the metadata of [source] to [target], failing as [create] and [write] do.
         *
         * Every tensor is checked against the target's format before the first is copied, and against its digest as it
         * is copied. With [WriteOptions.overwrite], [target] may be the source's own path; [source] and its buffers then
         * go on showing the old bytes.
         *
         * [target] is a folder if it is one already, or does not end as weights do. It is created if need be, and gets standard
         * safetensors shards and every other file of the model, with the config made true of the new weights.
         *
         * A quantised weight stays together with its parts and its settings. A [cast][WriteOptions.cast] leaves those as they
         * are, unless it would turn the codes into floats: then [Checkpoint.dequantized] is written instead.
         *
         * A model with a config.json that is written to a .gguf file gets the names, the settings and the tokenizer that llama.cpp
         * needs, or is an [UnsupportedOperationException]. Such a file converts back to a folder that transformers loads.
         *
         * @return the path that opens the result: that of the index, if there is one.
         * @throws java.io.InterruptedIOException if this thread is interrupted before the last byte is copied. The target
         * is left as it was, and the thread stays interrupted.
         * @throws IOException also if a file of [source] is written over meanwhile.
         */
        @JvmStatic
        @JvmOverloads
        @Throws(IOException::class)
        public fun convert(source: Checkpoint, target: Path, options: WriteOptions = WriteOptions()): Path {
            NativeLibrary.checkStack()
            val callbacks = WriteCallbacks(target, options)
            val published = callbacks.around { source.handle.use { NativeWriter.convert(it, request(target, options), callbacks) } }
            return WireReader(published).path()
        }

        /**
         * Opens [source], converts it and closes it. If the same conversion was killed while it replaced its own source, this
         * finishes that one instead.
         */
        @JvmStatic
        @JvmOverloads
        @Throws(IOException::class)
        public fun convert(source: Path, target: Path, options: WriteOptions = WriteOptions()): Path =
            resume(source, target, options) ?: Checkpoint.open(source).use { convert(it, target, options) }

        private fun resume(source: Path, target: Path, options: WriteOptions): Path? {
            NativeLibrary.checkStack()
            if (source.fileSystem != FileSystems.getDefault()) return null
            val callbacks = WriteCallbacks(target, options)
            val finished = WireReader(callbacks.around { NativeWriter.resume(wire { path(source) }, request(target, options), callbacks) })
            return finished.list { finished.path() }.singleOrNull()
        }

        private fun request(path: Path, options: WriteOptions) = wire {
            path(path)
            options.writeTo(this)
        }
    }
}
