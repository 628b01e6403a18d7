package dev.tensormap.internal.jni

/** The natives of `rust/jni/src/write.rs`. Each `src` is an address in a [Scratch]. */
internal object NativeWriter {
    @JvmStatic external fun create(request: ByteArray, callbacks: WriteCallbacks): Long

    /** [givenBytes] is the size of the values at hand, or negative if they come later. */
    @JvmStatic external fun begin(writer: Long, request: ByteArray, givenBytes: Long)

    @JvmStatic external fun beginFloats(writer: Long, request: ByteArray, valueCount: Long)

    @JvmStatic external fun remainingBytes(writer: Long): Long

    @JvmStatic external fun remainingFloats(writer: Long): Long

    @JvmStatic external fun appendBytes(writer: Long, src: Long, length: Int)

    @JvmStatic external fun appendFloats(writer: Long, src: Long, count: Int)

    @JvmStatic external fun writeTensor(writer: Long, name: ByteArray, tensor: Long)

    @JvmStatic external fun commit(writer: Long): ByteArray

    @JvmStatic external fun convert(source: Long, request: ByteArray, callbacks: WriteCallbacks): ByteArray

    /** Finishes a conversion in place that was killed. The result lists its path, or nothing if there was none. */
    @JvmStatic external fun resume(source: ByteArray, request: ByteArray, callbacks: WriteCallbacks): ByteArray
}
