package dev.tensormap.internal.jni

/** The natives of `rust/jni/src/read.rs`. A plan must be freed within the call on its tensor that made it. */
internal object NativeRead {
    // What the items of a destination are.
    const val BYTES = 0
    const val FLOATS = 1
    const val LONGS = 2

    /** Plans a range and fills [address] with it, in one call. */
    @JvmStatic external fun readRange(tensor: Long, output: Int, first: Long, count: Int, address: Long)

    @JvmStatic external fun planRange(tensor: Long, output: Int, first: Long, count: Int): Long

    @JvmStatic external fun planIntRows(tensor: Long, rows: IntArray): Long

    @JvmStatic external fun planLongRows(tensor: Long, rows: LongArray): Long

    /** How many slots the plan has. */
    @JvmStatic external fun threads(plan: Long): Int

    @JvmStatic external fun fill(plan: Long, address: Long)

    /** Fills a pinned [array] of the plan's items, or returns false, having done nothing, if the plan does not suit pinning. */
    @JvmStatic external fun fillPinned(plan: Long, array: Any, offset: Int): Boolean

    /** Whether pinning gives native code the array itself. Under `-Xcheck:jni` it gives a copy. */
    @JvmStatic external fun pinsInPlace(array: Any): Boolean

    /** Puts a piece at the start of the scratch. Returns its place in the high half and its count in the low one, or 0 at the end. */
    @JvmStatic external fun nextPiece(plan: Long, slot: Int, scratch: Long, scratchBytes: Int): Long
}
