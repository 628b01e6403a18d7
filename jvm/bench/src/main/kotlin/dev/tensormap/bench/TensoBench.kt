package dev.tensormap.bench

import dev.tensormap.DType
import dev.tensormap.Tenso
import dev.tensormap.TensoOptions
import dev.tensormap.TensoPacket
import dev.tensormap.TensoReader
import dev.tensormap.TensoWriter
import dev.tensormap.TensorStorage
import java.net.InetAddress
import java.net.InetSocketAddress
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.ServerSocketChannel
import java.nio.channels.SocketChannel
import kotlin.concurrent.thread

/** Tenso in memory and on loopback. The arguments are the command of `tests/bench/tenso_rivals.py`. */
object TensoBench {
    private const val ROUNDS = 7
    private const val SMALL_PACKETS = 200_000

    /** Results are stored here, so that the JIT cannot leave out making them. */
    private val kept = arrayOfNulls<Any>(64)

    @JvmStatic
    fun main(arguments: Array<String>) {
        val packets = mapOf(
            "decode 16" to Tenso.encode(zeros(16, 16)),
            "decode 8192" to Tenso.encode(zeros(8192, 8192)),
            "checksum" to Tenso.encode(zeros(16, 16), TensoOptions().checksum(true)),
            "bundle" to Tenso.encode(List(4) { "t$it" to zeros(16, 16) }.toMap()),
        )
        val ours = decodeSeconds(packets) + ("receive" to smallPacketSeconds(false)) + ("exchange" to smallPacketSeconds(true))
        val rivals = rivalSeconds(arguments)
        val releases = rivals.keys.map { it.first }.distinct()
        fun table(heading: String, rows: Map<String, String>, spell: (Double) -> String) {
            fun beside(key: String) = releases.flatMap { release ->
                rivals[release to key]?.let { listOf(spell(it), "%.1fx".format(it / ours.getValue(key))) } ?: listOf("", "")
            }
            val headings = listOf(heading, "tensormap") + releases.flatMap { listOf("Python tenso $it", "Ratio") }
            printTable(listOf(headings) + rows.map { (key, label) -> listOf(label, spell(ours.getValue(key))) + beside(key) })
        }
        val labels = listOf("16 x 16", "8192 x 8192", "16 x 16 with a checksum", "A bundle of four 16 x 16")
        table("Decode F32", packets.keys.zip(labels).toMap()) { "%,.0f ns".format(it * 1e9) }
        table("1 KB packets a second", mapOf("receive" to "Receive", "exchange" to "Send and receive")) { "%,.0f".format(1 / it) }
        largePackets()
    }

    private fun zeros(vararg shape: Long) = TensorStorage.wrap(
        ByteBuffer.allocateDirect(shape.fold(4, Long::times).toInt()).order(ByteOrder.LITTLE_ENDIAN),
        shape.asList(),
        DType.F32,
    )

    /** As far as the buffer of its bytes, which is what Python's array amounts to. */
    private fun decodeSeconds(packets: Map<String, ByteBuffer>): Map<String, Double> {
        val rounds = List(3 * ROUNDS) {
            packets.mapValues { (key, packet) ->
                val calls = if (key.startsWith("decode")) 300_000 else 10_000
                seconds { if (key == "bundle") decodeBundle(packet, calls) else decodeTensor(packet, calls) } / calls
            }
        }
        return packets.mapValues { (key, _) -> median(rounds.drop(ROUNDS).map { it.getValue(key) }) }
    }

    private fun decodeTensor(packet: ByteBuffer, calls: Int) = repeat(calls) { kept[it and 63] = Tenso.decode(packet).tensor.byteBuffer() }

    private fun decodeBundle(packet: ByteBuffer, calls: Int) = repeat(calls) {
        for (tensor in Tenso.decode(packet).tensors.values) kept[it and 63] = tensor.byteBuffer()
    }

    private fun smallPacketSeconds(encodeEach: Boolean): Double {
        val tensor = zeros(256)
        val packet = Tenso.encode(tensor)
        val batch = ByteBuffer.allocateDirect(100 * packet.limit()).apply { repeat(100) { put(packet.duplicate()) } }.flip()
        fun send(socket: SocketChannel) {
            val writer = TensoWriter(socket)
            if (encodeEach) repeat(SMALL_PACKETS) { writer.write(tensor) } else repeat(SMALL_PACKETS / 100) { socket.writeAll(batch) }
        }
        val samples = List(ROUNDS) {
            connected(::send) { socket ->
                val reader = TensoReader(socket)
                seconds { repeat(SMALL_PACKETS) { kept[it and 63] = reader.readReusingBuffer()!!.tensor.byteBuffer() } } / SMALL_PACKETS
            }
        }
        return median(samples.drop(2))
    }

    /** The ways take turns on one connection. Each asks for its packet, so that none finds it already waiting. */
    private fun largePackets() {
        val packet = Tenso.encode(zeros(95_000_000 / 4))
        val target = ByteBuffer.allocateDirect(packet.limit() + 64).alignedSlice(64).slice(0, packet.limit())
        fun send(socket: SocketChannel) {
            while (socket.read(ByteBuffer.allocate(1)) > 0) socket.writeAll(packet)
        }
        connected(::send) { socket ->
            val (reusing, fresh) = TensoReader(socket) to TensoReader(socket)
            fun bareRead(): TensoPacket? {
                target.clear()
                while (target.hasRemaining()) check(socket.read(target) >= 0)
                return null
            }
            val ways =
                mapOf("Bare channel read" to ::bareRead, "readReusingBuffer()" to reusing::readReusingBuffer, "read()" to fresh::read)
            val samples = ways.mapValues { mutableListOf<Double>() }
            repeat(6 * ROUNDS) {
                for ((name, read) in ways.entries.shuffled()) {
                    samples.getValue(name) += seconds {
                        socket.write(ByteBuffer.allocate(1))
                        kept[0] = read()
                    }
                }
            }
            val speeds = samples.mapValues { packet.limit() / median(it.value.drop(ROUNDS)) / 1e9 }
            val rows = speeds.map { (name, speed) ->
                listOf(name, "%.2f".format(speed), "%.0f%%".format(100 * speed / speeds.values.first()))
            }
            printTable(listOf(listOf("A 95 MB packet", "GB/s", "Of the bare read")) + rows)
        }
    }

    private fun SocketChannel.writeAll(bytes: ByteBuffer) = bytes.duplicate().let { while (it.hasRemaining()) write(it) }

    private fun <T> connected(send: (SocketChannel) -> Unit, receive: (SocketChannel) -> T): T =
        ServerSocketChannel.open().bind(InetSocketAddress(InetAddress.getLoopbackAddress(), 0)).use { server ->
            val sender = thread { server.accept().use(send) }
            SocketChannel.open(server.localAddress).use(receive).also { sender.join() }
        }

    /** By release and row. */
    private fun rivalSeconds(command: Array<String>): Map<Pair<String, String>, Double> {
        val process = ProcessBuilder(*command).redirectError(ProcessBuilder.Redirect.INHERIT).start()
        val lines = process.inputReader().readLines()
        check(process.waitFor() == 0) { "the Python rivals failed" }
        return lines.map { it.split('\t') }.associate { (release, row, seconds) -> (release to row) to seconds.toDouble() }
    }
}
