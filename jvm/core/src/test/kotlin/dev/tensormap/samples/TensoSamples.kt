package dev.tensormap.samples

import dev.tensormap.Tenso
import dev.tensormap.TensoOptions
import dev.tensormap.TensoReader
import dev.tensormap.TensoWriter
import dev.tensormap.TensorStorage
import java.nio.channels.SocketChannel

fun encodeAndDecode(): FloatArray {
    val matrix = TensorStorage.copyOf(floatArrayOf(1f, 2f, 3f, 4f, 5f, 6f), listOf(2, 3))
    val packet = Tenso.encode(matrix)
    val shape = Tenso.info(packet).shape
    val lastRow = Tenso.decode(packet).tensor.select(0, shape[0] - 1).toFloatArray()
    return lastRow
}

fun serve(socket: SocketChannel, embed: (LongArray) -> TensorStorage) {
    val writer = TensoWriter(socket, TensoOptions().checksum(true))
    TensoReader(socket, maxPacketBytes = 16 shl 20).use { reader ->
        while (true) {
            val request = reader.readReusingBuffer() ?: break
            val tokens = request.tensors.getValue("tokens").toLongArray()
            writer.write(mapOf("embedding" to embed(tokens)))
        }
    }
}
