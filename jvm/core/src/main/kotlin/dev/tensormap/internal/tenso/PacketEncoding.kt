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

    fun toBuffer(): ByteBuffer = MemoryOutput().also(::writeTo).packet()

    fun writeTo(output: PacketOutput) {
        for (tensor in tensors) tensor.prepareCopy()
        if (options.checksum || options.compress) encodeTo(output) else writePlain(output)
    }

    /** The bodies go straight from the tensors to the output. */
    private fun writePlain(output: PacketOutput) {
        val reader = WireReader(NativeTenso.preambles(request))
        val preambles = List(tensors.size + 1) { reader.bytes() }
        output.expect(preambles.sumOf { it.size.toLong() } + tensors.sumOf { it.sizeInBytes })
        for ((position, preamble) in preambles.withIndex()) {
            output.put(ByteBuffer.wrap(preamble), preamble.size)
            tensors.getOrNull(position)?.let(output::put)
        }
    }

    private fun encodeTo(output: PacketOutput) {
        val encoder = NativeTenso.encoder(request)
        try {
            // Checksums and headers are small, so this spares a output in memory from growing.
            if (!options.compress) output.expect(tensors.sumOf { it.sizeInBytes + HEAD_BYTES } + request.size)
            Scratch.use { scratch ->
                drain(encoder, scratch, output)
                for (tensor in tensors) {
                    for (offset in 0 until tensor.sizeInBytes step Scratch.BYTES.toLong()) {
                        val length = minOf(tensor.sizeInBytes - offset, Scratch.BYTES.toLong()).toInt()
                        tensor.readBytes(offset, scratch.bytes.slice(0, length))
                        NativeTenso.push(encoder, scratch.address, length)
                        drain(encoder, scratch, output)
                    }
                }
            }
        } finally {
            NativeMemory.free(encoder)
        }
    }

    private fun drain(encoder: Long, scratch: Scratch, output: PacketOutput) {
        do {
            val length = NativeTenso.drain(encoder, scratch.address, Scratch.BYTES)
            output.put(scratch.bytes, length)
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
