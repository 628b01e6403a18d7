package dev.tensormap.internal

import dev.tensormap.BufferHandle
import java.nio.ByteBuffer

/** A native tensor, with what it says about itself and the means of reading it. */
internal class TensorAccess(val handle: NativeHandle) {
    val description: Description
    val buffer: BufferHandle

    /** Its bytes, if they lie in one piece of a JVM buffer. */
    val memory: Memory?
    val ranges: RangeReader
    val gatherer: RowGatherer
    val mapper: Mapper

    init {
        val reader = WireReader(handle.use(NativeTensor::describe))
        description = Description.read(reader)
        val threads = reader.count()
        val size = description.sizeInBytes
        val place = reader.byte()
        buffer = if (place == IN_FILE) BufferHandle.FileBacked(reader.text(), reader.long(), size) else BufferHandle.NotFileBacked(size)
        memory = handle.scope.backing?.takeIf { place == IN_SOURCE }?.let { Memory(description, it, reader.long().toInt()) }
        ranges = RangeReader(handle, description, threads)
        gatherer = RowGatherer(handle, description, threads)
        mapper = Mapper(handle, description, memory)
    }

    companion object {
        private const val IN_FILE = 1
        private const val IN_SOURCE = 2

        /** A native tensor that reads all of [bytes], whose limit must not change. */
        fun over(description: Description, bytes: ByteBuffer): TensorAccess {
            val request = wire {
                text(description.name)
                dtypeAndShape(description.dtype, description.shape)
            }
            return TensorAccess(Scope.over(bytes).own(NativeTensor.overBuffer(request, bytes)))
        }
    }
}
