package dev.tensormap.support

import org.junit.jupiter.api.Assumptions.assumeTrue
import java.nio.file.Files
import java.nio.file.Path
import kotlin.io.path.createDirectory
import kotlin.io.path.readLines

/**
 * Runs [test] with a FUSE mirror of [source], or skips it where FUSE cannot be had. `tests/fuse/slowfs.c` says what the
 * files in `control` do.
 */
fun withFuseMount(source: Path, scratch: Path, delayMillis: Int = 0, test: (mount: Path, control: Path) -> Unit) {
    val reason = "it needs /dev/fuse, fuse3 and libfuse3-dev"
    val server = scratch.resolve("slowfs")
    val compile = "cc -O1 \"$0\" $(pkg-config --cflags --libs fuse3) -o \"$1\""
    assumeTrue(ProcessBuilder("sh", "-c", "pkg-config --exists 'fuse3 >= 3.12'").start().waitFor() == 0, reason)
    check(ProcessBuilder("sh", "-c", compile, "${FIXTURES.resolveSibling("fuse/slowfs.c")}", "$server").inheritIO().start().waitFor() == 0)

    val mount = scratch.resolve("mount").createDirectory()
    val control = scratch.resolve("control").createDirectory()
    val process = ProcessBuilder("$server", "-osource=$source,control=$control,log=$control/log,delay_ms=$delayMillis", "$mount").start()
    try {
        val device = { path: Path -> Files.getAttribute(path, "unix:dev") }
        while (process.isAlive && device(mount) == device(scratch)) Thread.sleep(5)
        assumeTrue(process.isAlive, reason)
        test(mount, control)
    } finally {
        Files.deleteIfExists(control.resolve("hold"))
        process.destroy()
        process.waitFor()
    }
}

/** How many bytes the mount with this [control] folder has been asked for, and has given. */
fun servedBytes(control: Path): Long = control.resolve("log").readLines().sumOf { it.substringAfter(' ', "").toLongOrNull() ?: 0 }
