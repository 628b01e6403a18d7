package dev.tensormap

import dev.tensormap.internal.jni.WireWriter

/** How to open a checkpoint. It is immutable: each call returns a changed copy. */
public class OpenOptions private constructor(private val settings: LinkedHashMap<String, Long>) {
    /** The defaults, which suit a complete checkpoint. */
    public constructor() : this(LinkedHashMap())

    /**
     * Opens a partly downloaded checkpoint. The tensors of absent shards are left out of the listing, and
     * [Checkpoint.missingShards] names those shards.
     */
    public fun allowMissingShards(allow: Boolean): OpenOptions = with("allowMissingShards", if (allow) 1 else 0)

    /**
     * By default, a tensor's digest is checked once, by the first call that reads all of it, maps all of it up to 256 MiB, or reads
     * a part of a tensor of up to 4 MiB.
     *
     * With true, each tensor is [verified][TensorStorage.verify] when it is first loaded, whatever its size. With false, only
     * `verify` checks digests.
     */
    public fun verifyOnLoad(verify: Boolean): OpenOptions = with("verifyOnLoad", if (verify) 1 else 0)

    /**
     * The most threads that one large read uses, the caller's included. Zero, the default, is one for each core. A listing
     * mostly waits for storage, and uses twice as many unless this is one.
     */
    public fun threads(threads: Int): OpenOptions {
        require(threads >= 0) { "the thread count $threads is negative" }
        return with("threads", threads.toLong())
    }

    /**
     * How copying reads get at a file's bytes. The default is the system property `tensormap.read.method`, else the
     * environment variable `TENSORMAP_READ_METHOD`, else [ReadMethod.AUTO].
     */
    public fun readMethod(method: ReadMethod): OpenOptions = with("readMethod", method.code.toLong())

    /**
     * What is warmed without being asked. The default is the system property `tensormap.warm`, else the
     * environment variable `TENSORMAP_WARM`, else [WarmOnUse.AUTO]. A failure to warm is logged, and not thrown.
     */
    public fun warmOnUse(mode: WarmOnUse): OpenOptions = with("warmOnUse", mode.code.toLong())

    /** How to warm. The default is `tensormap.warm.method`, else `TENSORMAP_WARM_METHOD`, else [WarmMethod.AUTO]. */
    public fun warmMethod(method: WarmMethod): OpenOptions = with("warmMethod", method.code.toLong())

    /**
     * The threads of one warming, up to 256; zero chooses by file system. The default is `tensormap.warm.threads`, else
     * `TENSORMAP_WARM_THREADS`, else zero.
     */
    public fun warmThreads(threads: Int): OpenOptions {
        require(threads >= 0) { "the thread count $threads is negative" }
        return with("warmThreads", threads.toLong())
    }

    /** Takes what is not set from the system properties. Rust does the same with the environment. */
    private fun orProperties(): OpenOptions = this
        .orProperty("readMethod", "tensormap.read.method", "auto, read or map") { word ->
            listOf(ReadMethod.AUTO, ReadMethod.READ, ReadMethod.MAP).find { "$it" == word }?.code
        }.orProperty("warmOnUse", "tensormap.warm", "auto, off, shard or siblings") { word ->
            listOf(WarmOnUse.AUTO, WarmOnUse.OFF, WarmOnUse.SHARD, WarmOnUse.SIBLINGS).find { "$it" == word }?.code
        }.orProperty("warmMethod", "tensormap.warm.method", "auto, read or map") { word ->
            listOf(WarmMethod.AUTO, WarmMethod.READ, WarmMethod.MAP).find { "$it" == word }?.code
        }.orProperty("warmThreads", "tensormap.warm.threads", "a count") { word -> word.toIntOrNull()?.takeIf { it >= 0 } }

    private inline fun orProperty(name: String, property: String, expected: String, parse: (String) -> Int?): OpenOptions {
        val value = System.getProperty(property) ?: return this
        if (name in settings || value.isBlank()) return this
        return with(name, requireNotNull(parse(value.trim().lowercase())) { "$property is '$value', but must be $expected" }.toLong())
    }

    private fun with(name: String, value: Long) = OpenOptions(LinkedHashMap(settings).also { it[name] = value })

    internal fun writeTo(writer: WireWriter) = writer.list(orProperties().settings.entries) { (name, value) ->
        text(name)
        long(value)
    }

    override fun toString(): String = "OpenOptions$settings"
}
