package dev.tensormap

import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.read.MAX_ALIGNED_BYTES
import dev.tensormap.internal.read.allocateAligned
import dev.tensormap.internal.tenso.PacketReceiver
import dev.tensormap.internal.tenso.TRANSFER_BYTES
import dev.tensormap.internal.tenso.checkBlocking
import dev.tensormap.internal.tenso.decodePacket
import java.io.Closeable
import java.io.IOException
import java.io.InputStream
import java.nio.ByteBuffer
import java.nio.channels.ReadableByteChannel
import java.util.concurrent.locks.ReentrantLock
import kotlin.concurrent.withLock

/**
 * Reads Tenso packets from a blocking channel or a stream. It reads ahead, so nothing else may read from the same one.
 *
 * Each packet arrives in direct memory at a multiple of 64, so a body that its sender aligned is aligned there too.
 * That memory counts against `-XX:MaxDirectMemorySize`, which by default equals the heap's limit. It is taken as the
 * bytes arrive, and not on the word of a header.
 *
 * Threads may share a reader; their calls take turns. After a timeout, the next call goes on where that one stopped.
 */
public class TensoReader private constructor(
    private val source: Closeable,
    maxPacketBytes: Int,
    ahead: ByteBuffer,
    read: (ByteBuffer) -> Int,
) : Closeable {
    init {
        require(maxPacketBytes > 0) { "maxPacketBytes is $maxPacketBytes, but must be positive" }
    }

    private val receiver = PacketReceiver(minOf(maxPacketBytes, MAX_ALIGNED_BYTES), ahead, read)
    private val lock = ReentrantLock()

    @Volatile private var isClosed = false

    /** A packet of more than [maxPacketBytes], 1 GiB by default, is refused before any memory is taken for it. */
    @JvmOverloads
    public constructor(channel: ReadableByteChannel, maxPacketBytes: Int = DEFAULT_LIMIT) :
        this(channel, maxPacketBytes, allocateAligned(TRANSFER_BYTES), { dst ->
            checkBlocking(channel)
            channel.read(dst)
        })

    /** Reads packets from a stream, which copies each byte once more than a channel does. */
    @JvmOverloads
    public constructor(stream: InputStream, maxPacketBytes: Int = DEFAULT_LIMIT) :
        this(stream, maxPacketBytes, ByteBuffer.allocate(TRANSFER_BYTES), { dst ->
            stream.read(dst.array(), dst.position(), dst.remaining()).also { dst.position(dst.position() + maxOf(it, 0)) }
        })

    /**
     * The next packet, in memory of its own, or null if the stream has ended between packets.
     *
     * @throws java.io.EOFException if it ends inside a packet.
     * @throws LimitExceededException if the packet is over the limit, and then no later packet can be read. Also if
     *   direct memory runs out, and then the call can be repeated.
     * @throws MalformedFileException if the bytes are no sound packet. After a [DigestMismatchException], the next
     *   call reads the next packet.
     * @throws UnsupportedOperationException if the packet's protocol, dtype or flags are not known.
     */
    @Throws(IOException::class)
    public fun read(): TensoPacket? = next(keep = true)

    /**
     * Reads the next packet into a buffer that this reader keeps, which grows to the largest packet so far. The next call
     * of either kind overwrites it, so finish with the tensors first.
     */
    @Throws(IOException::class)
    public fun readReusingBuffer(): TensoPacket? = next(keep = false)

    /** Closes the channel or the stream. Packets that were read stay valid, and further reads are an [IllegalStateException]. */
    @Throws(IOException::class)
    override fun close() {
        isClosed = true
        source.close()
    }

    private fun next(keep: Boolean): TensoPacket? {
        NativeLibrary.checkStack()
        return lock.withLock {
            check(!isClosed) { "the reader is closed" }
            receiver.next(keep)?.let { decodePacket(it, 0, it.limit()) }
        }
    }
}

private const val DEFAULT_LIMIT = 1 shl 30
