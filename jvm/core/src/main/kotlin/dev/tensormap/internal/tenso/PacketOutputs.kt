package dev.tensormap.internal.tenso

import dev.tensormap.TensorStorage
import dev.tensormap.internal.read.MAX_ALIGNED_BYTES
import dev.tensormap.internal.read.allocateAligned
import dev.tensormap.internal.read.allocatePacket
import java.io.Closeable
import java.io.OutputStream
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.Channel
import java.nio.channels.GatheringByteChannel
import java.nio.channels.IllegalBlockingModeException
import java.nio.channels.SelectableChannel
import java.nio.channels.WritableByteChannel

/** Where the bytes of a packet go. They collect in [pending]. */
internal abstract class PacketOutput(protected var pending: ByteBuffer) {
    /** Empties or enlarges [pending], which is full. */
    protected abstract fun makeRoom()

    /** Tells of about how many bytes are coming. */
    open fun expect(sizeInBytes: Long) {}

    /** Copies the first [length] of [bytes]. */
    fun put(bytes: ByteBuffer, length: Int) = inPieces(length.toLong()) { offset, room -> room.put(0, bytes, offset.toInt(), room.limit()) }

    open fun put(tensor: TensorStorage) = inPieces(tensor.sizeInBytes) { offset, room -> tensor.readBytes(offset, room) }

    private inline fun inPieces(size: Long, fill: (offset: Long, room: ByteBuffer) -> Unit) {
        var done = 0L
        while (done < size) {
            if (!pending.hasRemaining()) makeRoom()
            val length = minOf(size - done, pending.remaining().toLong()).toInt()
            fill(done, pending.slice(pending.position(), length))
            pending.position(pending.position() + length)
            done += length
        }
    }
}

/** Collects a whole packet. */
internal class MemoryOutput : PacketOutput(ByteBuffer.allocate(0)) {
    override fun expect(sizeInBytes: Long) = resize(sizeInBytes)

    override fun makeRoom() = resize((2L * pending.capacity()).coerceIn(1024, maxOf(MAX_ALIGNED_BYTES, pending.capacity() + 1).toLong()))

    private fun resize(capacity: Long) {
        if (capacity > MAX_ALIGNED_BYTES) throw UnsupportedOperationException("the packet is larger than a buffer; use a TensoWriter")
        pending = allocatePacket(capacity.toInt()).put(pending.flip())
    }

    fun packet(): ByteBuffer = pending.slice(0, pending.position()).order(ByteOrder.LITTLE_ENDIAN)
}

/** Sends packets on. */
internal abstract class SendingOutput(pending: ByteBuffer, val target: Closeable) : PacketOutput(pending) {
    /** Whether any byte of the present packet may have left. */
    var hasSent = false
        protected set

    open fun begin() {
        pending.clear()
        hasSent = false
    }

    open fun end() = makeRoom()
}

internal class StreamOutput(private val stream: OutputStream) : SendingOutput(ByteBuffer.allocate(TRANSFER_BYTES), stream) {
    override fun makeRoom() {
        hasSent = true
        stream.write(pending.array(), 0, pending.position())
        pending.clear()
    }

    override fun end() {
        makeRoom()
        stream.flush()
    }
}

internal class ChannelOutput(private val channel: WritableByteChannel) : SendingOutput(allocateAligned(TRANSFER_BYTES), channel) {
    override fun begin() {
        checkBlocking(channel)
        super.begin()
    }

    override fun makeRoom() = send()

    /** A long body in native memory goes out from where it lies, in one call with the header before it. */
    override fun put(tensor: TensorStorage) {
        val isNative = tensor.isFileBacked || tensor.memory?.bytes?.isDirect == true
        if (!isNative || tensor.sizeInBytes <= pending.remaining() || !isMappable(tensor)) return super.put(tensor)
        for (offset in 0 until tensor.sizeInBytes step WINDOW_BYTES) {
            send(tensor.byteBuffer(offset, minOf(WINDOW_BYTES, tensor.sizeInBytes - offset).toInt()))
        }
    }

    /** Some mounts refuse mappings. */
    private fun isMappable(tensor: TensorStorage) = try {
        if (tensor.isFileBacked) tensor.checkMappable()
        true
    } catch (_: UnsupportedOperationException) {
        false
    }

    private fun send(body: ByteBuffer? = null) {
        hasSent = true
        pending.flip()
        if (body != null && channel is GatheringByteChannel) {
            val both = arrayOf(pending, body)
            while (pending.hasRemaining()) channel.write(both)
        }
        while (pending.hasRemaining()) channel.write(pending)
        while (body != null && body.hasRemaining()) channel.write(body)
        pending.clear()
    }
}

private const val WINDOW_BYTES = 1L shl 30

/** The size of the buffer between a reader or a writer and its channel or stream. */
internal const val TRANSFER_BYTES = 64 shl 10

/** On any other channel, waiting for a whole packet would spin. */
internal fun checkBlocking(channel: Channel) {
    if (channel is SelectableChannel && !channel.isBlocking) throw IllegalBlockingModeException()
}
