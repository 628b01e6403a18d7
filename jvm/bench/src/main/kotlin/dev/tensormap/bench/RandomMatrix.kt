package dev.tensormap.bench

import dev.tensormap.CheckpointWriter
import dev.tensormap.DType
import dev.tensormap.WriteOptions
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.file.Path
import java.util.SplittableRandom

/** Random 16-bit floats that are normal as BF16 and as F16. Subnormal ones would slow products down on some CPUs. */
fun randomHalves(count: Int): ByteBuffer {
    val random = SplittableRandom(1)
    val bytes = ByteBuffer.allocate(2 * count).order(ByteOrder.LITTLE_ENDIAN)
    while (bytes.hasRemaining()) bytes.putShort((random.nextInt() and 0x87FF or 0x3800).toShort())
    return bytes.flip()
}

/** Writes a checkpoint with one random BF16 matrix, which is called [Table.NAME]. */
fun writeMatrix(file: Path, rows: Int, columns: Int): Path = CheckpointWriter.create(file, WriteOptions().overwrite(true)).use { writer ->
    writer.write(Table.NAME, listOf(rows.toLong(), columns.toLong()), randomHalves(rows * columns), DType.BF16)
    writer.commit()
}
