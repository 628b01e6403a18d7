package dev.tensormap.examples.llama

import dev.tensormap.Checkpoint
import dev.tensormap.MissingFileException
import java.io.IOException
import java.io.PrintStream
import java.net.HttpURLConnection
import java.net.URI
import java.nio.file.Files
import java.nio.file.Path
import java.nio.file.StandardCopyOption.ATOMIC_MOVE
import kotlin.io.path.createDirectories
import kotlin.io.path.deleteIfExists
import kotlin.io.path.exists
import kotlin.io.path.name
import kotlin.io.path.outputStream

const val DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

private val FILES = listOf("config.json", "tokenizer.json", "model.safetensors")

/** The default model's folder in the Hugging Face cache, if all that is needed is there. */
fun cachedModel(): Path? = try {
    Checkpoint.findCached(DEFAULT_MODEL).takeIf { folder -> FILES.all { folder.resolve(it).exists() } }
} catch (_: MissingFileException) {
    null
}

/** The default model's folder under [downloads], after fetching from [hub] whatever it lacks. */
fun downloadedModel(hub: String, downloads: Path, progress: PrintStream): Path {
    val folder = downloads.resolve(DEFAULT_MODEL).createDirectories()
    for (file in FILES.map(folder::resolve).filterNot { it.exists() }) {
        val source = URI("${hub.trimEnd('/')}/$DEFAULT_MODEL/resolve/main/${file.name}")
        // Only a complete file gets its real name, so an interrupted run leaves nothing that looks usable.
        val partial = Files.createTempFile(folder, file.name, ".partial").apply { toFile().deleteOnExit() }
        try {
            download(source, partial) { progress.print("\rDownloading $file: $it") }
            Files.move(partial, file, ATOMIC_MOVE)
        } catch (failure: IOException) {
            throw IOException("cannot download $source: $failure", failure)
        } finally {
            progress.println()
            partial.deleteIfExists()
        }
    }
    return folder
}

private fun download(source: URI, destination: Path, report: (String) -> Unit) {
    val connection = source.toURL().openConnection() as HttpURLConnection
    connection.connectTimeout = 30_000
    connection.readTimeout = 300_000
    if (connection.responseCode != HttpURLConnection.HTTP_OK) throw IOException("the server answered ${connection.responseCode}")
    val total = connection.contentLengthLong
    var received = 0L
    connection.inputStream.use { input ->
        destination.outputStream().use { output ->
            for (chunk in generateSequence { input.readNBytes(4 shl 20).takeIf { it.isNotEmpty() } }) {
                output.write(chunk)
                received += chunk.size
                report(if (total > 0) "${100 * received / total}% of ${total / 1000} kB" else "${received / 1000} kB")
            }
        }
    }
    if (received < total) throw IOException("it ended after $received of $total bytes")
}
