package dev.tensormap.bench

import dev.tensormap.TensoOptions
import dev.tensormap.TensoReader
import dev.tensormap.TensoWriter
import dev.tensormap.TensorStorage
import java.net.InetAddress
import java.net.InetSocketAddress
import java.nio.channels.Channels
import java.nio.channels.ServerSocketChannel
import java.nio.channels.SocketChannel

/**
 * The Kotlin end of `tests/interop/tenso_exchange.py`. It prints its port on the loopback interface.
 *
 * A connection starts with five integers: the protocol to answer in, and whether to add checksums, to compress, to use
 * streams instead of the channel, and to answer with the values as floats. Every later packet gets one answer.
 */
object TensoPeer {
    @JvmStatic
    fun main(arguments: Array<String>) {
        ServerSocketChannel.open().bind(InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0)).use { server ->
            println(server.socket().localPort)
            while (true) server.accept().use(::answer)
        }
    }

    private fun answer(socket: SocketChannel) {
        val reader = TensoReader(socket)
        val (protocol, checksum, compress, streams, asFloats) = checkNotNull(reader.read()).tensor.toIntArray()
        val options = TensoOptions().protocol(protocol).checksum(checksum != 0).compress(compress != 0)
        val writer = if (streams != 0) TensoWriter(Channels.newOutputStream(socket), options) else TensoWriter(socket, options)
        for (packet in generateSequence(reader::readReusingBuffer)) {
            val tensors = packet.tensors.mapValues { (_, tensor) ->
                if (asFloats != 0) TensorStorage.copyOf(tensor.toFloatArray(), tensor.shape) else tensor
            }
            if (tensors.keys == setOf("tensor")) writer.write(tensors.getValue("tensor")) else writer.write(tensors)
        }
    }
}
