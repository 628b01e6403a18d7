package dev.tensormap.bench

import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.FileChannel
import java.nio.file.Path

/** The rival: the [Table] as a careful programmer reads it with the JDK alone, through windows of whole rows. */
class JdkTable(file: Path) : AutoCloseable {
    private val windows = FileChannel.open(file).use { channel ->
        Array(Table.ROWS shr WINDOW_SHIFT) { window ->
            val size = Table.ROW_BYTES shl WINDOW_SHIFT
            channel.map(FileChannel.MapMode.READ_ONLY, Table.DATA_OFFSET + window * size, size)
        }
    }
    private val shorts = Array(windows.size) { windows[it].order(ByteOrder.LITTLE_ENDIAN).asShortBuffer() }
    private val row = ShortArray(Table.ROW_LENGTH)

    fun load(): JdkTable = apply { for (window in windows) window.load() }

    fun gatherEachElement(rows: IntArray, dst: FloatArray) {
        for (position in rows.indices) {
            val window = shorts[rows[position] shr WINDOW_SHIFT]
            val from = startOf(rows[position])
            val to = position * Table.ROW_LENGTH
            for (column in 0 until Table.ROW_LENGTH) dst[to + column] = Float.fromBits(window.get(from + column).toInt() shl 16)
        }
    }

    fun gatherInBulk(rows: IntArray, dst: FloatArray) {
        for (position in rows.indices) {
            shorts[rows[position] shr WINDOW_SHIFT].get(startOf(rows[position]), row)
            val to = position * Table.ROW_LENGTH
            for (column in 0 until Table.ROW_LENGTH) dst[to + column] = Float.fromBits(row[column].toInt() shl 16)
        }
    }

    private fun startOf(row: Int) = (row and (1 shl WINDOW_SHIFT) - 1) * Table.ROW_LENGTH

    /** Unmaps at once, since the kernel does not evict mapped pages. */
    override fun close() {
        val type = Class.forName("sun.misc.Unsafe")
        val unsafe = type.getDeclaredField("theUnsafe").apply { isAccessible = true }.get(null)
        for (window in windows) type.getMethod("invokeCleaner", ByteBuffer::class.java).invoke(unsafe, window)
    }

    private companion object {
        const val WINDOW_SHIFT = 16
    }
}
