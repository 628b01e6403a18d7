package dev.tensormap.internal.tenso

import dev.tensormap.TensoPacket
import dev.tensormap.TensoPacketInfo
import dev.tensormap.TensorStorage
import dev.tensormap.internal.jni.DTypeTable
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.jni.NativeTenso
import dev.tensormap.internal.jni.NativeTensor
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.read.Description
import dev.tensormap.internal.read.LONE_TENSOR
import dev.tensormap.internal.read.Scratch
import java.nio.ByteBuffer
import java.util.Collections

/** More than the longest header. */
internal const val HEAD_BYTES = 320

private const val ANSWER = HEAD_BYTES / Long.SIZE_BYTES

internal fun describePacket(buffer: ByteBuffer): TensoPacketInfo = withHead(buffer, buffer.position(), buffer.remaining()) {
        scratch,
        length,
    ->
    TensoPacketInfo(WireReader(NativeTenso.info(scratch.address, length)))
}

/** The packet in [size] bytes of [buffer] from [start]. A plain one gets no native object until it needs one. */
internal fun decodePacket(buffer: ByteBuffer, start: Int, size: Int): TensoPacket {
    val protocol = withHead(buffer, start, size) { scratch, length ->
        val rank = NativeTenso.locate(scratch.address, length, size, scratch.address + HEAD_BYTES)
        val answer = scratch.longs
        val protocol = answer.get(ANSWER).toInt()
        if (rank >= 0) {
            val dtype = DTypeTable.rows[answer.get(ANSWER + 1).toInt()].dtype
            val bodyOffset = answer.get(ANSWER + 2).toInt()
            val description = Description(LONE_TENSOR, dtype, LongArray(rank) { answer.get(ANSWER + 3 + it) }, (size - bodyOffset).toLong())
            return TensoPacket(protocol, Collections.singletonList(TensorStorage(description, buffer, start + bodyOffset)))
        }
        protocol
    }
    val packet = buffer.slice(start, size)
    val tensors = NativeTenso.decode(packet)
    try {
        val lifetime = Lifetime.over(packet)
        return TensoPacket(protocol, List(NativeTensor.count(tensors)) { TensorStorage(lifetime.own(NativeTensor.item(tensors, it))) })
    } finally {
        NativeMemory.free(tensors)
    }
}

/** The core sees a copy of the header, since the caller's memory may be on the heap, or be freed meanwhile. */
private inline fun <T> withHead(buffer: ByteBuffer, start: Int, size: Int, parse: (Scratch, length: Int) -> T): T {
    NativeLibrary.load()
    return Scratch.use { scratch ->
        val length = minOf(size, HEAD_BYTES)
        scratch.bytes.put(0, buffer, start, length)
        parse(scratch, length)
    }
}
