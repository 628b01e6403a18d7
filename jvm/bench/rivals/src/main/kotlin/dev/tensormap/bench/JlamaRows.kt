package dev.tensormap.bench

import com.github.tjake.jlama.tensor.AbstractTensor
import java.lang.invoke.MethodHandles
import java.lang.invoke.MethodType
import java.nio.ByteBuffer
import java.nio.ByteOrder

/** Jlama's fastest way to a row: a bulk copy from its memory segment, a type that this build's JDK may not have. */
object JlamaRows {
    private val segment = Class.forName("java.lang.foreign.MemorySegment")
    private val bufferOf = MethodHandles.publicLookup().run {
        val segmentOf = findVirtual(AbstractTensor::class.java, "getMemorySegment", MethodType.methodType(segment))
        MethodHandles.filterReturnValue(segmentOf, findVirtual(segment, "asByteBuffer", MethodType.methodType(ByteBuffer::class.java)))
    }

    fun copy(tensor: AbstractTensor<*, *>, row: Int, dst: ShortArray) {
        (bufferOf.invoke(tensor.slice(row)) as ByteBuffer).order(ByteOrder.LITTLE_ENDIAN).asShortBuffer().get(dst)
    }
}
