package dev.tensormap.internal.read

import dev.tensormap.BufferHandle
import dev.tensormap.internal.jni.NativeTensor
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.jni.wire
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.lifetime.NativeHandle
import java.nio.ByteBuffer

/** A native tensor, with what it says about itself and the means of reading it. */
internal class TensorAccess(val handle: NativeHandle) {
    val description: Description
    val buffer: BufferHandle

    /** Its bytes, if they lie in one piece of a JVM buffer. */
    val memory: Memory?
    val reader: TensorReader
    val mapper: Mapper
    val multiplier: Multiplier

    init {
        val wire = WireReader(handle.useOnThisThread(NativeTensor::describe))
        description = Description.read(wire)
        val size = description.sizeInBytes
        val isCodes = wire.byte() != 0
        val place = wire.byte()
        if (place == IN_FILE) handle.storeThreads = null
        buffer = if (place == IN_FILE) BufferHandle.FileBacked(wire.text(), wire.long(), size) else BufferHandle.NotFileBacked(size)
        val backing = if (place == IN_SOURCE) handle.lifetime.backings.getOrNull(wire.count()) else null
        memory = backing?.let {
            val start = wire.long().toInt()
            val isChecked = wire.byte() != 0
            Memory(description, it, start, handle.lifetime, isCodes, unchecked = if (isChecked) null else handle)
        }
        reader = TensorReader(handle, description)
        mapper = Mapper(handle, description, memory)
        multiplier = Multiplier(handle, description)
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
            return TensorAccess(Lifetime.over(bytes).own(NativeTensor.overBuffer(request, bytes)))
        }
    }
}
