package dev.tensormap

import dev.tensormap.internal.jni.MetadataWire
import java.util.Collections

/**
 * The key-value pairs that describe a checkpoint or a tensor, as an immutable map sorted by key.
 *
 * A value is a `String`, `Long` (`BigInteger` where it does not fit), `Double`, `Boolean`, `ByteArray`, `List`, nested
 * [Metadata] or null. A long list, such as a vocabulary, is copied to the heap when one of its items is first asked
 * for. Until then it stays in native memory. All of it can be read after the checkpoint is closed.
 *
 * The typed getters return null for an absent key, and throw [IllegalArgumentException] for a value of another type.
 * safetensors holds only text, so they also accept the JSON of what they return, such as `7` or `{"a": ["b"]}`.
 */
public class Metadata internal constructor(pairs: Map<String, Any?>) : AbstractMap<String, Any?>() {
    private val pairs = Collections.unmodifiableMap(pairs)

    override val entries: Set<Map.Entry<String, Any?>> get() = pairs.entries

    override fun containsKey(key: String): Boolean = pairs.containsKey(key)

    override fun get(key: String): Any? = pairs[key]

    /** The text under [key]. */
    public fun getString(key: String): String? = pairs[key]?.let { typed<String>(key, it) }

    /** The truth value under [key]. */
    public fun getBoolean(key: String): Boolean? = parsed(key)?.let { typed<Boolean>(key, it) }

    /** The integer under [key], whatever its stored width. */
    public fun getLong(key: String): Long? = parsed(key)?.let { typed<Long>(key, it) }

    /** The number under [key], a float or an integer. */
    public fun getDouble(key: String): Double? = parsed(key)?.let { number(key, it) }

    /** The nested object under [key], such as a config's `rope_scaling`. */
    public fun getMetadata(key: String): Metadata? = parsed(key)?.let { typed<Metadata>(key, it) }

    /** A copy of the list of texts under [key]. */
    public fun getStrings(key: String): List<String>? = items(key)?.map { typed<String>(key, it) }

    /** A copy of the list of integers under [key]. */
    public fun getLongs(key: String): LongArray? = items(key)?.let { items -> LongArray(items.size) { typed<Long>(key, items[it]) } }

    /** A copy of the list of numbers under [key]. */
    public fun getDoubles(key: String): DoubleArray? = items(key)?.let { items -> DoubleArray(items.size) { number(key, items[it]) } }

    private fun items(key: String) = parsed(key)?.let { typed<List<*>>(key, it) }

    private fun parsed(key: String): Any? = when (val value = pairs[key]) {
        is String -> MetadataWire.parseOrKeep(value)
        else -> value
    }

    /** The floats that JSON lacks come as the words of Python's json module. */
    private fun number(key: String, value: Any?): Double = when (value) {
        "NaN", "Infinity", "-Infinity" -> (value as String).toDouble()
        else -> typed<Number>(key, value).toDouble()
    }

    private inline fun <reified T> typed(key: String, value: Any?): T {
        require(value is T) {
            val found = if (value is List<*>) "List" else value?.javaClass?.simpleName
            "the metadata under '$key' holds a $found where a ${T::class.java.simpleName} was asked for"
        }
        return value
    }
}
