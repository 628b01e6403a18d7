package dev.tensormap.internal.read

import dev.tensormap.internal.jni.NativeMatmul
import dev.tensormap.internal.lifetime.NativeHandle
import java.lang.ref.Reference
import java.nio.FloatBuffer
import java.nio.ReadOnlyBufferException

/** Multiplies one tensor by vectors. It checks the caller's arrays and buffers before anything is written. */
internal class Multiplier(private val handle: NativeHandle, private val description: Description) {
    fun toNewArray(x: FloatArray): FloatArray {
        val columns = columns()
        require(if (columns == 0L) x.isEmpty() else x.size % columns == 0L) { mismatch("x", x.size, "a multiple of $columns") }
        val count = if (columns == 0L) 1 else (x.size / columns).toInt()
        return description.newFloats(count, description.sizeOf(0)).also { allRows(x, it, count) }
    }

    fun oneVector(x: FloatArray, dst: FloatArray) {
        require(x.size.toLong() == columns()) { mismatch("x", x.size, "${columns()}") }
        require(dst.size.toLong() == description.sizeOf(0)) { mismatch("dst", dst.size, "${description.sizeOf(0)}") }
        multiply(0, dst.size, x, 0, dst, 0, 1)
    }

    fun allRows(x: FloatArray, dst: FloatArray, count: Int) = multiply(0, checkLengths(x.size, dst.size, count), x, 0, dst, 0, count)

    fun someRows(firstRow: Long, rowCount: Int, x: FloatArray, xOffset: Int, dst: FloatArray, dstOffset: Int, count: Int) {
        checkRoom("x", x.size, xOffset, count, columns(count))
        checkRoom("dst", dst.size, dstOffset, count, rowCount.toLong())
        multiply(firstRow, rowCount, x, xOffset.toLong(), dst, dstOffset.toLong(), count)
    }

    /** A buffer that has neither a usable address nor an array goes through a new array. */
    fun allRows(x: FloatBuffer, dst: FloatBuffer, count: Int) {
        val rows = checkLengths(x.remaining(), dst.remaining(), count)
        if (dst.isReadOnly) throw ReadOnlyBufferException()
        val xFloats = (count * description.sizeOf(1)).toInt()
        val dstFloats = count * rows
        val xAddress = x.addressOfRest()
        val dstAddress = dst.addressOfRest()
        val overlap = xAddress < dstAddress + dstFloats * FLOAT_BYTES && dstAddress < xAddress + xFloats * FLOAT_BYTES
        val xArray = when {
            x.hasArray() -> x.array()
            xAddress != 0L && !overlap -> null
            else -> FloatArray(xFloats).also { x.get(x.position(), it) }
        }
        val dstArray = when {
            dst.hasArray() -> dst.array()
            dstAddress != 0L -> null
            else -> FloatArray(dstFloats)
        }
        multiply(0, rows, xArray, x.startIn(xArray, xAddress), dstArray, dst.startIn(dstArray, dstAddress), count)
        Reference.reachabilityFence(x)
        if (dstArray != null && !dst.hasArray()) dst.put(dstArray) else dst.position(dst.position() + dstFloats)
    }

    private fun FloatBuffer.startIn(array: FloatArray?, address: Long): Long = when {
        array == null -> address
        hasArray() -> arrayOffset().toLong() + position()
        else -> 0
    }

    private fun multiply(firstRow: Long, rowCount: Int, x: FloatArray?, xStart: Long, dst: FloatArray?, dstStart: Long, count: Int) {
        // A batch is multiplied in parts, and the results of one must not replace the vectors of the next.
        if (count > 1 && x != null && x === dst) {
            val xEnd = xStart + count * description.sizeOf(1)
            if (xStart < dstStart + count.toLong() * rowCount && dstStart < xEnd) {
                return multiply(firstRow, rowCount, x.copyOfRange(xStart.toInt(), xEnd.toInt()), 0, dst, dstStart, count)
            }
        }
        handle.use { NativeMatmul.dotRows(it, firstRow, rowCount, x, xStart, dst, dstStart, count) }
    }

    private fun columns(count: Int = 1): Long {
        handle.lifetime.checkOpen()
        require(description.shape.size == 2) {
            "tensor '${description.name}': dotRows needs a matrix, and its shape is ${description.shape}; select gives one of a stack"
        }
        require(count >= 0) { "tensor '${description.name}': the number of vectors, $count, is negative" }
        return description.sizeOf(1)
    }

    /** Returns how many rows to multiply. */
    private fun checkLengths(xFloats: Int, dstFloats: Int, count: Int): Int {
        require(fits(xFloats, count, columns(count))) { mismatch("x", xFloats, "$count × ${columns()}") }
        val rows = description.sizeOf(0)
        require(fits(dstFloats, count, rows)) { mismatch("dst", dstFloats, "$count × $rows") }
        return if (count == 0) 0 else rows.toInt()
    }

    private fun mismatch(what: String, floats: Int, expected: String) =
        "tensor '${description.name}' is ${description.shape}: $what has $floats floats; expected $expected"

    private fun checkRoom(what: String, size: Int, offset: Int, count: Int, length: Long) {
        if (offset < 0 || offset > size || !fits(size - offset, count, length)) {
            throw IndexOutOfBoundsException(
                "tensor '${description.name}': $count × $length floats from $offset do not fit $what, which has $size",
            )
        }
    }
}

private const val FLOAT_BYTES = 4L

/** Whether [count] runs of [length] fit in [room]. It divides, since the product may overflow. */
internal fun fits(room: Int, count: Int, length: Long) = count == 0 || length <= room / count
