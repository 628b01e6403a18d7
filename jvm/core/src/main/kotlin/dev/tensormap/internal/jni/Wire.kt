package dev.tensormap.internal.jni

import dev.tensormap.DType
import java.io.ByteArrayOutputStream
import java.nio.charset.StandardCharsets
import java.nio.file.Path

/** Reads what `rust/jni/src/wire.rs` wrote. */
internal class WireReader(private val array: ByteArray, var position: Int = 0) {
    fun byte(): Int = array[position++].toInt() and 0xFF

    fun count(): Int = byte() or (byte() shl 8) or (byte() shl 16) or (byte() shl 24)

    fun long(): Long = Integer.toUnsignedLong(count()) or (count().toLong() shl 32)

    /** Returns where the skipped bytes start. */
    fun skip(length: Int): Int = position.also { position += length }

    fun bytes(): ByteArray = java.util.Arrays.copyOfRange(array, skip(count()), position)

    fun text(): String {
        val length = count()
        return String(array, skip(length), length, StandardCharsets.UTF_8)
    }

    fun path(): Path = NativePaths.decode(bytes())

    inline fun <T> list(item: WireReader.() -> T): List<T> = java.util.Collections.unmodifiableList(List(count()) { item() })
}

/** Writes what `rust/jni/src/wire.rs` reads. */
internal class WireWriter {
    private val out = ByteArrayOutputStream()

    fun count(count: Int) = repeat(Int.SIZE_BYTES) { out.write(count shr 8 * it) }

    fun long(value: Long) = repeat(Long.SIZE_BYTES) { out.write((value shr 8 * it).toInt()) }

    fun bytes(bytes: ByteArray) {
        count(bytes.size)
        out.writeBytes(bytes)
    }

    /** Adds what another writer wrote. */
    fun encoded(bytes: ByteArray) = out.writeBytes(bytes)

    fun text(text: String) = bytes(utf8(text))

    fun dtypeAndShape(dtype: DType, shape: List<Long>) {
        count(DTypeTable.rowOf(dtype).position)
        list(shape) { long(it) }
    }

    fun path(path: Path) = bytes(NativePaths.encode(path))

    inline fun <T> list(items: Collection<T>, item: WireWriter.(T) -> Unit) {
        count(items.size)
        for (each in items) item(each)
    }

    fun toByteArray(): ByteArray = out.toByteArray()
}

internal inline fun wire(write: WireWriter.() -> Unit): ByteArray = WireWriter().apply(write).toByteArray()

/** Whether [text] has no lone surrogate, which UTF-8 would turn into another character. */
internal fun isWellFormed(text: String): Boolean =
    text.none { Character.isSurrogate(it) } || StandardCharsets.UTF_8.newEncoder().canEncode(text)

internal fun utf8(text: String): ByteArray {
    require(isWellFormed(text)) { "'$text' holds half of a surrogate pair" }
    return text.toByteArray(StandardCharsets.UTF_8)
}
