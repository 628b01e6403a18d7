package dev.tensormap

import dev.tensormap.support.Stored
import dev.tensormap.support.assertMentions
import dev.tensormap.support.bf16
import dev.tensormap.support.counting
import dev.tensormap.support.runInChildJvm
import dev.tensormap.support.writeSafetensors
import org.junit.jupiter.api.io.TempDir
import java.nio.file.Path
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith

private const val ROW = 8960

/** Sparse files, in which the rows that straddle each power of two hold values. */
class LargeTensorTest {
    @TempDir lateinit var folder: Path

    private fun rowValues(row: Long) = FloatArray(ROW) { ((row + it) % 251).toFloat() }

    private fun table(rows: Long): Pair<Path, LongArray> {
        val marked = (listOf(0, rows - 1) + (31..40).map { (1L shl it) / (ROW * 2) }).filter { it < rows }
        val table = Stored(
            "table",
            "BF16",
            listOf(rows, ROW.toLong()),
            rows * ROW * 2,
            marked.associate {
                it * ROW * 2 to
                    bf16(rowValues(it))
            },
        )
        return writeSafetensors(folder.resolve("model.safetensors"), table, counting("after", 3)) to marked.toLongArray()
    }

    private fun checkTable(rows: Long) {
        val (path, marked) = table(rows)
        Checkpoint.open(path).use { checkpoint ->
            val table = checkpoint.loadTensorStorageMapped("table")
            assertEquals(rows * ROW to rows * ROW * 2, table.elementCount to table.sizeInBytes)
            val windows = table.byteBuffers()
            assertEquals(table.sizeInBytes, windows.sumOf { it.remaining().toLong() })
            assertEquals(setOf(0), windows.map { it.remaining() % (ROW * 2) }.toSet())
            val perWindow = windows[0].remaining() / (ROW * 2)
            val gathered = FloatArray(marked.size * ROW).also { table.gatherRows(marked, it) }
            for ((position, row) in marked.withIndex()) {
                val expected = rowValues(row)
                assertContentEquals(expected, gathered.copyOfRange(position * ROW, (position + 1) * ROW))
                assertContentEquals(expected, FloatArray(ROW).also { table.readFloats(row * ROW, it) })
                assertContentEquals(expected, table.select(0, row).toFloatArray())
                assertEquals(expected[9], FloatArray(1).also { table.narrow(1, 9, 1).readFloats(row, it) }[0])
                val window = windows[(row / perWindow).toInt()].slice((row % perWindow).toInt() * ROW * 2, ROW * 2)
                assertEquals(java.nio.ByteBuffer.wrap(bf16(expected)), window)
                assertEquals(window, table.byteBuffer(row * ROW * 2, ROW * 2))
            }
            assertEquals(2f, checkpoint.loadTensorStorageMapped("after").byteBuffer().getFloat(8))
            assertMentions(assertFailsWith<UnsupportedOperationException> { table.byteBuffer() }, "byteBuffers", "gatherRows")
            assertMentions(assertFailsWith<UnsupportedOperationException> { table.toFloatArray() }, "readFloats")
        }
    }

    @Test
    fun `a table of more elements than an Int holds reads across 2 and 4 GiB`() = checkTable(262_144)

    @Test
    fun `a sparse checkpoint of a terabyte opens and reads`() = checkTable(62_000_000)

    @Test
    fun `a tensor many times the heap streams through it`() {
        val ones = Stored("t", "F32", listOf(100_000_000), 400_000_000, mapOf(399_999_996L to byteArrayOf(0, 0, -128, 63)))
        val path = writeSafetensors(folder.resolve("model.safetensors"), ones, counting("u", 4))
        assertEquals("t 100000000 1.0, u 4 3.0", runInChildJvm(Streamer::class, path, flags = listOf("-Xmx16m")))
    }

    object Streamer {
        @JvmStatic
        fun main(arguments: Array<String>) = Checkpoint.open(Path.of(arguments[0])).use { checkpoint ->
            val summary = checkpoint.stream().joinToString { tensor ->
                val (count, last) = tensor.floatChunks().fold(0L to 0f) { (count, _), chunk -> count + chunk.size to chunk.last() }
                "${tensor.name} $count $last"
            }
            println(summary)
        }
    }
}
