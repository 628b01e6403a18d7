package dev.tensormap.internal.read

import dev.tensormap.DType
import dev.tensormap.Quantization
import dev.tensormap.TensorInfo
import dev.tensormap.internal.jni.DTypeTable
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.store.Location
import java.nio.file.Path

/** The name of a tensor that was given none. */
internal const val LONE_TENSOR = "tensor"

/** The longest array that every JVM can make. */
internal const val MAX_ARRAY = Int.MAX_VALUE - 8

private const val RANK = 64

/** What every tensor and view has. */
internal class Description(val name: String, val dtype: DType, private val sizes: LongArray, val sizeInBytes: Long) {
    val shape: List<Long> = Shape(sizes)
    val elementCount: Long = elementsFrom(0)

    /** Unlike [shape], it boxes nothing. */
    fun sizeOf(axis: Int): Long = sizes[axis]

    /** The elements in one index of the axis before [axis]. */
    fun elementsFrom(axis: Int): Long {
        var product = 1L
        for (position in axis until sizes.size) product *= sizes[position]
        return product
    }

    /** An array for [count] results of [length] floats each. */
    fun newFloats(count: Int, length: Long): FloatArray {
        if (fits(MAX_ARRAY, count, length)) return FloatArray((count * length).toInt())
        throw UnsupportedOperationException("tensor '$name': $count × $length floats are more than an array holds; ask for fewer at a time")
    }

    override fun toString(): String = "$name $dtype $shape"

    companion object {
        fun read(reader: WireReader): Description = with(reader) {
            Description(text(), DTypeTable.rows[byte()].dtype, LongArray(count()) { long() }, long())
        }

        /** A tensor that has no name of its own, if it takes exactly [sizeInBytes]. */
        fun ofBytes(dtype: DType, shape: LongArray, sizeInBytes: Int): Description {
            val description = Description(LONE_TENSOR, dtype, shape, sizeInBytes.toLong())
            val count = description.elementCount
            val isSound = description.shape.run { size <= RANK && all { it >= 0 } && fold(1.0) { all, it -> all * maxOf(it, 1) } < 1e17 }
            // Only a packed dtype's last block, of one byte, may be partly filled.
            val isWhole = dtype.blockBytes == 1 || count % dtype.blockElements == 0L
            require(isSound && isWhole && -Math.floorDiv(-count, dtype.blockElements) * dtype.blockBytes == description.sizeInBytes) {
                "$dtype ${description.shape} does not take $sizeInBytes bytes"
            }
            return description
        }

        fun skip(reader: WireReader) = with(reader) {
            skip(count() + 1)
            skip((count() + 1) * Long.SIZE_BYTES)
        }
    }
}

/** `LongArray.asList` and Kotlin's `AbstractList` would each load more classes before the first tensor. */
private class Shape(private val sizes: LongArray) :
    java.util.AbstractList<Long>(),
    RandomAccess {
    override val size: Int get() = sizes.size

    override fun get(index: Int): Long = sizes[index]
}

/** Tensors as they crossed the bridge. Each becomes an object only when asked for, so that a million stay small. */
internal class Listing(private val packed: ByteArray, location: Location) :
    java.util.AbstractList<TensorInfo>(),
    RandomAccess {
    private val starts: IntArray
    private val shards: List<Path>

    init {
        val reader = WireReader(packed)
        starts = IntArray(reader.count()) {
            reader.position.also {
                Description.skip(reader)
                reader.count()
                reader.skip(reader.count())
            }
        }
        shards = reader.list { location.decode(bytes()) }
    }

    override val size: Int get() = starts.size

    override fun get(index: Int): TensorInfo {
        val reader = WireReader(packed, starts[index])
        val description = Description.read(reader)
        val shard = shards[reader.count()]
        val quantizationBytes = reader.count()
        return TensorInfo(description, shard, if (quantizationBytes > 0) Quantization(reader) else null)
    }
}
