package dev.tensormap.internal

import dev.tensormap.DType

/** The core's dtype table, in which a dtype crosses the bridge as its position. */
internal object DTypeTable {
    class Row(val position: Int, val dtype: DType, val blockElements: Int, val blockBytes: Int)

    // Not made by the initialiser, where a library that fails to load would become a NoClassDefFoundError for good.
    val rows: List<Row> by lazy {
        NativeLibrary.load()
        var position = 0
        WireReader(NativeCheckpoint.dtypes()).list { Row(position++, DType.of(text()), long().toInt(), long().toInt()) }
    }

    private val byDType: Map<DType, Row> by lazy { rows.associateBy { it.dtype } }

    fun rowOf(dtype: DType): Row = byDType.getValue(dtype)
}
