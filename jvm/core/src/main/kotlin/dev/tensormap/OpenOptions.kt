package dev.tensormap

import dev.tensormap.internal.WireWriter

/** How to open a checkpoint. It is immutable: each call returns a changed copy. */
public class OpenOptions private constructor(private val settings: Map<String, Long>) {
    /** The defaults, which suit a complete checkpoint. */
    public constructor() : this(emptyMap())

    /**
     * Opens a partly downloaded checkpoint. The tensors of absent shards are left out of the listing, and
     * [Checkpoint.missingShards] names those shards.
     */
    public fun allowMissingShards(allow: Boolean): OpenOptions = with("allowMissingShards", if (allow) 1 else 0)

    /** Has each load of a tensor [verify][TensorStorage.verify] it, until it has passed once. */
    public fun verifyOnLoad(verify: Boolean): OpenOptions = with("verifyOnLoad", if (verify) 1 else 0)

    /** The most threads that one large read or listing uses, the caller's included. Zero, the default, is one for each core. */
    public fun threads(threads: Int): OpenOptions {
        require(threads >= 0) { "the thread count $threads is negative" }
        return with("threads", threads.toLong())
    }

    private fun with(name: String, value: Long) = OpenOptions(settings + (name to value))

    internal fun writeTo(writer: WireWriter) = writer.list(settings.entries) { (name, value) ->
        text(name)
        long(value)
    }

    override fun toString(): String = "OpenOptions$settings"
}
