package dev.tensormap.bench

import dev.tensormap.Checkpoint
import dev.tensormap.TensorStorage
import java.nio.ByteBuffer
import java.nio.channels.FileChannel
import java.nio.file.Path

/**
 * One cold start for the scripts in `tests/bench`: prints the seconds from opening a file to having used it.
 *
 * The arguments are a contender, the file, the most bytes that `plain` touches, and perhaps a small file to rehearse on.
 * Without a rehearsal, the time includes loading the classes and the native library.
 */
object ColdStart {
    private const val PAGE = 4096
    private const val WINDOW = 1L shl 30

    @Volatile private var sink = 0

    @JvmStatic
    fun main(arguments: Array<String>) {
        val (contender, file, limit) = arguments
        val load: (Path) -> Unit = when (contender) {
            "plain" -> { path -> plain(path, limit.toLong()) }
            "warm" -> ::warm
            "map" -> { path -> forEachTensor(path) { touch(it.byteBuffer()) } }
            "read" -> { path -> forEachTensor(path) { sink = it.toByteArray().size } }
            "dot" -> { path -> forEachTensor(path) { it.dotRows(FloatArray(it.shape[1].toInt()), FloatArray(it.shape[0].toInt())) } }
            "rows" -> ::threeRows
            else -> error("no contender is called $contender")
        }
        if (arguments.size > 3) load(Path.of(arguments[3]))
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

    /** As a program does that never calls `warm`. It goes by name, which need not be the order of the file. */
    private fun forEachTensor(path: Path, use: (TensorStorage) -> Unit) {
        val checkpoint = Checkpoint.open(path)
        for (info in checkpoint.tensors) use(checkpoint.loadTensorStorageMapped(info))
    }

    private fun threeRows(path: Path) {
        val table = Checkpoint.open(path).stream().maxBy { it.sizeInBytes }
        val (rows, length) = table.shape
        table.gatherRows(longArrayOf(1, rows / 2, rows - 1), FloatArray(3 * length.toInt()))
    }

    private fun touch(buffer: ByteBuffer) {
        var sum = 0
        for (offset in 0 until buffer.limit() step PAGE) sum += buffer[offset]
        sink = sum
    }
}
