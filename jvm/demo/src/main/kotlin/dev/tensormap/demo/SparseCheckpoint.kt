package dev.tensormap.demo

import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.FileChannel
import java.nio.file.Files
import java.nio.file.Path
import java.nio.file.StandardOpenOption.CREATE_NEW
import java.nio.file.StandardOpenOption.SPARSE
import java.nio.file.StandardOpenOption.WRITE

private const val ROW_LENGTH = 8960

/** Writes two shards and their index. The library's own writer would store the table's 4.7 GB of zeros. */
fun writeSparseCheckpoint(folder: Path) {
    val tensors = listOf("model.language_model.embed_tokens.weight" to 8L, "model.language_model.embed_tokens_per_layer.weight" to 262_144L)
    val pairs = tensors.mapIndexed { position, (name, rows) ->
        val shard = "model-0000${position + 1}-of-00002.safetensors"
        writeShard(folder.resolve(shard), name, rows)
        "\"$name\": \"$shard\""
    }
    Files.writeString(folder.resolve("model.safetensors.index.json"), """{"weight_map": {${pairs.joinToString()}}}""")
}

/** One BF16 table, of which only two rows at each end are written. */
private fun writeShard(path: Path, name: String, rows: Long) = FileChannel.open(path, CREATE_NEW, WRITE, SPARSE).use { file ->
    val rowBytes = ROW_LENGTH * 2
    val header = """{"$name":{"dtype":"BF16","shape":[$rows,$ROW_LENGTH],"data_offsets":[0,${rows * rowBytes}]}}""".padEnd(248)
    file.write(littleEndian(256).putLong(header.length.toLong()).put(header.toByteArray()).flip())
    for ((row, step) in listOf(0L to 1, 1L to 2, rows - 2 to -2, rows - 1 to -1)) {
        val values = littleEndian(rowBytes)
        repeat(ROW_LENGTH) { values.putShort(((it + 1f) * step).toRawBits().shr(16).toShort()) }
        file.write(values.flip(), 256 + row * rowBytes)
    }
}

private fun littleEndian(size: Int) = ByteBuffer.allocate(size).order(ByteOrder.LITTLE_ENDIAN)
