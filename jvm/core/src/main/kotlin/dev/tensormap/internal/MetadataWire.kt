package dev.tensormap.internal

import dev.tensormap.Metadata
import java.math.BigInteger

/** Reads what `rust/jni/src/metadata.rs` wrote. */
internal object MetadataWire {
    /** [fetch] gives the whole value of a key whose array the [outline] leaves out. */
    fun read(outline: ByteArray, fetch: (key: ByteArray) -> ByteArray): Metadata {
        val reader = WireReader(outline)
        return pairs(reader) { key ->
            when (val tag = reader.byte().toChar()) {
                '*' -> DeferredList(reader.count()) { value(WireReader(fetch(utf8(key)))) as List<*> }
                else -> value(reader, tag)
            }
        }
    }

    private fun pairs(reader: WireReader, value: (key: String) -> Any?) =
        Metadata(List(reader.count()) { reader.text().let { key -> key to value(key) } }.toMap())

    private fun value(reader: WireReader, tag: Char = reader.byte().toChar()): Any? = when (tag) {
        'Z' -> reader.byte() != 0
        'J' -> reader.long()
        'I' -> BigInteger(reader.bytes())
        'D' -> Double.fromBits(reader.long())
        'S' -> reader.text()
        'B' -> reader.bytes()
        '[' -> reader.list { value(reader) }
        '{' -> pairs(reader) { value(reader) }
        else -> null
    }

    private class DeferredList(override val size: Int, fetch: () -> List<*>) :
        AbstractList<Any?>(),
        RandomAccess {
        private val items by lazy(fetch)

        override fun get(index: Int): Any? = items[index]

        override fun toString(): String = "[$size items]"
    }
}
