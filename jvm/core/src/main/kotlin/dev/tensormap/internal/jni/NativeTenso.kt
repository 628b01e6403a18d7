package dev.tensormap.internal.jni

import java.nio.ByteBuffer

/** The natives of `rust/jni/src/tenso.rs`. Each Long before an Int is an address in a direct buffer. */
internal object NativeTenso {
    @JvmStatic external fun info(head: Long, length: Int): ByteArray

    /** The packet has a checksum, and [locate] needs all of it for the head. */
    const val NEEDS_ALL = -2

    /**
     * Writes the protocol as a Long at [answer]. If the packet is a header, a plain body and at most a sound checksum, it adds
     * the dtype, the body's start and end, and the shape, and returns the rank. Otherwise it returns -1 or [NEEDS_ALL].
     */
    @JvmStatic external fun locate(head: Long, length: Int, packetBytes: Int, answer: Long): Int

    @JvmStatic external fun decode(packet: ByteBuffer): Long

    @JvmStatic external fun framer(): Long

    @JvmStatic external fun needed(framer: Long, received: Long, length: Int): Long

    /** The bytes that go before each body, and those after the last. Only for plain bodies. */
    @JvmStatic external fun preambles(request: ByteArray): ByteArray

    @JvmStatic external fun encoder(request: ByteArray): Long

    @JvmStatic external fun push(encoder: Long, bytes: Long, length: Int)

    /** Moves some of the encoded bytes to [dst], and returns how many: zero only if there are none. */
    @JvmStatic external fun drain(encoder: Long, dst: Long, room: Int): Int
}
