package dev.tensormap.bench

import dev.tensormap.Checkpoint
import java.nio.file.Path

/** Gathers rows of the [Table] from a newly opened checkpoint. */
class TableReader(file: Path) : AutoCloseable {
    private val checkpoint = Checkpoint.open(file)
    private val table = checkpoint.loadTensorStorageMapped(Table.NAME)

    fun gather(rows: IntArray, dst: FloatArray) = table.gatherRows(rows, dst)

    override fun close() = checkpoint.close()
}
