package dev.tensormap

import java.util.Collections

/**
 * The tensors of one packet. They read from the packet's memory and keep it alive; there is nothing to close.
 *
 * A dense, uncompressed tensor's `byteBuffer` is a view of that memory. Compressed, sparse and quantised ones are
 * decoded on reading, the last as F32.
 */
public class TensoPacket internal constructor(
    /** The protocol that it was written in: 2, 3 or 4. */
    public val protocol: Int,
    private val members: List<TensorStorage>,
) {
    /**
     * Its one tensor.
     *
     * @throws IllegalStateException if it is a bundle of none or several.
     */
    public val tensor: TensorStorage
        get() = checkNotNull(members.singleOrNull()) { "the packet holds ${members.size} tensors, ${tensors.keys}; use tensors" }

    private var byName: Map<String, TensorStorage>? = null

    /**
     * Its tensors by name, in their order in the packet. The keys of nested bundles are joined with dots. A packet that
     * is no bundle has one, named `tensor`.
     */
    public val tensors: Map<String, TensorStorage>
        get() = byName ?: Collections.unmodifiableMap(members.associateBy { it.name }).also { byName = it }

    override fun toString(): String = "TensoPacket$members"
}
