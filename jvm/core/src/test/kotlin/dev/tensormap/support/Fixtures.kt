package dev.tensormap.support

import com.fasterxml.jackson.databind.JsonNode
import com.fasterxml.jackson.databind.ObjectMapper
import org.junit.jupiter.api.Assumptions.assumeTrue
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.file.Files
import java.nio.file.Path
import java.security.MessageDigest
import java.util.HexFormat
import kotlin.io.path.createParentDirectories
import kotlin.io.path.exists
import kotlin.io.path.isDirectory
import kotlin.io.path.listDirectoryEntries
import kotlin.test.assertTrue

val FIXTURES: Path get() = Path.of(System.getProperty("tensormap.test.fixtures"))

/** The quantised cases, or another set of them, such as one generated from another seed. */
val QUANTIZED: Path get() = System.getenv("TENSORMAP_TEST_QUANTIZED")?.let(Path::of) ?: FIXTURES.resolve("quantized")

fun readJson(path: Path): JsonNode = Files.newInputStream(path).use(ObjectMapper()::readTree)

/** Every folder with a case.json, of every format. Those of the quantisation schemes have a schema and tests of their own. */
fun fixtureCases(): List<Path> = FIXTURES.listDirectoryEntries()
    .filter { it.isDirectory() && !it.endsWith("quantized") }
    .flatMap { it.listDirectoryEntries() }
    .filter { it.resolve("case.json").exists() }
    .sorted()

/** The case itself, or a copy in [scratch] with the symbolic links that it lists. */
fun withLinks(case: Path, scratch: Path): Path {
    if (!case.resolve("links.json").exists()) return case
    val copy = Files.createTempDirectory(scratch, "case")
    case.toFile().copyRecursively(copy.toFile(), overwrite = true)
    for ((link, target) in readJson(case.resolve("links.json")).properties()) {
        // Wine reports success, and makes none.
        val made = runCatching { Files.createSymbolicLink(copy.resolve(link).createParentDirectories(), Path.of(target.asText())) }
        assumeTrue(made.map(Files::isSymbolicLink).getOrDefault(false), "this system makes no symbolic links")
    }
    return copy
}

fun sha256(bytes: ByteArray): String = HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes))

fun littleEndian(floats: FloatArray): ByteArray =
    ByteBuffer.allocate(floats.size * 4).order(ByteOrder.LITTLE_ENDIAN).apply { asFloatBuffer().put(floats) }.array()

fun littleEndian(longs: LongArray): ByteArray =
    ByteBuffer.allocate(longs.size * 8).order(ByteOrder.LITTLE_ENDIAN).apply { asLongBuffer().put(longs) }.array()

fun ByteBuffer.remainingBytes(): ByteArray = ByteArray(remaining()).also { duplicate().get(it) }

fun assertMentions(failure: Throwable, vararg words: String) {
    for (word in words) assertTrue(failure.message!!.contains(word, ignoreCase = true), "'$word' is not in: ${failure.message}")
}
