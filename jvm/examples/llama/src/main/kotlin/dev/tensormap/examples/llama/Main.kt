package dev.tensormap.examples.llama

import dev.tensormap.Checkpoint
import dev.tensormap.hub.Hub
import dev.tensormap.hub.HubOptions
import java.io.IOException
import java.io.PrintStream
import java.nio.file.Path
import kotlin.system.exitProcess

private const val USAGE = "usage: llama [--model PATH|hf://OWNER/NAME] [--tokens COUNT] [--print text|ids|logits] [--runs COUNT] < PROMPT"
private const val DEFAULT_MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"

/** Prints the greedy continuation of the UTF-8 text on standard input. A model with no tokenizer takes and gives token ids. */
fun main(args: Array<String>) {
    val options = args.asList().chunked(2).associate { it[0] to it.getOrElse(1) { usage() } }
    val count = options.getOrDefault("--tokens", "32").toIntOrNull()?.takeIf { it >= 0 } ?: usage()
    // Later runs show the speed once the JVM has compiled the code.
    val runs = options.getOrDefault("--runs", "1").toIntOrNull()?.takeIf { it >= 1 } ?: usage()
    val print = options.getOrDefault("--print", "text")
    if (!setOf("--model", "--tokens", "--print", "--runs").containsAll(options.keys) || print !in setOf("text", "ids", "logits")) usage()
    try {
        val prompt = System.`in`.readAllBytes().decodeToString()
        val out = PrintStream(System.out, true, Charsets.UTF_8)
        open(options.getOrDefault("--model", DEFAULT_MODEL)).use { checkpoint ->
            repeat(runs) { Generator(checkpoint).use { respond(it, prompt, count, print, out) } }
        }
    } catch (failure: Exception) {
        if (failure !is IOException && failure !is IllegalArgumentException && failure !is UnsupportedOperationException) throw failure
        System.err.println("error: ${failure.message}")
        exitProcess(1)
    }
}

private fun respond(generator: Generator, prompt: String, count: Int, print: String, out: PrintStream) {
    if (print == "logits") return out.println(generator.logitsAfter(prompt).joinToString(" "))
    val ids = generator.generate(prompt, count, if (print == "text") out::print else null)
    out.println(if (print == "ids") ids.joinToString(" ") else "")
    System.err.println(generator.speed)
}

private fun open(model: String): Checkpoint {
    if (!model.startsWith("hf://")) return Checkpoint.open(Path.of(model))
    val options = HubOptions().progress { done, total ->
        System.err.print("\rDownloading $model: ${done / 1_000_000} of ${total / 1_000_000} MB" + if (done == total) "\n" else "")
    }
    return Hub.open(model, options)
}

private fun usage(): Nothing {
    System.err.println(USAGE)
    exitProcess(2)
}
