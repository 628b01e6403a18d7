package dev.tensormap

/** How to write Tenso packets. It is immutable: each call returns a changed copy. */
public class TensoOptions private constructor(
    internal val protocol: Int,
    internal val checksum: Boolean,
    internal val compress: Boolean,
    internal val strict: Boolean,
) {
    /** Protocol 4, with no checksum and no compression, and not strict. */
    public constructor() : this(4, false, false, false)

    /** 4, which Python's tenso 0.24 reads, or 2, which 0.5.0 reads. Neither release reads the other's. */
    public fun protocol(protocol: Int): TensoOptions {
        require(protocol == 2 || protocol == 4) { "the Tenso protocol is 2 or 4, not $protocol" }
        return TensoOptions(protocol, checksum, compress, strict)
    }

    /** Follows each body with its XXH3 checksum. */
    public fun checksum(checksum: Boolean): TensoOptions = TensoOptions(protocol, checksum, compress, strict)

    /** Writes each body as an LZ4 frame. */
    public fun compress(compress: Boolean): TensoOptions = TensoOptions(protocol, checksum, compress, strict)

    /**
     * Refuses, with an [IllegalArgumentException], a tensor whose bytes would first have to be gathered or decoded:
     * any that is not one row-major, little-endian run in a file or a buffer.
     */
    public fun strict(strict: Boolean): TensoOptions = TensoOptions(protocol, checksum, compress, strict)

    override fun toString(): String = "TensoOptions(protocol=$protocol, checksum=$checksum, compress=$compress, strict=$strict)"
}
