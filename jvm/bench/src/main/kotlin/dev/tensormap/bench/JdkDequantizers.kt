package dev.tensormap.bench

import java.nio.ByteBuffer

/** The loops that a careful programmer would write over a little-endian mapped buffer, with nothing but JDK 17. */
internal object JdkDequantizers {
    private val halves = FloatArray(1 shl 16) { bits ->
        val exponent = bits shr 10 and 31
        val magnitude = Math.scalb((bits and 1023) + if (exponent > 0) 1024f else 0f, maxOf(exponent, 1) - 25)
        if (bits < 0x8000) magnitude else -magnitude
    }

    private fun ByteBuffer.half(at: Int) = halves[getShort(at).toInt() and 0xFFFF]

    private fun ByteBuffer.unsigned(at: Int) = get(at).toInt() and 0xFF

    /** Fills [dst] from the blocks at [start]. */
    fun decode(dtype: String, src: ByteBuffer, start: Int, dst: FloatArray) = when (dtype) {
        "Q4_0" -> for (block in 0 until dst.size / 32) q40(src, start + 18 * block, dst, 32 * block)
        "Q8_0" -> for (block in 0 until dst.size / 32) q80(src, start + 34 * block, dst, 32 * block)
        "Q4_K" -> for (block in 0 until dst.size / 256) q4k(src, start + 144 * block, dst, 256 * block)
        "Q6_K" -> for (block in 0 until dst.size / 256) q6k(src, start + 210 * block, dst, 256 * block)
        else -> error("no loop for $dtype")
    }

    private fun q40(src: ByteBuffer, at: Int, dst: FloatArray, out: Int) {
        val d = src.half(at)
        for (i in 0 until 16) {
            val codes = src.unsigned(at + 2 + i)
            dst[out + i] = d * ((codes and 15) - 8)
            dst[out + 16 + i] = d * ((codes shr 4) - 8)
        }
    }

    private fun q80(src: ByteBuffer, at: Int, dst: FloatArray, out: Int) {
        val d = src.half(at)
        for (i in 0 until 32) dst[out + i] = d * src.get(at + 2 + i)
    }

    /** The scale (at byte 4) or the minimum (at byte 8) of a Q4_K group. */
    private fun sixBits(src: ByteBuffer, at: Int, field: Int, group: Int): Int {
        val first = src.unsigned(at + field + group % 4)
        return if (group < 4) first and 63 else (src.unsigned(at + 8 + group) shr (field - 4) and 15) or (first shr 6 shl 4)
    }

    private fun q4k(src: ByteBuffer, at: Int, dst: FloatArray, out: Int) {
        for (group in 0 until 8) {
            val scale = src.half(at) * sixBits(src, at, 4, group)
            val minimum = src.half(at + 2) * sixBits(src, at, 8, group)
            val codes = at + 16 + group / 2 * 32
            val shift = group % 2 * 4
            for (i in 0 until 32) dst[out + 32 * group + i] = scale * (src.unsigned(codes + i) shr shift and 15) - minimum
        }
    }

    private fun q6k(src: ByteBuffer, at: Int, dst: FloatArray, out: Int) {
        for (group in 0 until 16) {
            val scale = src.half(at + 208) * src.get(at + 192 + group)
            val low = at + group / 8 * 64 + group % 4 * 16
            val high = at + 128 + group / 8 * 32 + group % 2 * 16
            val lowShift = group / 4 % 2 * 4
            val highShift = group / 2 % 4 * 2
            for (i in 0 until 16) {
                val code = (src.unsigned(low + i) shr lowShift and 15) or (src.unsigned(high + i) shr highShift and 3 shl 4)
                dst[out + 16 * group + i] = scale * (code - 32)
            }
        }
    }
}
