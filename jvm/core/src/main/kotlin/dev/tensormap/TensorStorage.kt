package dev.tensormap

import dev.tensormap.internal.countingIterator
import dev.tensormap.internal.jni.MetadataWire
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.jni.NativeRead
import dev.tensormap.internal.jni.NativeTensor
import dev.tensormap.internal.jni.NativeVerify
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.jni.selectTensors
import dev.tensormap.internal.jni.wire
import dev.tensormap.internal.jni.withNativeList
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.lifetime.NativeHandle
import dev.tensormap.internal.read.Description
import dev.tensormap.internal.read.MAX_ALIGNED_BYTES
import dev.tensormap.internal.read.MAX_ARRAY
import dev.tensormap.internal.read.Memory
import dev.tensormap.internal.read.TensorAccess
import dev.tensormap.internal.read.allocateAligned
import dev.tensormap.internal.read.littleEndianBuffer
import dev.tensormap.internal.read.requireLittleEndian
import dev.tensormap.internal.tenso.decodeInCore
import java.io.IOException
import java.nio.ByteBuffer
import java.nio.FloatBuffer
import java.util.Collections

/**
 * A tensor of any size, or a view of one. It holds no data and needs no closing, and threads may share it.
 *
 * The `byteBuffer` calls copy nothing. Their buffers stay correct for as long as they are reachable, even after the
 * checkpoint is closed, provided that nobody truncates the file: touching a truncated mapping kills the JVM, as with
 * `FileChannel.map`. All other calls copy. Any call fails with an [IOException] once the file has been cut or written over,
 * and with a [DigestMismatchException] if it finds damage: see [OpenOptions.verifyOnLoad]. An interrupt ends a long call with an
 * `InterruptedIOException`, and leaves the thread interrupted.
 *
 * A tensor from [wrap], [copyOf] or a Tenso packet lies in memory instead of a file. Its `byteBuffer` calls give views
 * of that memory, which are direct if it is, and it has no copy-on-write buffer.
 *
 * A range or a row outside the tensor or the destination is an [IndexOutOfBoundsException], thrown before anything is
 * written. What cannot be mapped or decoded is an [UnsupportedOperationException] that says why. So is reading the codes
 * of a quantisation scheme as floats, or multiplying by them: see [Checkpoint.dequantized] and [unscaled]. Once the checkpoint
 * is closed, every call but the plain properties is an [IllegalStateException].
 */
public class TensorStorage private constructor(
    private val description: Description,
    /** Its bytes, if they lie in one piece of a JVM buffer. */
    internal val memory: Memory?,
    /** A tensor in memory makes this when it first needs it, and only once: its lifetime is the tensor's identity. */
    @Volatile private var madeAccess: TensorAccess?,
) {
    private constructor(access: TensorAccess) : this(access.description, access.memory, access)
    internal constructor(handle: NativeHandle) : this(TensorAccess(handle))
    internal constructor(description: Description, memory: Memory) : this(description, memory, null)

    private val access get() = madeAccess ?: makeAccess()
    internal val handle: NativeHandle get() = access.handle
    private val reader get() = access.reader
    private val mapper get() = access.mapper
    internal val isInOnePiece: Boolean get() = memory != null || isFileBacked

    /** Where its bytes lie: a [BufferHandle.FileBacked] if it [isFileBacked]. */
    public val buffer: BufferHandle get() = if (memory != null) BufferHandle.NotFileBacked(sizeInBytes) else access.buffer

    /** Its name in the checkpoint. A view keeps the name, and a part is named by its role. */
    public val name: String get() = description.name

    /** How its elements are stored. */
    public val dtype: DType get() = description.dtype

    /** Its dimensions in elements, outermost first. A scalar has none. */
    public val shape: List<Long> get() = description.shape

    /** The product of the shape. */
    public val elementCount: Long get() = description.elementCount

    /** The size of its row-major bytes, however they are stored. */
    public val sizeInBytes: Long get() = description.sizeInBytes

    /** Whether its bytes lie in one range of a file, row-major and little-endian, so that they can be mapped. */
    public val isFileBacked: Boolean get() = buffer is BufferHandle.FileBacked

    /** What the file records about this tensor besides its dtype and shape. */
    public val attributes: Metadata
        get() = handle.use { tensor -> MetadataWire.read(NativeTensor.attributes(tensor)) { NativeTensor.longAttributeLists(tensor) } }

    /** The arrays that a sparse, dequantised or specially laid out tensor is made of, by their roles. Other tensors have none. */
    public val parts: Map<String, TensorStorage> get() = several(NativeTensor::parts).associateBy { it.name }

    /**
     * The number of indices of [axis], as an Int.
     *
     * @throws IllegalArgumentException if there is no such axis.
     * @throws UnsupportedOperationException if the number is not an Int. [shape] has it then.
     */
    public fun size(axis: Int): Int {
        require(axis >= 0 && axis < shape.size) { "tensor '$name': the shape $shape has no axis $axis" }
        val size = description.sizeOf(axis)
        if (size <= Int.MAX_VALUE) return size.toInt()
        throw UnsupportedOperationException("tensor '$name': axis $axis has $size indices, which is not an Int; use shape")
    }

    /**
     * All its bytes as a direct, read-only, little-endian buffer, without a copy. Quantised blocks are as stored.
     *
     * @throws UnsupportedOperationException at 2 GiB or more, which no ByteBuffer holds.
     */
    @Throws(IOException::class)
    public fun byteBuffer(): ByteBuffer =
        byteBuffer(0, fitting(sizeInBytes, "bytes", "byteBuffers(), byteBuffer(byteOffset, length), readFloats or gatherRows"))

    /** [length] of its bytes from [byteOffset], as a direct, read-only, little-endian buffer, without a copy. */
    @Throws(IOException::class)
    public fun byteBuffer(byteOffset: Long, length: Int): ByteBuffer =
        memory?.readOnly(byteOffset, length) ?: mapper.readOnly(byteOffset, length)

    /** All its bytes, without a copy, in as few windows under 2 GiB as end on row boundaries. There is at least one. */
    @Throws(IOException::class)
    public fun byteBuffers(): List<ByteBuffer> = byteBuffers(Int.MAX_VALUE)

    /**
     * All its bytes, without a copy, in windows of at most [maxBytes]. All but the last have the same size, and end
     * on a row of the first axis whose rows fit.
     */
    @Throws(IOException::class)
    public fun byteBuffers(maxBytes: Int): List<ByteBuffer> {
        require(maxBytes > 0) { "maxBytes is $maxBytes, but must be positive" }
        return mapper.windows(maxBytes)
    }

    /**
     * All its bytes as a direct, writable, little-endian buffer on a private mapping, for native code that may write
     * to its input. A page is copied when it is first written; the file and all other buffers never change. The
     * mapping lasts while the buffer is reachable.
     *
     * @throws UnsupportedOperationException if it is not file-backed, or at 2 GiB or more.
     */
    @Throws(IOException::class)
    public fun copyOnWriteBuffer(): ByteBuffer =
        copyOnWriteBuffer(0, fitting(sizeInBytes, "bytes", "copyOnWriteBuffer(byteOffset, length)"))

    /** [length] of its bytes from [byteOffset], as a direct, writable, little-endian buffer on a private mapping. */
    @Throws(IOException::class)
    public fun copyOnWriteBuffer(byteOffset: Long, length: Int): ByteBuffer = mapper.copyOnWrite(byteOffset, length)

    /**
     * All its bytes as a direct, writable, little-endian buffer that is aligned for its dtype, to hand to a native library. It is a
     * [copyOnWriteBuffer] where the file allows that, and otherwise a copy. Writing to it changes nothing else.
     *
     * @throws UnsupportedOperationException at 2 GiB or more.
     */
    @Throws(IOException::class)
    public fun nativeBuffer(): ByteBuffer {
        NativeLibrary.checkStack()
        val length = fitting(sizeInBytes, "bytes", "copyOnWriteBuffer(byteOffset, length)", MAX_ALIGNED_BYTES)
        val place = buffer
        if (length > 0 && place is BufferHandle.FileBacked && place.fileOffset % minOf(dtype.blockBytes.takeLowestOneBit(), 16) == 0L) {
            try {
                return copyOnWriteBuffer(0, length)
            } catch (_: UnsupportedOperationException) {
                // Its file system refuses mappings.
            }
        }
        return allocateAligned(length).also { readBytes(0, it) }.flip()
    }

    /** Copies [length] of its row-major, little-endian bytes from [byteOffset]. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun readBytes(byteOffset: Long, dst: ByteArray, dstOffset: Int = 0, length: Int = dst.size - dstOffset) {
        memory?.readBytes(byteOffset, dst, dstOffset, length) ?: reader.read(NativeRead.BYTES, byteOffset, dst, dst.size, dstOffset, length)
    }

    /** Fills the rest of [dst] with its bytes from [byteOffset], and advances the buffer's position. */
    @Throws(IOException::class)
    public fun readBytes(byteOffset: Long, dst: ByteBuffer) {
        memory?.readBytes(byteOffset, dst) ?: reader.read(NativeRead.BYTES, byteOffset, dst)
    }

    /**
     * Decodes [count] elements from [elementOffset], which may lie inside a quantised block. F64 and wide integers
     * round to the nearest float. Complex and F6 dtypes cannot be read this way.
     */
    @JvmOverloads
    @Throws(IOException::class)
    public fun readFloats(elementOffset: Long, dst: FloatArray, dstOffset: Int = 0, count: Int = dst.size - dstOffset) {
        if (memory?.copyFloats(elementOffset, dst, dstOffset, count) == true) return
        reader.read(NativeRead.FLOATS, elementOffset, dst, dst.size, dstOffset, count)
    }

    /**
     * Fills the rest of [dst] with its elements from [elementOffset], and advances the buffer's position. A direct
     * buffer in native byte order is fastest, since it is decoded into; its memory must not be freed during the call.
     */
    @Throws(IOException::class)
    public fun readFloats(elementOffset: Long, dst: FloatBuffer) {
        reader.read(NativeRead.FLOATS, elementOffset, dst)
    }

    /** Reads [count] elements of an integer or BOOL tensor exactly. A U64 above `Long.MAX_VALUE` is refused. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun readLongs(elementOffset: Long, dst: LongArray, dstOffset: Int = 0, count: Int = dst.size - dstOffset) {
        reader.read(NativeRead.LONGS, elementOffset, dst, dst.size, dstOffset, count)
    }

    /** Reads [count] elements of an integer or BOOL tensor exactly. A value that is not an Int is refused. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun readInts(elementOffset: Long, dst: IntArray, dstOffset: Int = 0, count: Int = dst.size - dstOffset) {
        reader.read(NativeRead.LONGS, elementOffset, dst, dst.size, dstOffset, count)
    }

    /**
     * Decodes the given [rows] of the first axis to floats, one after another, into [dst] from [dstOffset].
     *
     * Pass a whole batch at once: rows that are not cached are then fetched from storage together.
     */
    @JvmOverloads
    @Throws(IOException::class)
    public fun gatherRows(rows: IntArray, dst: FloatArray, dstOffset: Int = 0) {
        reader.gather(rows, rows.size, dst, dstOffset)
    }

    /** Decodes [rows] that are numbered with Longs into [dst] from [dstOffset]. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun gatherRows(rows: LongArray, dst: FloatArray, dstOffset: Int = 0) {
        reader.gather(rows, rows.size, dst, dstOffset)
    }

    /** Decodes the given [rows] of the first axis to floats at the position of [dst], and advances it. */
    @Throws(IOException::class)
    public fun gatherRows(rows: IntArray, dst: FloatBuffer) {
        reader.gather(rows, rows.size, dst)
    }

    /** Decodes [rows] that are numbered with Longs at the position of [dst], and advances it. */
    @Throws(IOException::class)
    public fun gatherRows(rows: LongArray, dst: FloatBuffer) {
        reader.gather(rows, rows.size, dst)
    }

    /** The given [rows] of the first axis as floats, one after another, in a new array. */
    @Throws(IOException::class)
    public fun gatherRows(rows: IntArray): FloatArray =
        description.newFloats(rows.size, description.elementsFrom(1)).also { gatherRows(rows, it) }

    /**
     * Multiplies this matrix by [x], which has a float for each column: result `r` is row `r` times [x]. If [x] holds several
     * vectors, one after another, the new array holds their results one after another.
     *
     * It works on any real dtype, layout and view, and on dequantised weights. [Precision] bounds the error. It uses up to
     * [OpenOptions.threads] threads, and the result does not depend on how many. A batch is much faster than its vectors one at a
     * time, and its results may differ from theirs within that bound.
     *
     * @throws IllegalArgumentException if this is not a matrix, or [x] is not a whole number of vectors.
     */
    @Throws(IOException::class)
    public fun dotRows(x: FloatArray): FloatArray = access.multiplier.toNewArray(x)

    /**
     * Multiplies this matrix by the one vector [x], into [dst]. It allocates nothing on the heap.
     *
     * @throws IllegalArgumentException unless [x] has a float for each column and [dst] one for each row. Nothing is written.
     */
    @Throws(IOException::class)
    public fun dotRows(x: FloatArray, dst: FloatArray) {
        access.multiplier.oneVector(x, dst)
    }

    /**
     * Multiplies this matrix by the first [count] vectors of [x], and puts their results one after another at the start of [dst].
     * The arrays may be longer than needed.
     *
     * @throws IllegalArgumentException if an array is too short. Nothing is written.
     */
    @Throws(IOException::class)
    public fun dotRows(x: FloatArray, dst: FloatArray, count: Int) {
        access.multiplier.allRows(x, dst, count)
    }

    /**
     * Multiplies this matrix by [count] vectors from the position of [x], which does not move. It puts their results at the position
     * of [dst], and advances that. The buffers may overlap.
     *
     * A direct buffer in native byte order is used without a copy; its memory must not be freed during the call.
     *
     * @throws IllegalArgumentException if too few floats remain in a buffer. Nothing is written.
     */
    @Throws(IOException::class)
    public fun dotRows(x: FloatBuffer, dst: FloatBuffer, count: Int) {
        access.multiplier.allRows(x, dst, count)
    }

    /**
     * Multiplies [rowCount] rows from [firstRow] by [count] vectors. The vectors start at [xOffset] and the results at
     * [dstOffset], and the arrays may be longer than needed.
     */
    @JvmOverloads
    @Throws(IOException::class)
    public fun dotRows(firstRow: Long, rowCount: Int, x: FloatArray, xOffset: Int, dst: FloatArray, dstOffset: Int, count: Int = 1) {
        access.multiplier.someRows(firstRow, rowCount, x, xOffset, dst, dstOffset, count)
    }

    /** All its elements, as [readFloats] gives them, in a new array. */
    @Throws(IOException::class)
    public fun toFloatArray(): FloatArray =
        FloatArray(fitting(elementCount, "elements", "readFloats, gatherRows or floatChunks", MAX_ARRAY)).also {
            readFloats(0, it)
        }

    /** All its elements, as [readLongs] gives them, in a new array. */
    @Throws(IOException::class)
    public fun toLongArray(): LongArray = LongArray(fitting(elementCount, "elements", "readLongs", MAX_ARRAY)).also { readLongs(0, it) }

    /** All its elements, as [readInts] gives them, in a new array. */
    @Throws(IOException::class)
    public fun toIntArray(): IntArray = IntArray(fitting(elementCount, "elements", "readInts", MAX_ARRAY)).also { readInts(0, it) }

    /** All its bytes, as [readBytes] gives them, in a new array. */
    @Throws(IOException::class)
    public fun toByteArray(): ByteArray = ByteArray(fitting(sizeInBytes, "bytes", "readBytes or byteBuffers", MAX_ARRAY)).also {
        readBytes(0, it)
    }

    /**
     * All its elements as floats, in new arrays of [chunkElements] each, but for a shorter last one. A chunk is read
     * when the iteration reaches it, so a step can throw what [readFloats] throws.
     */
    @JvmOverloads
    public fun floatChunks(chunkElements: Int = 1 shl 16): IterableSequence<FloatArray> {
        require(chunkElements > 0) { "chunkElements is $chunkElements, but must be positive" }
        handle.lifetime.checkOpen()
        return object : IterableSequence<FloatArray> {
            override fun iterator() = countingIterator(-Math.floorDiv(-elementCount, chunkElements)) { chunk ->
                if (chunk == 0L) handle.use(NativeTensor::prepareWholeRead)
                val offset = chunk * chunkElements
                FloatArray(minOf(chunkElements.toLong(), elementCount - offset).toInt()).also { readFloats(offset, it) }
            }
        }
    }

    /**
     * A view of the [length] indices of [axis] from [start]. Making it reads nothing. It is file-backed if it is
     * contiguous in the file; otherwise its reads fetch only its own bytes.
     *
     * @throws IllegalArgumentException if there is no such axis, or the cut falls inside a quantised block.
     */
    public fun narrow(axis: Int, start: Long, length: Long): TensorStorage = one { NativeTensor.narrow(it, checked(axis), start, length) }

    /** A view of one [index] of [axis], without that axis: an expert of a stacked tensor, say. See [narrow]. */
    public fun select(axis: Int, index: Long): TensorStorage = one { NativeTensor.select(it, checked(axis), index) }

    /** Consecutive views of the given [sizes], which must add up to the size of [axis]: fused Q, K and V, say. See [narrow]. */
    public fun split(axis: Int, vararg sizes: Long): List<TensorStorage> {
        NativeLibrary.checkStack()
        require(sizes.all { it >= 0 }) { "the sizes ${sizes.asList()} include a negative one" }
        return several { tensor -> NativeTensor.split(tensor, checked(axis), wire { list(sizes.asList()) { long(it) } }) }
    }

    /**
     * A view of the share of [axis] that belongs to [rank], counted from zero, among [worldSize] ranks. Where the axis
     * does not divide evenly, the first ranks get one index more, as in `torch.tensor_split`. See [narrow].
     */
    public fun partition(axis: Int, rank: Int, worldSize: Int): TensorStorage {
        require(rank in 0 until worldSize) { "rank $rank is not among $worldSize ranks" }
        return one { NativeTensor.partition(it, checked(axis), rank, worldSize) }
    }

    /**
     * A view with two axes swapped: a weight that is stored as `[inputs, outputs]`, say. It is not file-backed, unless the swap
     * leaves the elements in the same order. [dotRows] on it still reads them in the order in which they are stored.
     *
     * If the swap would move the elements of a block apart, as with the last axis of Q4_0 or F4, the view's dtype is F32.
     *
     * @throws IllegalArgumentException if there is no such axis.
     */
    public fun transpose(axisA: Int, axisB: Int): TensorStorage = one { NativeTensor.transpose(it, checked(axisA), checked(axisB)) }

    /**
     * A view of the same elements, in row-major order, in another [shape]. It is file-backed if this tensor is.
     *
     * @throws IllegalArgumentException if [shape] has a negative size, or another number of elements.
     */
    public fun reshape(vararg shape: Long): TensorStorage {
        NativeLibrary.checkStack()
        require(shape.all { it >= 0 }) { "tensor '$name': the shape ${shape.asList()} has a negative size" }
        return one { tensor -> NativeTensor.reshape(tensor, wire { list(shape.asList()) { long(it) } }) }
    }

    /**
     * A view that reads quantised codes as the numbers that are stored, without their scales. These are not the weights,
     * which [Checkpoint.dequantized] gives. Any other tensor reads as it did.
     */
    public fun unscaled(): TensorStorage = one(NativeTensor::unscaled)

    /** Reads its stored bytes and compares them with their digests, as [Checkpoint.verify] does. A view checks its whole tensor. */
    @Throws(IOException::class)
    public fun verify(): Verification {
        val tensor = memory?.checksummedPacket?.let { decodeInCore(it)[0] } ?: this
        return Verification(WireReader(tensor.handle.use(NativeVerify::tensor)))
    }

    /** Starts reading its stored bytes into the page cache. A view of a compressed or sparse tensor warms all of that. */
    @Throws(IOException::class)
    public fun warm(): Warming = selection().warm()

    /**
     * Frees the pages of the page cache that hold only its bytes. Buffers stay correct, and are read again when touched.
     * Pages that anything but this checkpoint has mapped stay cached. Windows cannot free them, so there they only leave
     * this process's working set.
     */
    @Throws(IOException::class)
    public fun evict(): Unit = selection().evict()

    /**
     * How many of its stored bytes are in the page cache. Linux hides that from a process that neither owns the file nor
     * may write to it; the answer is then estimated from a sample of pages.
     *
     * @throws UnsupportedOperationException on Windows, and where the file cannot be mapped.
     */
    @Throws(IOException::class)
    public fun residentBytes(): Long = selection().residentBytes()

    /**
     * Says how its buffers will be touched. That is a hint to the system, which does nothing on Windows. [Access.RANDOM] also
     * stops [WarmOnUse.AUTO] from warming it.
     */
    public fun advise(access: Access): Unit = selection().advise(access)

    override fun toString(): String = description.toString()

    private fun makeAccess(): TensorAccess {
        NativeLibrary.checkStack()
        val memory = checkNotNull(memory)
        return synchronized(memory) { madeAccess ?: TensorAccess.over(description, memory.bytes).also { madeAccess = it } }
    }

    private fun selection() = selectTensors(handle, Collections.singletonList(this))

    internal fun checkMappable() = mapper.checkMappable()

    /** Checks its digests, so that damage gets no fresh checksum in a packet. */
    internal fun prepareCopy() {
        if (memory?.isChecked != true) handle.use(NativeTensor::prepareCopy)
    }

    private fun checked(axis: Int): Int = axis.also { require(it >= 0) { "tensor '$name': the shape $shape has no axis $axis" } }

    private fun fitting(count: Long, unit: String, alternatives: String, limit: Int = Int.MAX_VALUE): Int {
        if (memory == null) handle.lifetime.checkOpen()
        if (count <= limit) return count.toInt()
        throw UnsupportedOperationException("tensor '$name' has $count $unit, more than an array or a buffer holds; use $alternatives")
    }

    private inline fun one(crossinline make: (tensor: Long) -> Long) = handle.use { TensorStorage(handle.lifetime.own(make(it))) }

    private inline fun several(crossinline make: (tensor: Long) -> Long): List<TensorStorage> = handle.use { tensor ->
        val tensors = make(tensor)
        try {
            List(NativeTensor.count(tensors)) { position -> one { NativeTensor.item(tensors, position) } }
        } finally {
            NativeMemory.free(tensors)
        }
    }

    public companion object {
        /**
         * A view of [parts] side by side along [axis]. They may be views themselves, and of different checkpoints, which must stay
         * open. It has the name of the first, and is not file-backed. Rows and products go straight to the parts, so a table that
         * is split by rows over shards is as quick as a whole one. If any part holds quantised codes, so does the result.
         *
         * @throws IllegalArgumentException unless there are parts, and they have one dtype, agree on every other axis, and meet at
         *   the edges of quantised blocks.
         */
        @JvmStatic
        public fun concat(parts: List<TensorStorage>, axis: Int): TensorStorage {
            NativeLibrary.checkStack()
            val all = ArrayList(parts)
            require(all.isNotEmpty()) { "there are no tensors to join" }
            all[0].checked(axis)
            val lifetime = Lifetime.spanning(all.map { it.handle.lifetime }, retained = all)
            // A call on a part keeps their lifetime from being freed while it takes the result over.
            return all[0].handle.useOnThisThread {
                TensorStorage(lifetime.own(withNativeList(all, { list -> NativeTensor.concat(list, axis) })))
            }
        }

        /**
         * A tensor over the remaining bytes of [bytes], which are row-major and little-endian.
         * Nothing is copied, so it shows any later change to them. The buffer's position does not move.
         *
         * @throws IllegalArgumentException if [dtype] and [shape] take another number of bytes, or if the elements are wider than a
         *   byte and the buffer is big-endian and not read-only.
         */
        @JvmStatic
        public fun wrap(bytes: ByteBuffer, shape: List<Long>, dtype: DType): TensorStorage {
            val description = Description.ofBytes(dtype, shape.toLongArray(), bytes.remaining())
            requireLittleEndian(bytes, dtype)
            return TensorStorage(description, Memory(description, bytes, bytes.position()))
        }

        /** An F32 tensor that holds a copy of [values], which must be as many as [shape] has elements, and under 2 GiB. */
        @JvmStatic
        public fun copyOf(values: FloatArray, shape: List<Long>): TensorStorage =
            wrap(littleEndianBuffer(values.size, Float.SIZE_BYTES).apply { asFloatBuffer().put(values) }, shape, DType.F32)

        /** An I32 tensor that holds a copy of [values]. */
        @JvmStatic
        public fun copyOf(values: IntArray, shape: List<Long>): TensorStorage =
            wrap(littleEndianBuffer(values.size, Int.SIZE_BYTES).apply { asIntBuffer().put(values) }, shape, DType.I32)

        /** An I64 tensor that holds a copy of [values]. */
        @JvmStatic
        public fun copyOf(values: LongArray, shape: List<Long>): TensorStorage =
            wrap(littleEndianBuffer(values.size, Long.SIZE_BYTES).apply { asLongBuffer().put(values) }, shape, DType.I64)
    }
}
