package dev.tensormap.internal.jni

import dev.tensormap.Metadata
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.lifetime.NativeHandle
import dev.tensormap.internal.lifetime.UncollectedMemory
import java.math.BigInteger

/** The natives of `rust/jni/src/metadata.rs`. */
internal object NativeMetadata {
    @JvmStatic external fun value(longLists: Long, key: ByteArray): ByteArray

    /** Null if it is not JSON. */
    @JvmStatic external fun parse(json: ByteArray): ByteArray?
}

/** Reads what `rust/jni/src/metadata.rs` wrote. */
internal object MetadataWire {
    /** About what an item of a vocabulary takes in native memory. */
    private const val ITEM_BYTES = 16L

    /**
     * The [outline] leaves out the items of long lists. If there are any, [copyLongLists] makes a native copy of them.
     * That belongs to the result and not to the checkpoint, so the lists can be read after it is closed.
     */
    fun read(outline: ByteArray, copyLongLists: () -> Long): Metadata {
        val reader = WireReader(outline)
        var longLists: NativeHandle? = null
        var deferredItems = 0L
        val metadata = pairs(reader) { key ->
            val tag = reader.byte().toChar()
            if (tag != '*') return@pairs value(reader, tag)
            val handle = longLists ?: Lifetime("the metadata is closed").own(copyLongLists())
            longLists = handle
            DeferredList(reader.count(), handle, key).also { deferredItems += it.size }
        }
        if (deferredItems > 0) UncollectedMemory.add(deferredItems * ITEM_BYTES)
        return metadata
    }

    /** Pairs of which nothing was left out. */
    fun readWhole(whole: ByteArray): Metadata = value(WireReader(whole)) as Metadata

    /** The value whose JSON is [text], or else [text] itself. */
    fun parseOrKeep(text: String): Any? {
        val parsed = NativeMetadata.parse(text.toByteArray()) ?: return text
        return value(WireReader(parsed))
    }

    private inline fun pairs(reader: WireReader, value: (key: String) -> Any?): Metadata {
        val pairs = LinkedHashMap<String, Any?>()
        repeat(reader.count()) {
            val key = reader.text()
            pairs[key] = value(key)
        }
        return Metadata(pairs)
    }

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

    private class DeferredList(override val size: Int, longLists: NativeHandle, key: String) :
        AbstractList<Any?>(),
        RandomAccess {
        private val items by lazy { value(WireReader(longLists.use { NativeMetadata.value(it, utf8(key)) })) as List<*> }

        override fun get(index: Int): Any? = items[index]

        override fun toString(): String = "[$size items]"
    }
}
