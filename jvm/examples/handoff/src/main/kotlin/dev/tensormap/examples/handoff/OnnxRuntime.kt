package dev.tensormap.examples.handoff

import ai.onnxruntime.OnnxJavaType
import ai.onnxruntime.OnnxTensor
import ai.onnxruntime.OrtEnvironment
import dev.tensormap.DType
import dev.tensormap.TensorStorage

private val ONNX_TYPES = mapOf(
    DType.F64 to OnnxJavaType.DOUBLE,
    DType.F32 to OnnxJavaType.FLOAT,
    DType.F16 to OnnxJavaType.FLOAT16,
    DType.BF16 to OnnxJavaType.BFLOAT16,
    DType.I64 to OnnxJavaType.INT64,
    DType.I32 to OnnxJavaType.INT32,
    DType.I16 to OnnxJavaType.INT16,
    DType.I8 to OnnxJavaType.INT8,
    DType.U8 to OnnxJavaType.UINT8,
    DType.BOOL to OnnxJavaType.BOOL,
)

/** The tensor as an input or output of a session. ONNX Runtime uses the memory in place; the result holds the buffer. */
fun TensorStorage.toOnnxTensor(environment: OrtEnvironment): OnnxTensor {
    val type = ONNX_TYPES[dtype]
    val bytes = if (type != null) nativeBuffer() else decodedBuffer()
    return OnnxTensor.createTensor(environment, bytes, shape.toLongArray(), type ?: OnnxJavaType.FLOAT)
}
