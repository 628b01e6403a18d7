package dev.tensormap

import dev.tensormap.internal.tenso.decodePacket
import dev.tensormap.internal.tenso.describePacket
import dev.tensormap.internal.tenso.encodingOf
import java.io.IOException
import java.nio.ByteBuffer

/**
 * Tenso packets in memory. [TensoReader] and [TensoWriter] move them over channels and streams, and a `.tenso` file
 * opens as a [Checkpoint]. Any thread may call these.
 */
public object Tenso {
    /**
     * Copies [tensor] into a new packet: a direct buffer that the caller owns, whose body lies at a multiple of 64.
     *
     * @throws UnsupportedOperationException if Tenso cannot hold its dtype or shape, or no buffer can hold the packet.
     * @throws IllegalArgumentException if [TensoOptions.strict] refuses it.
     * @throws LimitExceededException if direct memory runs out.
     */
    @JvmStatic
    @JvmOverloads
    @Throws(IOException::class)
    public fun encode(tensor: TensorStorage, options: TensoOptions = TensoOptions()): ByteBuffer = encodingOf(options, tensor).toBuffer()

    /** Copies up to 255 tensors, in the map's order, into one packet, which Python reads as a dict. It fails as the other does. */
    @JvmStatic
    @JvmOverloads
    @Throws(IOException::class)
    public fun encode(bundle: Map<String, TensorStorage>, options: TensoOptions = TensoOptions()): ByteBuffer =
        encodingOf(options, bundle).toBuffer()

    /**
     * The packet in the remaining bytes of [packet], whose position does not move. No body is copied: the tensors read
     * from that memory, and show any later change to it. Checksums are checked now.
     *
     * @throws MalformedFileException if the packet is cut short or damaged; [DigestMismatchException] is one.
     * @throws UnsupportedOperationException if its protocol, dtype or flags are not known.
     */
    @JvmStatic
    @Throws(IOException::class)
    public fun decode(packet: ByteBuffer): TensoPacket = decodePacket(packet, packet.position(), packet.remaining())

    /** Decodes the packet in an array, from which its tensors then read. */
    @JvmStatic
    @Throws(IOException::class)
    public fun decode(packet: ByteArray): TensoPacket = decode(ByteBuffer.wrap(packet))

    /**
     * What the header at the position of [head] says. The rest of the packet need not be there; 320 bytes are always
     * enough. The position does not move. It fails as [decode] does.
     */
    @JvmStatic
    @Throws(IOException::class)
    public fun info(head: ByteBuffer): TensoPacketInfo = describePacket(head)
}
