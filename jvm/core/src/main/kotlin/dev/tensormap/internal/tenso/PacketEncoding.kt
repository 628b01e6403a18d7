package dev.tensormap.internal.tenso

import dev.tensormap.TensoOptions
import dev.tensormap.TensorStorage
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.jni.NativeTenso
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.jni.wire
import dev.tensormap.internal.read.Scratch
import java.nio.ByteBuffer

/** One packet that is about to be written: a bundle if it has [names]. Making it refuses what the options rule out. */
internal class PacketEncoding(private val options: TensoOptions, names: List<String>?, private val tensors: List<TensorStorage>) {
    init {
        for (tensor in tensors) {
            require(!options.strict || tensor.isInOnePiece) {
                "tensor '${tensor.name}' is not one row-major run of bytes, and strict mode does not gather or decode it"
            }
        }
    }

    private val request = wire {
        count(options.protocol)
        for (flag in listOf(options.checksum, options.compress, names != null)) count(if (flag) 1 else 0)
        names?.let { list(it) { name -> text(name) } }
        list(tensors) { dtypeAndShape(it.dtype, it.shape) }
    }

    fun toBuffer(): ByteBuffer = MemorySink().also(::writeTo).packet()

    fun writeTo(sink: PacketSink) {
        for (tensor in tensors) tensor.prepareCopy()
        if (options.checksum || options.compress) encodeTo(sink) else writePlain(sink)
    }

    /** The bodies go straight from the tensors to the sink. */
    private fun writePlain(sink: PacketSink) {
        val reader = WireReader(NativeTenso.preambles(request))
        val preambles = List(tensors.size + 1) { reader.bytes() }
        sink.expect(preambles.sumOf { it.size.toLong() } + tensors.sumOf { it.sizeInBytes })
        for ((position, preamble) in preambles.withIndex()) {
            sink.put(ByteBuffer.wrap(preamble), preamble.size)
            tensors.getOrNull(position)?.let(sink::put)
        }
    }

    private fun encodeTo(sink: PacketSink) {
        val encoder = NativeTenso.encoder(request)
        try {
            // Checksums and headers are small, so this spares a sink in memory from growing.
            if (!options.compress) sink.expect(tensors.sumOf { it.sizeInBytes + HEAD_BYTES } + request.size)
            Scratch.use { scratch ->
                drain(encoder, scratch, sink)
                for (tensor in tensors) {
                    for (offset in 0 until tensor.sizeInBytes step Scratch.BYTES.toLong()) {
                        val length = minOf(tensor.sizeInBytes - offset, Scratch.BYTES.toLong()).toInt()
                        tensor.readBytes(offset, scratch.bytes.slice(0, length))
                        NativeTenso.push(encoder, scratch.address, length)
                        drain(encoder, scratch, sink)
                    }
                }
            }
        } finally {
            NativeMemory.free(encoder)
        }
    }

    private fun drain(encoder: Long, scratch: Scratch, sink: PacketSink) {
        do {
            val length = NativeTenso.drain(encoder, scratch.address, Scratch.BYTES)
            sink.put(scratch.bytes, length)
        } while (length > 0)
    }
}

internal fun encodingOf(options: TensoOptions, tensor: TensorStorage): PacketEncoding {
    NativeLibrary.checkStack()
    return PacketEncoding(options, null, listOf(tensor))
}

internal fun encodingOf(options: TensoOptions, bundle: Map<String, TensorStorage>): PacketEncoding {
    NativeLibrary.checkStack()
    val (names, tensors) = bundle.toList().unzip()
    return PacketEncoding(options, names, tensors)
}
