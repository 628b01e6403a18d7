package dev.tensormap.internal

import dev.tensormap.LimitExceededException
import java.io.EOFException
import java.lang.ref.Reference
import java.nio.ByteBuffer

/**
 * Cuts a stream of bytes into packets, each at the aligned start of a buffer. It is for one thread at a time.
 *
 * All progress is kept in fields, so a read that fails, as on a timeout, can be tried again.
 */
internal class PacketReceiver(
    private val limit: Int,
    /** Bytes that have been read and are not yet part of a packet. */
    private val ahead: ByteBuffer,
    /** Reads into a buffer as a channel does. Unless [ahead] is direct, it is given no other. */
    private val read: (ByteBuffer) -> Int,
) {
    private val framer: NativeHandle

    /** Its position is the count of bytes of the present packet. */
    private var packet = allocateAligned(FIRST_CAPACITY)
    private var address: Long

    init {
        NativeLibrary.load()
        framer = Scope("the reader is closed").own(NativeTenso.framer())
        address = NativeMemory.addressOf(packet)
        ahead.limit(0)
    }

    /** The next packet, up to the buffer's limit, or null if the stream ends before it. */
    fun next(keep: Boolean): ByteBuffer? {
        if (packet.position() == 0 && !ahead.hasRemaining() && !refill()) return null
        val size = receive()
        val whole = packet.slice(0, size)
        val result = when {
            !keep -> whole
            size > FIRST_CAPACITY && size > packet.capacity() / 2 -> whole.also { use(allocateAligned(FIRST_CAPACITY)) }
            else -> allocateAligned(size).put(0, whole, 0, size)
        }
        packet.clear()
        return result
    }

    private fun receive(): Int {
        while (true) {
            // A whole header at once saves asking for each of its fields. What belongs to the next packet is put back.
            val spare = takeAhead(minOf(HEAD_BYTES, packet.remaining()))
            val needed = try {
                framer.use { NativeTenso.needed(it, address, packet.position()) }
            } finally {
                Reference.reachabilityFence(packet)
            }
            if (needed > limit) {
                throw LimitExceededException("a Tenso packet of at least $needed bytes is over the limit of $limit; see maxPacketBytes")
            }
            val surplus = packet.position() - needed.toInt()
            if (surplus >= 0) {
                check(surplus <= spare)
                ahead.position(ahead.position() - surplus)
                return needed.toInt()
            }
            fill(needed.toInt())
        }
    }

    private fun fill(size: Int) {
        if (size > packet.capacity()) {
            val capacity = maxOf(size.toLong(), minOf(packet.capacity() * 3L / 2, limit.toLong()))
            use(allocateAligned(capacity.toInt()).put(packet.duplicate().flip()))
        }
        while (true) {
            takeAhead(size - packet.position())
            val lacking = size - packet.position()
            if (lacking == 0) return
            if (!(if (ahead.isDirect && lacking >= TRANSFER_BYTES) readInPlace(lacking) else refill())) {
                throw EOFException("the stream ended inside a Tenso packet, after ${packet.position()} of at least $size bytes")
            }
        }
    }

    private fun use(buffer: ByteBuffer) {
        address = NativeMemory.addressOf(buffer)
        packet = buffer
    }

    private fun takeAhead(most: Int): Int {
        val length = minOf(most, ahead.remaining())
        packet.put(packet.position(), ahead, ahead.position(), length).position(packet.position() + length)
        ahead.position(ahead.position() + length)
        return length
    }

    private fun readInPlace(most: Int): Boolean {
        val room = packet.slice(packet.position(), most)
        try {
            return read(room) >= 0
        } finally {
            packet.position(packet.position() + room.position())
        }
    }

    private fun refill(): Boolean {
        ahead.clear()
        try {
            while (ahead.position() == 0) if (read(ahead) < 0) return false
            return true
        } finally {
            ahead.flip()
        }
    }

    private companion object {
        const val FIRST_CAPACITY = 16 shl 10
    }
}
