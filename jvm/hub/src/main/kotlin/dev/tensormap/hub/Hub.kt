package dev.tensormap.hub

import dev.tensormap.AmbiguousCheckpointException
import dev.tensormap.Checkpoint
import dev.tensormap.DigestMismatchException
import dev.tensormap.MissingFileException
import dev.tensormap.hub.internal.Model
import dev.tensormap.internal.HubSupport
import java.io.IOException
import java.nio.file.Path

/**
 * Models of the Hugging Face Hub, by a repository's id such as `owner/name`, or by a URI `hf://owner/name[@revision][/path]`.
 *
 * It shares the cache, the token and the environment variables of Python's huggingface_hub. Every call blocks, and an
 * interrupt ends it with an [IOException]. Threads and processes may fetch the same model at once.
 *
 * A repository, revision or file that is absent or private is a [MissingFileException]. A gated repository or a bad token is a
 * [java.nio.file.AccessDeniedException]. If several sets of weights fit, an [AmbiguousCheckpointException] lists them with
 * their sizes, and nothing is fetched.
 */
public object Hub {
    /**
     * Fetches what the cache lacks of one set of weights, and of the model's other files, such as its config and tokenizer. The
     * set is the one that [Checkpoint.open] would choose in the repository, unless [options] name another. What the cache holds
     * never changes that choice. A download that was cut off goes on where it stopped.
     *
     * A model that is cached takes one request, to see whether its branch has moved. It takes none if the revision is a
     * commit or the mode is offline. If the Hub fails or refuses, the cached revision is used. A cache that cannot be written
     * serves the weights that it has.
     *
     * @return the folder of the revision's snapshot in the cache.
     * @throws DigestMismatchException if the server keeps sending other bytes than it lists.
     */
    @JvmStatic
    @JvmOverloads
    @Throws(IOException::class)
    public fun download(repo: String, options: HubOptions = HubOptions()): Path = model(repo, options).download()

    /** Fetches as [download] does, and opens those weights. */
    @JvmStatic
    @JvmOverloads
    @Throws(IOException::class)
    public fun open(repo: String, options: HubOptions = HubOptions()): Checkpoint = model(repo, options).open()

    /**
     * Opens a model without downloading it: each read fetches the ranges that it needs, and nothing is written to the cache.
     * Files that the cache has are read from there, and only their tensors can be mapped. Ranges have no digests to check, but a
     * read fails if its file has changed on the server.
     *
     * [Checkpoint.warm] fetches ranges to a temporary file, which serves later reads until the checkpoint is closed.
     */
    @JvmStatic
    @JvmOverloads
    @Throws(IOException::class)
    public fun openRemote(repo: String, options: HubOptions = HubOptions()): Checkpoint = model(repo, options).openRemote()

    private fun model(repo: String, options: HubOptions): Model {
        HubSupport.checkStack()
        return Model(repo, options.values)
    }
}
