package dev.tensormap

import dev.tensormap.internal.jni.DTypeTable
import dev.tensormap.internal.jni.MetadataEncoder
import dev.tensormap.internal.jni.WireWriter
import java.util.function.BiConsumer
import java.util.function.Predicate

/**
 * How to write or convert a checkpoint. It is immutable: each call returns a changed copy.
 *
 * An option that the target's format lacks is an [IllegalArgumentException] when the write starts. So is [filter],
 * [dropPrefix] or [progress] outside a conversion.
 */
public class WriteOptions private constructor(
    private val settings: Map<String, Long>,
    private val pairs: Map<String, ByteArray>,
    internal val keep: Predicate<String>?,
    internal val keepsDtype: Predicate<String>?,
    internal val listener: BiConsumer<Long, Long>?,
    private val droppedPrefix: String?,
    private val recipe: String?,
) {
    /** One new, uncompressed file, with every tensor as it is. */
    public constructor() : this(emptyMap(), emptyMap(), null, null, null, null, null)

    /** Whether to replace a checkpoint of the same name, with all of its shards. */
    public fun overwrite(overwrite: Boolean): WriteOptions = with("overwrite", overwrite)

    /**
     * Starts a new shard before the tensors of one exceed [bytes]. A larger tensor has a shard to itself. If everything
     * fits in one shard, the result is one plain file.
     */
    public fun shardSizeInBytes(bytes: Long): WriteOptions {
        require(bytes > 0) { "the shard size $bytes is not positive" }
        return with("shardSizeInBytes", bytes)
    }

    /**
     * Stores float and quantised tensors as [DType.F32], [DType.F16] or [DType.BF16], rounding to nearest even. BOOL,
     * complex and whole-byte integer tensors stay as they are.
     *
     * It also overrides the dtype given to [CheckpointWriter.write], which is logged as a warning. A finite value that is
     * too large for [dtype] is an [UnsupportedOperationException].
     */
    public fun cast(dtype: DType): WriteOptions = with("cast", DTypeTable.rowOf(dtype).position.toLong())

    /**
     * Quantises the matrices of a .gguf or .zt file by one of llama.cpp's recipes: `q8_0`, `q4_0`, `q5_0`, `q4_k_s`, `q4_k_m`,
     * `q5_k_s`, `q5_k_m` or `q6_k`. A conversion decodes the weights of other schemes first.
     *
     * A tensor that is already in a ggml type as small stays as it is. NaN or infinity in a weight is an
     * [UnsupportedOperationException] that names the tensor.
     */
    public fun quantize(recipe: String): WriteOptions = copy(recipe = recipe)

    /**
     * Exempts the tensors whose names [isKept] accepts from [cast] and [quantize]. A conversion gives it the source's names. It
     * replaces any earlier choice.
     */
    public fun keepDtype(isKept: Predicate<String>): WriteOptions = with("keepDtype", true).copy(keepsDtype = isKept)

    /**
     * Starts each tensor of a .zt file at a multiple of [bytes], a power of two from 4,096 to 2 MiB. The default,
     * 65,536, is the canonical one. In a .gguf file it is a power of two from 8, and 32 by default.
     */
    public fun alignmentInBytes(bytes: Int): WriteOptions {
        require(bytes > 0) { "the alignment $bytes is not positive" }
        return with("alignmentInBytes", bytes.toLong())
    }

    /** Whether to compress each tensor, which then cannot be mapped. A .zt file uses seekable zstd, and a .tenso file LZ4. */
    public fun compress(compress: Boolean): WriteOptions = with("compress", compress)

    /** The protocol of a .tenso file: 4, the default, or 2. See [TensoOptions.protocol]. */
    public fun tensoProtocol(protocol: Int): WriteOptions = with("tensoProtocol", TensoOptions().protocol(protocol).protocol.toLong())

    /**
     * Adds a copy of one pair of metadata. In a conversion it replaces the source's pair of that key.
     *
     * [value] is of a type that [Metadata] holds, or a narrower number. safetensors stores all but text as JSON.
     */
    public fun metadata(key: String, value: Any?): WriteOptions = metadata(mapOf(key to value))

    /** Adds a copy of each of [pairs], as the call for one pair does. */
    public fun metadata(pairs: Map<String, Any?>): WriteOptions =
        copy(pairs = this.pairs + pairs.mapValues { (key, value) -> MetadataEncoder.pair(key, value) })

    /** Whether to leave out the metadata of a converted checkpoint and the attributes of copied tensors. */
    public fun dropMetadata(drop: Boolean): WriteOptions = with("dropMetadata", drop)

    /**
     * Has a conversion copy only the tensors whose names [keep] accepts, as must any earlier filter.
     * The parts of a quantised weight are kept or left out with that weight.
     */
    public fun filter(keep: Predicate<String>): WriteOptions = with("filter", true).copy(keep = this.keep?.and(keep) ?: keep)

    /**
     * Has a conversion leave out [prefix], such as `state_dict.`, from each name that starts with it. A [filter] sees the
     * whole names. It is an error if no name starts with it, or if two tensors would get the same name.
     */
    public fun dropPrefix(prefix: String): WriteOptions = copy(droppedPrefix = prefix)

    /**
     * Has a conversion call [listener], on the calling thread, with the source's bytes copied so far and in all. An exception
     * from it stops the conversion, leaves the target as it was, and reaches the caller.
     */
    public fun progress(listener: BiConsumer<Long, Long>): WriteOptions = with("progress", true).copy(listener = listener)

    /** The dtype of floats for which the caller names none: that of the cast, if it applies to [name], or else F32. */
    internal fun floatTypeOf(name: String): DType {
        val cast = listOf(DType.F16, DType.BF16).find { DTypeTable.rowOf(it).position.toLong() == settings["cast"] }
        return cast?.takeUnless { keepsDtype?.test(name) == true } ?: DType.F32
    }

    private fun with(name: String, value: Boolean) = with(name, if (value) 1 else 0)

    private fun with(name: String, value: Long) = copy(settings = settings + (name to value))

    private fun copy(
        settings: Map<String, Long> = this.settings,
        pairs: Map<String, ByteArray> = this.pairs,
        keep: Predicate<String>? = this.keep,
        keepsDtype: Predicate<String>? = this.keepsDtype,
        listener: BiConsumer<Long, Long>? = this.listener,
        droppedPrefix: String? = this.droppedPrefix,
        recipe: String? = this.recipe,
    ) = WriteOptions(settings, pairs, keep, keepsDtype, listener, droppedPrefix, recipe)

    internal fun writeTo(writer: WireWriter) {
        writer.list(settings.entries) { (name, value) ->
            text(name)
            long(value)
        }
        writer.list(listOfNotNull(droppedPrefix)) { text(it) }
        writer.list(listOfNotNull(recipe)) { text(it) }
        writer.list(pairs.values) { encoded(it) }
    }

    override fun toString(): String = "WriteOptions$settings"
}
