package dev.tensormap.hub.internal

import dev.tensormap.internal.HubSupport
import dev.tensormap.internal.Store
import java.nio.ByteBuffer

internal const val CONFIG = "config.json"

/**
 * One set of [weights] and its [companions], as paths of the repository. The first of the weights opens them. [folder] is
 * the one that they were chosen in, or null if the caller named a file.
 */
internal class Choice(val folder: String?, val weights: List<String>, val companions: List<String>) {
    val paths: List<String> get() = companions + weights

    /** What the core takes for the path that was opened. */
    val origin: String get() = folder ?: weights[0]

    /** The folder in which its config lies. */
    val home: String get() = folder ?: weights[0].substringBeforeLast('/', "")

    /** The companions on which the choice or the values of the weights can depend. */
    val settings: List<String> get() = HubSupport.settingsFiles().map { pathIn(home, it) }.filter(companions::contains)

    companion object {
        /** What the core chooses at [path]. A [variant] is chosen by its name alone, whatever the config says. */
        fun of(store: RepositoryStore, path: String, variant: String?, readsConfig: Boolean = true): Choice {
            val isFolder = store.isFolder(path)
            // The variant's name lies between the separators of a file's name. `Q4_K` is no part of `Q4_K_M`.
            val pattern = variant?.takeIf { isFolder }?.let { Regex("(^|[._-])${Regex.escape(it)}[.-]", RegexOption.IGNORE_CASE) }
            val narrowed = NarrowedStore(store) { name -> pattern?.containsMatchIn(name) ?: (readsConfig || name != CONFIG) }
            val weights = HubSupport.filesOf(narrowed, store.storePath(path)).map(store::repositoryPath)
            return Choice(path.takeIf { isFolder }, weights, HubSupport.companionFiles(store.files, weights, isFolder))
        }
    }
}

/** The path of [name] in [folder], which is empty for the repository's root. */
internal fun pathIn(folder: String, name: String) = "$folder/$name".removePrefix("/")

/** A store whose folders list only some of their files. */
private class NarrowedStore(private val store: Store, private val isListed: (name: String) -> Boolean) : Store() {
    override val isRemote get() = store.isRemote

    override fun kind(path: String) = store.kind(path)

    override fun list(folder: String) = store.list(folder).filter { (name, kind) -> kind == Kind.FOLDER || isListed(name) }

    override fun locate(path: String) = store.locate(path)

    override fun read(path: String, offset: Long, dst: ByteBuffer) = store.read(path, offset, dst)

    override fun expect(path: String, ranges: List<LongRange>) = store.expect(path, ranges)

    override fun pathOf(path: String) = store.pathOf(path)
}
