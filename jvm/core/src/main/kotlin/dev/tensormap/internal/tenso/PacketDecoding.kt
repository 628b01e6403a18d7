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
import dev.tensormap.internal.read.Memory
import dev.tensormap.internal.read.Scratch
import java.nio.ByteBuffer
import java.util.Collections

/** More than the longest header. */
internal const val HEAD_BYTES = 320

/** The scratch starts with room for the longest answer of [NativeTenso.locate]. The start of the packet follows. */
private const val ANSWER_BYTES = 1024

internal fun describePacket(buffer: ByteBuffer): TensoPacketInfo {
    NativeLibrary.load()
    val length = minOf(buffer.remaining(), HEAD_BYTES)
    return Scratch.use { TensoPacketInfo(WireReader(NativeTenso.info(it.copyOf(buffer, buffer.position(), length), length))) }
}

/** The packet in [size] bytes of [buffer] from [start]. A plain one gets no native object until it needs one. */
internal fun decodePacket(buffer: ByteBuffer, start: Int, size: Int): TensoPacket {
    NativeLibrary.load()
    val protocol = Scratch.use { scratch ->
        fun locate(length: Int) = NativeTenso.locate(scratch.copyOf(buffer, start, length), length, size, scratch.address)
        var rank = locate(minOf(size, HEAD_BYTES))
        if (rank == NativeTenso.NEEDS_ALL && size <= Scratch.BYTES - ANSWER_BYTES) rank = locate(size)
        val answer = scratch.longs
        val protocol = answer.get(0).toInt()
        if (rank >= 0) {
            val dtype = DTypeTable.rows[answer.get(1).toInt()].dtype
            val bodyStart = answer.get(2).toInt()
            val bodyEnd = answer.get(3).toInt()
            val description = Description(LONE_TENSOR, dtype, LongArray(rank) { answer.get(4 + it) }, (bodyEnd - bodyStart).toLong())
            val checksummed = if (bodyEnd < size) buffer.slice(start, size) else null
            val memory = Memory(description, buffer, start + bodyStart, checksummedPacket = checksummed)
            return TensoPacket(protocol, Collections.singletonList(TensorStorage(description, memory)))
        }
        protocol
    }
    return TensoPacket(protocol, decodeInCore(buffer.slice(start, size)))
}

/** The tensors of any packet, each with a native object. It checks their checksums. */
internal fun decodeInCore(packet: ByteBuffer): List<TensorStorage> {
    val tensors = NativeTenso.decode(packet)
    try {
        val lifetime = Lifetime.over(packet)
        return List(NativeTensor.count(tensors)) { TensorStorage(lifetime.own(NativeTensor.item(tensors, it))) }
    } finally {
        NativeMemory.free(tensors)
    }
}

/** Returns the copy's address. The core gets a copy, since the caller's memory may be on the heap, or be freed meanwhile. */
private fun Scratch.copyOf(buffer: ByteBuffer, start: Int, length: Int): Long {
    bytes.put(ANSWER_BYTES, buffer, start, length)
    return address + ANSWER_BYTES
}
