package dev.tensormap.examples.digests

import dev.tensormap.Checkpoint
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.file.Path
import java.security.MessageDigest
import java.util.HexFormat
import kotlin.system.exitProcess

/** Prints a line for each tensor: name, dtype, shape, shard, and the SHA-256 of its mapped bytes and of its floats. */
fun main(args: Array<String>) {
    if (args.size != 1) {
        System.err.println("usage: digests CHECKPOINT")
        exitProcess(2)
    }
    Checkpoint.open(Path.of(args[0])).use { checkpoint ->
        for (info in checkpoint.tensors) {
            val tensor = checkpoint.loadTensorStorageMapped(info)
            val bytes = sha256(tensor.byteBuffers().asSequence())
            val floats = sha256(tensor.floatChunks().iterator().asSequence().map(::littleEndian))
            println(listOf(info.name, info.dtype.name, info.shape, info.shard.fileName, bytes, floats).joinToString("\t"))
        }
    }
}

private fun littleEndian(floats: FloatArray) =
    ByteBuffer.allocate(floats.size * Float.SIZE_BYTES).order(ByteOrder.LITTLE_ENDIAN).apply { asFloatBuffer().put(floats) }

private fun sha256(buffers: Sequence<ByteBuffer>): String =
    HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").apply { buffers.forEach(::update) }.digest())
