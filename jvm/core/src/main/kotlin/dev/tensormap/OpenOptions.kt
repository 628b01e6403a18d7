package dev.tensormap

import dev.tensormap.internal.jni.WireWriter

/** How to open a checkpoint. It is immutable: each call returns a changed copy. */
public class OpenOptions private constructor(private val settings: LinkedHashMap<String, String>) {
    /** The defaults, which suit a complete checkpoint. */
    public constructor() : this(LinkedHashMap())

    /**
     * Opens a partly downloaded checkpoint. The tensors of absent shards are left out of the listing, and
     * [Checkpoint.missingShards] names those shards.
     */
    public fun allowMissingShards(allow: Boolean): OpenOptions = with("allowMissingShards", allow)

    /**
     * By default, a tensor's digest is checked once, by the first call that reads all of it, maps all of it up to 256 MiB, or reads
     * a part of a tensor of up to 4 MiB.
     *
     * With true, each tensor is [verified][TensorStorage.verify] when it is first loaded, whatever its size. With false, only
     * `verify` checks digests.
     */
    public fun verifyOnLoad(verify: Boolean): OpenOptions = with("verifyOnLoad", verify)

    /**
     * The most threads that one large read uses, the caller's included. Zero, the default, is one for each core. A listing
     * mostly waits for storage, and uses twice as many unless this is one.
     */
    public fun threads(threads: Int): OpenOptions {
        require(threads >= 0) { "the thread count $threads is negative" }
        return with("threads", threads)
    }

    /** How [TensorStorage.dotRows] treats its vectors when the weights are integer codes. The default is [Precision.INT16]. */
    public fun precision(precision: Precision): OpenOptions = with("precision", precision.ordinal)

    /**
     * How copying reads get at a file's bytes. The default is the system property `tensormap.read.method`, else the
     * environment variable `TENSORMAP_READ_METHOD`, else [ReadMethod.AUTO].
     */
    public fun readMethod(method: ReadMethod): OpenOptions = with(READ_METHOD, method)

    /**
     * What is warmed without being asked. The default is the system property `tensormap.warm`, else the
     * environment variable `TENSORMAP_WARM`, else [WarmOnUse.AUTO]. A failure to warm is logged, and not thrown.
     */
    public fun warmOnUse(mode: WarmOnUse): OpenOptions = with(WARM_ON_USE, mode)

    /** How to warm. The default is `tensormap.warm.method`, else `TENSORMAP_WARM_METHOD`, else [WarmMethod.AUTO]. */
    public fun warmMethod(method: WarmMethod): OpenOptions = with(WARM_METHOD, method)

    /**
     * The threads of one warming, up to 256; zero chooses by file system. The default is `tensormap.warm.threads`, else
     * `TENSORMAP_WARM_THREADS`, else zero.
     */
    public fun warmThreads(threads: Int): OpenOptions {
        require(threads >= 0) { "the thread count $threads is negative" }
        return with(WARM_THREADS, threads)
    }

    private fun with(name: String, value: Any) = OpenOptions(LinkedHashMap(settings).also { it[name] = value.toString() })

    /** What is not set comes from the system properties. The core parses the words. */
    internal fun writeTo(writer: WireWriter) {
        val all = LinkedHashMap(settings)
        for (name in arrayOf(READ_METHOD, WARM_ON_USE, WARM_METHOD, WARM_THREADS)) all.putIfAbsent(name, System.getProperty(name, ""))
        writer.list(all.entries) { (name, value) ->
            text(name)
            text(value)
        }
    }

    override fun toString(): String = "OpenOptions$settings"
}

private const val READ_METHOD = "tensormap.read.method"
private const val WARM_ON_USE = "tensormap.warm"
private const val WARM_METHOD = "tensormap.warm.method"
private const val WARM_THREADS = "tensormap.warm.threads"
