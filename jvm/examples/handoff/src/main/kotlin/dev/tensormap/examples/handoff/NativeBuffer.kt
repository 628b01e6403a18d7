package dev.tensormap.examples.handoff

import dev.tensormap.BufferHandle
import dev.tensormap.TensorStorage
import java.nio.ByteBuffer
import java.nio.ByteOrder

/**
 * A buffer that native code may read and write. It is a private mapping, unless the tensor cannot be mapped or its
 * file misaligns the elements, which native kernels need not tolerate; then it is a copy.
 */
fun TensorStorage.nativeBuffer(): ByteBuffer {
    val handle = buffer
    if (handle is BufferHandle.FileBacked && handle.fileOffset % dtype.blockBytes == 0L) return copyOnWriteBuffer()
    val copy = ByteBuffer.allocateDirect(Math.toIntExact(sizeInBytes)).order(ByteOrder.LITTLE_ENDIAN)
    readBytes(0, copy)
    return copy.flip()
}

/** A copy as F32, for a dtype that the consumer lacks. It is decoded straight into native memory. */
fun TensorStorage.decodedBuffer(): ByteBuffer =
    ByteBuffer.allocateDirect(Math.toIntExact(elementCount * Float.SIZE_BYTES)).order(ByteOrder.nativeOrder()).also {
        readFloats(0, it.asFloatBuffer())
    }
