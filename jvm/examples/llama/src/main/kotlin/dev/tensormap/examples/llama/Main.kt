package dev.tensormap.examples.llama

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer
import dev.tensormap.Checkpoint
import java.io.IOException
import java.io.PrintStream
import java.nio.file.Path
import kotlin.io.path.exists
import kotlin.system.exitProcess

private const val USAGE = "usage: llama [--model FOLDER] [--downloads FOLDER] [--tokens COUNT] [--print text|ids] < PROMPT"

/** Prints the greedy continuation of the UTF-8 text on standard input. */
fun main(args: Array<String>) {
    val options = args.asList().chunked(2).associate { it[0] to it.getOrElse(1) { usage() } }
    val count = options.getOrDefault("--tokens", "32").toIntOrNull()?.takeIf { it >= 0 } ?: usage()
    val print = options.getOrDefault("--print", "text")
    if (!setOf("--model", "--downloads", "--tokens", "--print").containsAll(options.keys) || print !in setOf("text", "ids")) usage()
    try {
        val prompt = System.`in`.readAllBytes().decodeToString()
        val hub = System.getenv("HF_ENDPOINT") ?: "https://huggingface.co"
        val folder = options["--model"]?.let(Path::of)
            ?: cachedModel()
            ?: downloadedModel(hub, Path.of(options.getOrDefault("--downloads", "models")), System.err)
        val out = PrintStream(System.out, true, Charsets.UTF_8)
        val ids = generate(folder, prompt, count) { if (print == "text") out.print(it) }
        out.println(if (print == "ids") ids.joinToString(" ") else "")
    } catch (failure: Exception) {
        if (failure !is IOException && failure !is IllegalArgumentException && failure !is UnsupportedOperationException) throw failure
        System.err.println("error: ${failure.message}")
        exitProcess(1)
    }
}

/** Returns at most [count] tokens that continue [prompt], and gives their text to [onText] as it grows. */
fun generate(folder: Path, prompt: String, count: Int, onText: (String) -> Unit): List<Int> = Checkpoint.open(folder).use { checkpoint ->
    fun file(name: String) = folder.resolve(name).also { if (!it.exists()) throw IOException("$folder has no $name") }
    val model = Llama(checkpoint, Config(file("config.json")))
    openTokenizer(file("tokenizer.json")).use { tokenizer ->
        val tokens = tokenizer.encode(prompt).ids.map(Long::toInt)
        require(tokens.isNotEmpty()) { "the prompt is empty" }
        val ids = ArrayList<Int>()
        var shown = 0
        fun text() = tokenizer.decode(ids.map(Int::toLong).toLongArray(), true)
        fun show(text: String) = onText(text.drop(shown)).also { shown = maxOf(shown, text.length) }
        for (id in model.continuation(tokens).take(count)) {
            ids += id
            // A token can end inside a character, which decodes as U+FFFD until the rest of it comes.
            show(text().trimEnd('\uFFFD'))
        }
        show(text())
        ids
    }
}

private fun openTokenizer(file: Path): HuggingFaceTokenizer {
    // DJL otherwise asks a cloud metadata address where it runs, and reports its use.
    System.setProperty("OPT_OUT_TRACKING", "true")
    System.setProperty("ai.djl.offline", "true")
    return HuggingFaceTokenizer.newInstance(file, mapOf("truncation" to "false", "padding" to "false"))
}

private fun usage(): Nothing {
    System.err.println(USAGE)
    exitProcess(2)
}
