package dev.tensormap.bench

import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.FileChannel
import java.nio.file.Files
import java.nio.file.Path
import java.nio.file.StandardOpenOption.CREATE
import java.nio.file.StandardOpenOption.TRUNCATE_EXISTING
import java.nio.file.StandardOpenOption.WRITE
import java.util.SplittableRandom

/** A BF16 embedding table of 4.7 GB, with random values, alone in a safetensors file. */
object Table {
    const val NAME = "model.language_model.embed_tokens_per_layer.weight"
    const val ROWS = 262_144
    const val ROW_LENGTH = 8960
    const val ROW_BYTES = ROW_LENGTH * 2L
    const val DATA_OFFSET = 256L

    /** Writes the table to the given folder, for a benchmark outside the JVM. */
    @JvmStatic
    fun main(arguments: Array<String>) {
        writeOnce(Path.of(arguments[0]))
    }

    /** Writes the first [rows] rows to `model.safetensors` in [folder], unless that exists. */
    fun writeOnce(folder: Path, rows: Int = ROWS): Path {
        val file = Files.createDirectories(folder).resolve("model.safetensors")
        if (Files.exists(file)) return file
        val header = """{"$NAME":{"dtype":"BF16","shape":[$rows,$ROW_LENGTH],"data_offsets":[0,${rows * ROW_BYTES}]}}"""
        val partial = folder.resolve("partial")
        FileChannel.open(partial, CREATE, WRITE, TRUNCATE_EXISTING).use { channel ->
            val chunk = ByteBuffer.allocate(64 * ROW_BYTES.toInt()).order(ByteOrder.LITTLE_ENDIAN)
            val random = SplittableRandom(1)
            chunk.putLong(DATA_OFFSET - 8).put(header.padEnd(DATA_OFFSET.toInt() - 8).toByteArray())
            channel.write(chunk.flip())
            repeat(rows / 64) {
                chunk.clear()
                // Exponents are from -15 to 0. Subnormal values would make products many times slower on Intel CPUs.
                while (chunk.hasRemaining()) chunk.putLong((random.nextLong() and 0x4000_4000_4000_4000.inv()) or 0x3800_3800_3800_3800)
                chunk.flip()
                while (chunk.hasRemaining()) channel.write(chunk)
            }
            channel.force(false)
        }
        return Files.move(partial, file)
    }
}
