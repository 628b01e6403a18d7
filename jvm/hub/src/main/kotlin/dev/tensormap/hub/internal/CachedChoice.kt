package dev.tensormap.hub.internal

import dev.tensormap.AmbiguousCheckpointException
import java.io.IOException

/** Names that no other weights in their folder outrank. */
private val STANDARD = Regex("""(model|diffusion_pytorch_model)(-\d+-of-\d+)?\.safetensors(\.index\.json)?""")

/** Names that transformers and diffusers try once they have found no safetensors. */
private val PICKLED = Regex("""(pytorch_model|diffusion_pytorch_model)\.bin(\.index\.json)?""")
private val INDEX = Regex(""".*\.index(\.[^/]+)?\.json""")

/**
 * Chooses among the files of [commit] with no request. It gives the weights that the Hub's listing leads to, or none: other
 * weights that happen to be cached never stand in for them.
 */
internal class CachedChoice(private val request: Request, private val cache: Cache, private val commit: String) {
    /** Null unless the cache has the weights and their settings. [listedPaths] are all the commit's files, if they are known. */
    fun find(listedPaths: Set<String>?): Choice? {
        val choice = if (listedPaths == null) amongPresent() else amongListed(listedPaths)
        return choice?.takeIf { (it.weights + it.settings).all(::isCached) }
    }

    /** Whether the commit may have a config for [choice] that Python has not fetched. A GGUF file holds its own. */
    fun mayLackConfig(choice: Choice): Boolean {
        val config = pathIn(choice.home, CONFIG)
        return !isCached(config) && !cache.isKnownAbsent(commit, config) && !choice.weights[0].endsWith(".gguf")
    }

    /** Throws if several sets of weights in the cache fit the request. */
    fun checkUnambiguous() {
        val failure = runCatching { choose(cache.presentPaths(commit)) }.exceptionOrNull()
        if (failure is AmbiguousCheckpointException) throw failure
    }

    private fun amongListed(paths: Set<String>): Choice? = chooseOrNull(paths) ?: besideStaleIndex(paths)

    /** An index whose shards are gone gives way to other weights of its name. It is not downloaded, so nothing here can read it. */
    private fun besideStaleIndex(paths: Set<String>): Choice? {
        val present = chooseOrNull(cache.presentPaths(commit)) ?: return null
        val stem = present.weights[0].dropLast(nameOf(present).dropWhile { it !in ".-" }.length)
        val unread = paths.filter { it.startsWith("$stem.") && INDEX.matches(it) && !isCached(it) }
        return chooseOrNull(paths - unread.toSet())?.takeIf { it.weights == present.weights }
    }

    /** Python fetches single files, and may record no listing. */
    private fun amongPresent(): Choice? {
        val present = cache.presentPaths(commit)
        return chooseOrNull(present)?.takeIf { isUnrivalled(it, present) }
    }

    /** Whether no file that the cache lacks could be chosen in its place. */
    private fun isUnrivalled(choice: Choice, present: Set<String>): Boolean {
        val folder = choice.folder ?: return true
        if (request.variant != null) return choice.weights.last().substringAfterLast('.') in setOf("safetensors", "gguf")

        fun isAbsent(name: String) = cache.isKnownAbsent(commit, pathIn(folder, name))

        // The config may name the weights.
        if (mayLackConfig(choice)) return false
        if (STANDARD.matches(nameOf(choice))) return true
        val safetensors = PICKLED.matchEntire(nameOf(choice))?.let { it.groupValues[1].removePrefix("pytorch_") + ".safetensors" }
        if (safetensors != null) return isAbsent(safetensors) && isAbsent("$safetensors.index.json")
        // Only weights that the config names beat this file.
        return chooseOrNull(present + pathIn(folder, "model.safetensors"))?.weights == choice.weights
    }

    private fun chooseOrNull(paths: Set<String>): Choice? = try {
        choose(paths)
    } catch (_: IOException) {
        null
    } catch (_: UnsupportedOperationException) {
        null
    }

    private fun choose(paths: Set<String>) = Choice.of(RepositoryStore(request, cache, commit, paths), request.path, request.variant)

    private fun isCached(path: String) = cache.has(commit, path)

    private fun nameOf(choice: Choice) = choice.weights[0].substringAfterLast('/')
}
