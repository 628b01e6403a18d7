package dev.tensormap.examples.handoff

import ai.djl.ndarray.NDArray
import ai.djl.ndarray.NDManager
import ai.djl.ndarray.types.DataType
import ai.djl.ndarray.types.Shape
import dev.tensormap.DType
import dev.tensormap.TensorStorage
import java.lang.ref.Reference
import java.util.UUID

/** BF16 is left out: DJL has a name for it, but its PyTorch engine aborts the process when given one. */
private val DATA_TYPES = mapOf(
    DType.F64 to DataType.FLOAT64,
    DType.F32 to DataType.FLOAT32,
    DType.F16 to DataType.FLOAT16,
    DType.I64 to DataType.INT64,
    DType.I32 to DataType.INT32,
    DType.I8 to DataType.INT8,
    DType.U8 to DataType.UINT8,
    DType.BOOL to DataType.BOOLEAN,
)

/** The tensor as an array that lives as long as [manager]. On the CPU, DJL's PyTorch engine uses the memory in place. */
fun TensorStorage.toNDArray(manager: NDManager): NDArray {
    val type = DATA_TYPES[dtype]
    val bytes = if (type != null) nativeBuffer() else decodedBuffer()
    // Views of the array share its memory without referring to the buffer, so the manager has to.
    manager.attachInternal(UUID.randomUUID().toString(), AutoCloseable { Reference.reachabilityFence(bytes) })
    return manager.create(bytes, Shape(shape), type ?: DataType.FLOAT32)
}
