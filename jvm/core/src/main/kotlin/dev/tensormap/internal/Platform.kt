package dev.tensormap.internal

import java.io.IOException
import java.nio.file.Files
import java.nio.file.Path

/** What decides which native library a process can load. */
internal object Platform {
    /** The name of this platform's folder in the jar, such as `linux-x86_64-glibc` or `macos-aarch64`. */
    fun current(): String = name(System.getProperty("os.name"), System.getProperty("os.arch"), ::mappedFiles)

    /** [mappedFiles] gives the lines of `/proc/self/maps`; it is asked on Linux only. */
    fun name(osName: String, osArch: String, mappedFiles: () -> List<String>): String {
        val architecture = when (val reported = osArch.lowercase()) {
            "amd64" -> "x86_64"
            "arm64" -> "aarch64"
            "ppc64le" -> "powerpc64le"
            else -> reported
        }
        val system = osName.lowercase().replace(" ", "")
        return when {
            system == "linux" -> "linux-$architecture-${if (mappedFiles().any { "/ld-musl-" in it }) "musl" else "glibc"}"
            system.startsWith("mac") || system == "darwin" -> "macos-$architecture"
            system.startsWith("windows") -> "windows-$architecture"
            else -> "$system-$architecture"
        }
    }

    /** The loader that this process runs on tells its libc. The one on disk does not: a system may have both. */
    private fun mappedFiles(): List<String> = try {
        Files.readAllLines(Path.of("/proc/self/maps"), Charsets.ISO_8859_1)
    } catch (_: IOException) {
        emptyList()
    }
}
