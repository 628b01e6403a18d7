package dev.tensormap.bench

import dev.tensormap.Checkpoint
import java.nio.ByteBuffer
import java.nio.channels.FileChannel
import java.nio.file.Path

/**
 * One cold start for `tests/bench/warming.py`: prints the seconds from opening a file to having touched every page.
 *
 * The arguments are `plain` or `warm`, a small file to rehearse on, the file, and the most bytes that `plain` touches.
 */
object ColdStart {
    private const val PAGE = 4096
    private const val WINDOW = 1L shl 30

    @Volatile private var sink = 0

    @JvmStatic
    fun main(arguments: Array<String>) {
        val (contender, rehearsal, file, limit) = arguments
        val load: (Path) -> Unit = if (contender == "plain") { path -> plain(path, limit.toLong()) } else ::warm
        load(Path.of(rehearsal))
        println(seconds { load(Path.of(file)) })
    }

    private fun plain(path: Path, limit: Long) = FileChannel.open(path).use { channel ->
        val size = minOf(channel.size(), limit)
        for (start in 0 until size step WINDOW) touch(channel.map(FileChannel.MapMode.READ_ONLY, start, minOf(WINDOW, size - start)))
    }

    /** Like the plain mapping, this leaves unmapping to the end of the process. */
    private fun warm(path: Path) {
        val checkpoint = Checkpoint.open(path)
        checkpoint.warm().await()
        for (tensor in checkpoint.stream()) tensor.byteBuffers().forEach(::touch)
    }

    private fun touch(buffer: ByteBuffer) {
        var sum = 0
        for (offset in 0 until buffer.limit() step PAGE) sum += buffer[offset]
        sink = sum
    }
}
