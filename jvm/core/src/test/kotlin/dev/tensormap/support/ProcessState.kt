package dev.tensormap.support

import java.nio.file.Files
import java.nio.file.Path
import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.readLines

// What this process holds, as Linux shows it.

fun mappingsUnder(path: Path): Int = Path.of("/proc/self/maps").readLines().count { "$path" in it }

fun descriptorsUnder(path: Path): Int = Path.of("/proc/self/fd").listDirectoryEntries().count {
    runCatching { Files.readSymbolicLink(it).startsWith(path) }.getOrDefault(false)
}

fun residentKilobytesOf(file: Path): Long =
    Path.of("/proc/self/smaps").readLines().dropWhile { "$file" !in it }.first { it.startsWith("Rss:") }.filter(Char::isDigit).toLong()

/** Collects garbage until [condition] holds, and says whether it came to. */
fun collectUntil(condition: () -> Boolean): Boolean = (1..200).any {
    System.gc()
    Thread.sleep(10)
    condition()
}
