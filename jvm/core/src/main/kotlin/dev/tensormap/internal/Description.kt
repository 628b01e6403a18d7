package dev.tensormap.internal

import dev.tensormap.DType
import dev.tensormap.TensorInfo
import java.nio.file.Path

/** What every tensor and view has. */
internal class Description(val name: String, val dtype: DType, private val sizes: LongArray, val sizeInBytes: Long) {
    val shape: List<Long> = sizes.asList()
    val elementCount: Long = elementsFrom(0)

    /** The elements in one index of the axis before [axis]. */
    fun elementsFrom(axis: Int): Long {
        var product = 1L
        for (position in axis until sizes.size) product *= sizes[position]
        return product
    }

    override fun toString(): String = "$name $dtype $shape"

    companion object {
        fun read(reader: WireReader): Description = with(reader) {
            Description(text(), DTypeTable.rows[byte()].dtype, LongArray(count()) { long() }, long())
        }

        fun skip(reader: WireReader) = with(reader) {
            skip(count() + 1)
            skip((count() + 1) * Long.SIZE_BYTES)
        }
    }
}

/** Tensors as they crossed the bridge. Each becomes an object only when asked for, so that a million stay small. */
internal class Listing(private val packed: ByteArray) :
    AbstractList<TensorInfo>(),
    RandomAccess {
    private val starts: IntArray
    private val shards: List<Path>

    init {
        val reader = WireReader(packed)
        starts = IntArray(reader.count()) {
            reader.position.also {
                Description.skip(reader)
                reader.count()
            }
        }
        shards = reader.list { path() }
    }

    override val size: Int get() = starts.size

    override fun get(index: Int): TensorInfo {
        val reader = WireReader(packed, starts[index])
        return TensorInfo(Description.read(reader), shards[reader.count()])
    }
}
