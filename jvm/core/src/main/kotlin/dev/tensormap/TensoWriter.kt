package dev.tensormap

import dev.tensormap.internal.tenso.ChannelOutput
import dev.tensormap.internal.tenso.PacketEncoding
import dev.tensormap.internal.tenso.SendingOutput
import dev.tensormap.internal.tenso.StreamOutput
import dev.tensormap.internal.tenso.encodingOf
import java.io.Closeable
import java.io.IOException
import java.io.OutputStream
import java.nio.channels.WritableByteChannel
import java.util.concurrent.locks.ReentrantLock
import kotlin.concurrent.withLock

/**
 * Writes Tenso packets to a blocking channel or a stream, in memory that does not grow with their size. The exception is
 * a compressed member of a bundle, which is held in native memory until it is whole, since its length goes first.
 *
 * Each call has sent its whole packet when it returns. Threads may share a writer; their packets never interleave.
 */
public class TensoWriter private constructor(private val output: SendingOutput, private val options: TensoOptions) : Closeable {
    private val lock = ReentrantLock()

    /** Why no more can be written. */
    @Volatile private var refusal: String? = null

    /**
     * A long, plain body that lies in a file or a direct buffer is not copied: the channel gets it, with the header, in
     * a gathered write. Such a file must not be truncated meanwhile, as with any mapping.
     */
    @JvmOverloads
    public constructor(channel: WritableByteChannel, options: TensoOptions = TensoOptions()) : this(ChannelOutput(channel), options)

    /** Bodies are copied through a small buffer, and the stream is flushed after each packet. */
    @JvmOverloads
    public constructor(stream: OutputStream, options: TensoOptions = TensoOptions()) : this(StreamOutput(stream), options)

    /**
     * Sends [tensor] as one packet. A refusal sends nothing. After a failure that leaves a packet half sent, further
     * calls are an [IllegalStateException].
     *
     * @throws UnsupportedOperationException if Tenso cannot hold its dtype or shape.
     * @throws IllegalArgumentException if [TensoOptions.strict] refuses it.
     */
    @Throws(IOException::class)
    public fun write(tensor: TensorStorage): Unit = send(encodingOf(options, tensor))

    /** Sends up to 255 tensors, in the map's order, as one packet, which Python reads as a dict. It fails as the other does. */
    @Throws(IOException::class)
    public fun write(bundle: Map<String, TensorStorage>): Unit = send(encodingOf(options, bundle))

    /** Closes the channel or the stream. Further writes are an [IllegalStateException]. */
    @Throws(IOException::class)
    override fun close() {
        refusal = "the writer is closed"
        output.target.close()
    }

    private fun send(packet: PacketEncoding) = lock.withLock {
        refusal?.let { throw IllegalStateException(it) }
        output.begin()
        try {
            packet.writeTo(output)
            output.end()
        } catch (failure: Throwable) {
            if (output.hasSent) refusal = refusal ?: "an earlier packet was cut short by $failure"
            throw failure
        }
    }
}
