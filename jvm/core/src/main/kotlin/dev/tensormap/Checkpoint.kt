package dev.tensormap

import dev.tensormap.internal.jni.MetadataWire
import dev.tensormap.internal.jni.NativeCheckpoint
import dev.tensormap.internal.jni.NativeLibrary
import dev.tensormap.internal.jni.NativeVerify
import dev.tensormap.internal.jni.WireReader
import dev.tensormap.internal.jni.isWellFormed
import dev.tensormap.internal.jni.selectAll
import dev.tensormap.internal.jni.selectNamed
import dev.tensormap.internal.jni.selectTensors
import dev.tensormap.internal.jni.utf8
import dev.tensormap.internal.jni.wire
import dev.tensormap.internal.lifetime.NativeHandle
import dev.tensormap.internal.read.Listing
import dev.tensormap.internal.store.ClassPathStore
import dev.tensormap.internal.store.Location
import dev.tensormap.internal.store.Opening
import java.io.IOException
import java.nio.ByteBuffer
import java.nio.file.FileSystems
import java.nio.file.Path

/**
 * The tensors of a model, in any format and any number of shards.
 *
 * Every call blocks, and any number of threads may share a checkpoint. A missing or damaged file is an [IOException]
 * that names it, an unknown name is an [UnknownTensorException], and any call after [close] is an
 * [IllegalStateException].
 */
public class Checkpoint internal constructor(internal val handle: NativeHandle, private val location: Location) : AutoCloseable {
    // Threads that race make equal ones.
    @Volatile private var knownTensors: List<TensorInfo>? = null

    @Volatile private var knownMetadata: Metadata? = null

    @Volatile private var knownConfig: Metadata? = null

    /**
     * The absolute path of the index, or else of the file that was opened or chosen. Where there is no file, as with bytes
     * or a remote model, it is a relative path that only names the source.
     */
    public val path: Path = location.decode(WireReader(handle.use(NativeCheckpoint::path)).bytes())

    /** The folder of [path], which holds the model's tokenizer and other files. It is null where there is no file. */
    public val folder: Path? get() = if (path.isAbsolute) path.parent else null

    /** The `config.json` beside the weights, or null if there is none. */
    @get:Throws(IOException::class)
    public val config: Metadata? get() = handle.use { knownConfig ?: readConfig(it) }

    /** The format of the first shard, such as `safetensors` or `gguf`. This reads that shard's header. */
    @get:Throws(IOException::class)
    public val format: String get() = WireReader(handle.use(NativeCheckpoint::format)).text()

    /** The files that hold tensors, in order, the missing ones included. */
    public val shards: List<Path> get() = shards(missing = false)

    /** The shards that are absent. There are none unless [OpenOptions.allowMissingShards] was set. */
    public val missingShards: List<Path> get() = shards(missing = true)

    /** Every tensor, sorted by name. The first call reads every shard's header, in parallel. */
    @get:Throws(IOException::class)
    public val tensors: List<TensorInfo> get() = handle.use { knownTensors ?: listTensors(it) }

    /** The metadata of all shards; where they disagree, the first decides. This reads every shard's header. */
    @get:Throws(IOException::class)
    public val metadata: Metadata get() = handle.use { knownMetadata ?: readMetadata(it) }

    /**
     * A view of this checkpoint with each quantised weight as one F32 tensor, under the name and in the shape that the
     * unquantised model has. It knows FP8, compressed-tensors, gpt-oss's MXFP4, GPTQ, AWQ, bitsandbytes, MLX and ModelOpt.
     * Other tensors are as they are here, so a model with no scheme gives the same ones.
     *
     * This reads nothing. A later listing or load throws an [UnsupportedOperationException] for a scheme that is not known,
     * and a [MalformedFileException] for parts that are missing or misshapen. Closing either checkpoint closes both.
     */
    public fun dequantized(): Checkpoint = handle.use { Checkpoint(handle.lifetime.own(NativeCheckpoint.dequantized(it)), location) }

    /**
     * The tensors whose names start with [prefix] and a dot, under the rest of their names. A prefix that ends in a dot or a
     * slash is taken as it is. This reads nothing, and the result needs no closing: closing it closes only that scope.
     */
    public fun scope(prefix: String): Checkpoint = handle.use { checkpoint ->
        val lifetime = handle.lifetime.child("the scope '$prefix' of $path is closed")
        Checkpoint(lifetime.own(NativeCheckpoint.scope(checkpoint, utf8(prefix))), location.inScope())
    }

    /**
     * This checkpoint with [tensors] in place of those of the same names, or beside them. It keeps the metadata, the [config] and the
     * model's other files, so converting it to a folder gives a whole model.
     *
     * Nothing is copied, so this checkpoint and those of [tensors] must stay open. Closing the result leaves them open.
     *
     * @throws IllegalArgumentException for quantised codes, or the name of a part of a quantised weight. Use [dequantized] first.
     */
    @Throws(IOException::class)
    public fun with(tensors: Map<String, TensorStorage>): Checkpoint {
        NativeLibrary.checkStack()
        return Opening.replacing(handle, location.inScope(), LinkedHashMap(tensors))
    }

    /** Any tensor by name, as [loadTensorStorage] gives it. */
    @Throws(IOException::class)
    public operator fun get(name: String): TensorStorage = loadTensorStorage(name)

    /** Whether [tensors] lists [name]. A name that the index lacks takes every shard's header to rule out. */
    @Throws(IOException::class)
    public operator fun contains(name: String): Boolean = handle.use { isWellFormed(name) && NativeCheckpoint.contains(it, utf8(name)) }

    /** Describes a tensor. This reads the header of its shard, once. */
    @Throws(IOException::class)
    public fun info(name: String): TensorInfo = Listing(handle.use { NativeCheckpoint.info(it, utf8(name)) }, location)[0]

    /**
     * A tensor whose bytes can be used straight from its file, at any size. This maps the file, and reads no data
     * unless [OpenOptions.verifyOnLoad] or [OpenOptions.warmOnUse] asks for that.
     *
     * @throws UnsupportedOperationException saying why, if it is compressed, strided, sparse or big-endian, or its
     *   file system refuses mappings. [loadTensorStorage] reads those.
     */
    @Throws(IOException::class)
    public fun loadTensorStorageMapped(name: String): TensorStorage = loadTensorStorage(name).also { it.checkMappable() }

    /** Maps the tensor that [info] names. @throws IllegalArgumentException if its dtype or shape here differs from [info]. */
    @Throws(IOException::class)
    public fun loadTensorStorageMapped(info: TensorInfo): TensorStorage = loadTensorStorage(info).also { it.checkMappable() }

    /** Any tensor: file-backed if it can be, and otherwise decoded as it is read. Loading reads as [loadTensorStorageMapped] does. */
    @Throws(IOException::class)
    public fun loadTensorStorage(name: String): TensorStorage = handle.use { checkpoint ->
        val tensor = handle.lifetime.own(NativeCheckpoint.tensor(checkpoint, utf8(name)))
        TensorStorage(tensor)
    }

    /** Loads the tensor that [info] names. @throws IllegalArgumentException if its dtype or shape here differs from [info]. */
    @Throws(IOException::class)
    public fun loadTensorStorage(info: TensorInfo): TensorStorage = loadTensorStorage(info.name).also {
        require(it.dtype == info.dtype && it.shape == info.shape) { "$path holds $it, and not $info" }
    }

    /** Visits every tensor in file order. This reads every shard's header. */
    @Throws(IOException::class)
    public fun stream(): TensorStream = TensorStream(this, Listing(handle.use { NativeCheckpoint.tensorsInFileOrder(it, null) }, location))

    /** Visits the named tensors in file order, each once. This reads only the headers of their shards. */
    @Throws(IOException::class)
    public fun stream(names: Collection<String>): TensorStream {
        val request = wire { list(names) { text(it) } }
        return TensorStream(this, Listing(handle.use { NativeCheckpoint.tensorsInFileOrder(it, request) }, location))
    }

    /**
     * Reads everything that has a digest, in parallel, and compares: the tensors and shards of .zt, the checksums of other
     * formats, and the hashes that name files in the Hugging Face cache. The result tells how many tensors had none.
     *
     * @throws DigestMismatchException naming the damaged tensors.
     * @throws MalformedFileException for values that the format forbids.
     */
    @Throws(IOException::class)
    public fun verify(): Verification = Verification(WireReader(handle.use(NativeVerify::checkpoint)))

    /**
     * The SHA-256 content digest that .zt defines, as `sha256:` and 64 hexadecimal digits.
     *
     * It covers each tensor's name, shape, dtype, attributes and bytes, and not the format, alignment, compression,
     * shards or [metadata]. The digests that a .zt file records are taken on trust, so no data is read; [verify] checks
     * them. Any other tensor is read in full.
     *
     * @throws UnsupportedOperationException for a tensor that .zt cannot hold.
     */
    @Throws(IOException::class)
    public fun contentDigest(): String = WireReader(handle.use(NativeVerify::contentDigest)).text()

    /**
     * Starts reading every shard into the page cache in the background, and returns at once.
     *
     * It skips what is cached, shares the work with other processes that warm the same files, and stops before it would
     * fill the available memory. At its end it checks the digests of the tensors that it has read whole.
     */
    @Throws(IOException::class)
    public fun warm(): Warming = selectAll(handle).warm()

    /** Starts warming the named tensors in the background. This reads the headers of their shards first. */
    @Throws(IOException::class)
    public fun warm(names: Collection<String>): Warming = selectNamed(handle, names).warm()

    /** Starts warming tensors or views of this checkpoint in the background: the slices of one rank, say. */
    @Throws(IOException::class)
    public fun warm(tensors: Iterable<TensorStorage>): Warming = selectTensors(handle, tensors).warm()

    /** Frees every shard's pages in the page cache. See [TensorStorage.evict]. */
    @Throws(IOException::class)
    public fun evict(): Unit = selectAll(handle).evict()

    /** Frees the cached pages that hold only the named tensors. See [TensorStorage.evict]. */
    @Throws(IOException::class)
    public fun evict(names: Collection<String>): Unit = selectNamed(handle, names).evict()

    /** Frees the cached pages that hold only these tensors or views of this checkpoint. See [TensorStorage.evict]. */
    @Throws(IOException::class)
    public fun evict(tensors: Iterable<TensorStorage>): Unit = selectTensors(handle, tensors).evict()

    /** How many bytes of the shards, headers included, are in the page cache. See [TensorStorage.residentBytes]. */
    @Throws(IOException::class)
    public fun residentBytes(): Long = selectAll(handle).residentBytes()

    /** How many stored bytes of the named tensors are in the page cache. */
    @Throws(IOException::class)
    public fun residentBytes(names: Collection<String>): Long = selectNamed(handle, names).residentBytes()

    /** How many stored bytes of these tensors or views of this checkpoint are in the page cache. */
    @Throws(IOException::class)
    public fun residentBytes(tensors: Iterable<TensorStorage>): Long = selectTensors(handle, tensors).residentBytes()

    /** Says how the buffers of all tensors will be touched. See [TensorStorage.advise]. */
    public fun advise(access: Access): Unit = selectAll(handle).advise(access)

    /**
     * Refuses further calls, here and on every [TensorStorage] of this checkpoint. It does not wait: when the calls
     * that are running have ended, warmings are cancelled, the files are closed and their pages leave this process's
     * resident set.
     *
     * Buffers that were handed out stay correct, and keep their file mapped until they are collected. Every other
     * file is unmapped. Closing again does nothing.
     */
    override fun close(): Unit = handle.closeLifetime { checkpoint ->
        NativeCheckpoint.close(checkpoint)
        location.close()
    }

    override fun toString(): String = "Checkpoint($path)"

    private fun listTensors(checkpoint: Long): List<TensorInfo> {
        val listing = Listing(NativeCheckpoint.tensors(checkpoint), location)
        return listing.also { knownTensors = it }
    }

    private fun readMetadata(checkpoint: Long): Metadata {
        val outline = NativeCheckpoint.metadata(checkpoint)
        return MetadataWire.read(outline) { NativeCheckpoint.longMetadataLists(checkpoint) }.also { knownMetadata = it }
    }

    private fun readConfig(checkpoint: Long): Metadata? {
        val pairs = NativeCheckpoint.config(checkpoint) ?: return null
        return MetadataWire.readWhole(pairs).also { knownConfig = it }
    }

    private fun shards(missing: Boolean) = WireReader(handle.use { NativeCheckpoint.shards(it, missing) }).list { location.decode(bytes()) }

    public companion object {
        /**
         * Opens a folder, an index or a weights file. The content decides the format. With an index, this checks that
         * every shard exists and leaves each header until it is needed.
         *
         * [path] may be of any java.nio file system, of which only the ranges that are needed are read. Its tensors can be
         * mapped if they lie on the local disk, as does an uncompressed member of a local zip archive.
         *
         * @throws MissingFileException naming every absent shard.
         * @throws AmbiguousCheckpointException if a folder holds several checkpoints.
         * @throws MalformedFileException if a file is damaged or is not weights.
         */
        @JvmStatic
        @JvmOverloads
        @Throws(IOException::class)
        public fun open(path: Path, options: OpenOptions = OpenOptions()): Checkpoint {
            NativeLibrary.checkStack()
            return if (path.fileSystem == FileSystems.getDefault()) Opening.onDisk(path, options) else Opening.elsewhere(path, options)
        }

        /**
         * Opens the remaining bytes of [bytes] as one file of any format. Nothing is copied, and the buffer's position does not
         * move. The tensors are not file-backed, but their `byteBuffer` calls give views of the buffer.
         */
        @JvmStatic
        @Throws(IOException::class)
        public fun open(bytes: ByteBuffer): Checkpoint {
            NativeLibrary.checkStack()
            return Opening.ofBytes(bytes.slice())
        }

        /**
         * Opens a folder, an index or a weights file on the class path. [name] is as for [ClassLoader.getResource]. Shards and
         * the config are found beside it. What a local jar stores uncompressed is mapped in place.
         */
        @JvmStatic
        @JvmOverloads
        @Throws(IOException::class)
        public fun openResource(loader: ClassLoader, name: String, options: OpenOptions = OpenOptions()): Checkpoint {
            NativeLibrary.checkStack()
            return Opening.inStore(ClassPathStore(loader), ClassPathStore.pathOfResource(name), options)
        }

        /**
         * A checkpoint of the given tensors or views, under the map's names. Nothing is copied, so their own checkpoints must
         * stay open. Closing the result leaves those open.
         */
        @JvmStatic
        public fun of(tensors: Map<String, TensorStorage>): Checkpoint {
            NativeLibrary.checkStack()
            return Opening.ofTensors(LinkedHashMap(tensors))
        }

        /** Opens the snapshot that [findCached] finds. */
        @JvmStatic
        @JvmOverloads
        @Throws(IOException::class)
        public fun openCached(model: String, revision: String? = null, options: OpenOptions = OpenOptions()): Checkpoint =
            open(findCached(model, revision), options)

        /**
         * The folder of [model], such as `org/name`, in the Hugging Face cache. This never uses the network.
         *
         * [revision] is a branch, a tag or a commit; null is `main`, or else the only snapshot there is. The cache is
         * at `HF_HUB_CACHE`, `HUGGINGFACE_HUB_CACHE`, `HF_HOME/hub` or `XDG_CACHE_HOME/huggingface/hub`, whichever is set
         * first, and otherwise under `~/.cache`.
         *
         * @throws MissingFileException if the cache lacks it.
         * @throws AmbiguousCheckpointException if several snapshots fit.
         */
        @JvmStatic
        @JvmOverloads
        @Throws(IOException::class)
        public fun findCached(model: String, revision: String? = null): Path {
            NativeLibrary.checkStack()
            val request = wire {
                text(model)
                list(listOfNotNull(revision)) { text(it) }
            }
            return WireReader(NativeCheckpoint.findCached(request)).path()
        }
    }
}
