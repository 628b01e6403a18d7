package dev.tensormap.internal.jni

import dev.tensormap.internal.store.StoreCalls
import java.nio.Buffer
import java.nio.ByteBuffer

// A Long that stands for a native object comes from NativeHandle.use. A ByteArray is UTF-8 or in the wire encoding.

/** The natives of `rust/jni/src/checkpoint.rs`. */
internal object NativeCheckpoint {
    @JvmStatic external fun dtypes(): ByteArray

    @JvmStatic external fun findCached(request: ByteArray): ByteArray

    @JvmStatic external fun open(request: ByteArray): Long

    @JvmStatic external fun openInStore(calls: StoreCalls, isRemote: Boolean, request: ByteArray): Long

    /** The caller keeps [bytes] reachable for as long as the checkpoint or a tensor of it is used. */
    @JvmStatic external fun openBytes(bytes: ByteBuffer): Long

    @JvmStatic external fun ofTensors(names: ByteArray, tensors: Long): Long

    @JvmStatic external fun with(checkpoint: Long, names: ByteArray, tensors: Long): Long

    @JvmStatic external fun scope(checkpoint: Long, prefix: ByteArray): Long

    @JvmStatic external fun config(checkpoint: Long): ByteArray?

    @JvmStatic external fun close(checkpoint: Long)

    @JvmStatic external fun dequantized(checkpoint: Long): Long

    @JvmStatic external fun path(checkpoint: Long): ByteArray

    @JvmStatic external fun format(checkpoint: Long): ByteArray

    @JvmStatic external fun shards(checkpoint: Long, missing: Boolean): ByteArray

    @JvmStatic external fun metadata(checkpoint: Long): ByteArray

    @JvmStatic external fun longMetadataLists(checkpoint: Long): Long

    @JvmStatic external fun tensors(checkpoint: Long): ByteArray

    @JvmStatic external fun tensorsInFileOrder(checkpoint: Long, names: ByteArray?): ByteArray

    @JvmStatic external fun contains(checkpoint: Long, name: ByteArray): Boolean

    @JvmStatic external fun info(checkpoint: Long, name: ByteArray): ByteArray

    @JvmStatic external fun tensor(checkpoint: Long, name: ByteArray): Long
}

/** The natives of `rust/jni/src/tensor.rs`. */
internal object NativeTensor {
    /** The caller keeps [bytes] reachable for as long as the tensor or a view of it is used. */
    @JvmStatic external fun overBuffer(request: ByteArray, bytes: ByteBuffer): Long

    @JvmStatic external fun describe(tensor: Long): ByteArray

    @JvmStatic external fun attributes(tensor: Long): ByteArray

    @JvmStatic external fun longAttributeLists(tensor: Long): Long

    @JvmStatic external fun parts(tensor: Long): Long

    @JvmStatic external fun count(tensors: Long): Int

    @JvmStatic external fun item(tensors: Long, position: Int): Long

    @JvmStatic external fun narrow(tensor: Long, axis: Int, start: Long, length: Long): Long

    @JvmStatic external fun select(tensor: Long, axis: Int, index: Long): Long

    @JvmStatic external fun split(tensor: Long, axis: Int, sizes: ByteArray): Long

    @JvmStatic external fun partition(tensor: Long, axis: Int, rank: Int, worldSize: Int): Long

    @JvmStatic external fun transpose(tensor: Long, axisA: Int, axisB: Int): Long

    @JvmStatic external fun reshape(tensor: Long, shape: ByteArray): Long

    @JvmStatic external fun concat(parts: Long, axis: Int): Long

    /** For a caller that reads all of it in pieces. */
    @JvmStatic external fun prepareWholeRead(tensor: Long)

    /** For a caller that copies it into a packet. */
    @JvmStatic external fun prepareCopy(tensor: Long)

    /** For a caller that uses bytes where they lie in a buffer. Says whether no digest is left to check. */
    @JvmStatic external fun prepareDirectUse(tensor: Long, byteOffset: Long, length: Int, isMapping: Boolean): Boolean

    @JvmStatic external fun unscaled(tensor: Long): Long

    @JvmStatic external fun map(tensor: Long): Long

    /** Maps all its bytes too, but checks and warms only what using the given ones calls for. */
    @JvmStatic external fun mapToUse(tensor: Long, byteOffset: Long, length: Int): Long

    @JvmStatic external fun mapCopyOnWrite(tensor: Long, byteOffset: Long, length: Int): Long
}

/** The native of `rust/jni/src/matmul.rs`. */
internal object NativeMatmul {
    /** Each start is an index in its array, or an address if that is null. */
    @JvmStatic external fun dotRows(
        tensor: Long,
        firstRow: Long,
        rowCount: Int,
        x: FloatArray?,
        xStart: Long,
        dst: FloatArray?,
        dstStart: Long,
        count: Int,
    )
}

/** The natives of `rust/jni/src/memory.rs`. */
internal object NativeMemory {
    /** Frees a native object of any type. */
    @JvmStatic external fun free(handle: Long)

    /** Zeroed pages, which do not count against `-XX:MaxDirectMemorySize`. */
    @JvmStatic external fun allocate(length: Int): Long

    @JvmStatic external fun wrapAllocation(pages: Long): ByteBuffer

    @JvmStatic external fun wrapMapping(bytes: Long, byteOffset: Long, length: Int): ByteBuffer

    /** Where element 0 of a direct buffer lies, or 0 if the JVM does not tell. */
    @JvmStatic external fun addressOf(buffer: Buffer): Long
}

/** The natives of `rust/jni/src/hub.rs`. */
internal object NativeHub {
    @JvmStatic external fun settingPath(environment: ByteArray, isToken: Boolean): ByteArray

    @JvmStatic external fun parseJson(json: ByteArray): ByteArray

    @JvmStatic external fun filesOf(calls: StoreCalls, path: ByteArray): ByteArray

    @JvmStatic external fun companionFiles(request: ByteArray): ByteArray

    @JvmStatic external fun settingsFiles(): ByteArray

    /** With [calls], the files are those of a remote store, and otherwise they lie on the disk. */
    @JvmStatic external fun openChosen(calls: StoreCalls?, request: ByteArray): Long

    /** Zero if another holds the lock. Freeing the result releases it. */
    @JvmStatic external fun tryLock(path: ByteArray): Long
}
