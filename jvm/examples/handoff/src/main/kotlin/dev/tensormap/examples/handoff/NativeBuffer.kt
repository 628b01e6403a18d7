package dev.tensormap.examples.handoff

import dev.tensormap.TensorStorage
import java.nio.ByteBuffer
import java.nio.ByteOrder

/** A copy as F32, for a dtype that the consumer lacks. It is decoded straight into native memory. */
fun TensorStorage.decodedBuffer(): ByteBuffer =
    ByteBuffer.allocateDirect(Math.toIntExact(elementCount * Float.SIZE_BYTES)).order(ByteOrder.nativeOrder()).also {
        readFloats(0, it.asFloatBuffer())
    }
