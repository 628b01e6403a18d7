package dev.tensormap.internal.tenso

import dev.tensormap.LimitExceededException
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativeMemory
import dev.tensormap.internal.jni.NativeTenso
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.lifetime.NativeHandle
import dev.tensormap.internal.read.allocateAligned
import dev.tensormap.internal.read.allocatePacket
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

    /** The size of the largest packet that has arrived whole. */
    private var largestSize = 0

    init {
        NativeLibrary.checkStack()
        framer = Lifetime("the reader is closed").own(NativeTenso.framer())
        address = NativeMemory.addressOf(packet)
        ahead.limit(0)
    }

    /** The next packet, up to the buffer's limit, or null if the stream ends before it. */
    fun next(keep: Boolean): ByteBuffer? {
        if (packet.position() == 0 && !ahead.hasRemaining() && !refill()) return null
        val size = receive()
        largestSize = maxOf(largestSize, size)
        val whole = packet.slice(0, size)
        val result = when {
            !keep -> whole
            size > FIRST_CAPACITY && size > packet.capacity() / 2 -> whole.also { use(allocatePacket(FIRST_CAPACITY)) }
            else -> allocatePacket(size).put(0, whole, 0, size)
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
                packet.position(needed.toInt())
                return needed.toInt()
            }
            fill(needed.toInt())
        }
    }

    private fun fill(size: Int) {
        while (packet.position() < size) {
            // Growing before the buffer is full saves copying, and is safe if the sender has been good for as much.
            val isTrusted = size <= trustedBytes()
            if (size > packet.capacity() && (isTrusted || !packet.hasRemaining())) {
                use(allocatePacket(nextCapacity(size)).put(packet.duplicate().flip()))
            }
            val end = minOf(size, packet.capacity())
            takeAhead(end - packet.position())
            val lacking = end - packet.position()
            if (lacking == 0) continue
            val hasMore = if (ahead.isDirect && lacking >= TRANSFER_BYTES) readInPlace(lacking) else refill()
            if (!hasMore) throw EOFException("the stream ended inside a Tenso packet, after ${packet.position()} of at least $size bytes")
        }
    }

    /** A size in a header is only the sender's word, so the memory taken for it follows the bytes that have arrived. */
    private fun trustedBytes(): Long = maxOf(maxOf(packet.position(), largestSize).toLong() * GROWTH, TRUSTED_BYTES)

    /** The buffer's next step towards [size]. Steps are counted back from there, so that all but the last add up to little. */
    private fun nextCapacity(size: Int): Int {
        var step = size.toLong()
        while (step > trustedBytes()) step = (step + GROWTH - 1) / GROWTH
        // A bundle announces its members one by one, and must not be copied for each.
        return maxOf(step, minOf(packet.capacity() * 3L / 2, limit.toLong())).toInt()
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
}

private const val FIRST_CAPACITY = 16 shl 10

/** This much is taken on the sender's word. */
private const val TRUSTED_BYTES = 1L shl 20
private const val GROWTH = 8
