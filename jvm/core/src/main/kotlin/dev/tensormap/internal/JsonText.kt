package dev.tensormap.internal

import dev.tensormap.Metadata
import java.util.Collections
import java.util.TreeMap

/**
 * Reads back a metadata value that was stored as its JSON, since safetensors holds only text.
 *
 * Floats that JSON lacks are spelled as Python's json module spells them.
 */
internal class JsonText private constructor(private val text: String) {
    private var position = 0

    private fun whole(): Any? {
        val value = value(depth = 0)
        skipSpace()
        require(position == text.length)
        return value
    }

    private fun value(depth: Int): Any? {
        require(depth <= NESTING)
        return when {
            skip('"') -> restOfString()
            skip('[') -> restOfList(depth + 1)
            skip('{') -> restOfObject(depth + 1)
            else -> scalar()
        }
    }

    private fun restOfList(depth: Int): List<Any?> {
        val items = ArrayList<Any?>()
        forEachItemUntil(']') { items.add(value(depth)) }
        return Collections.unmodifiableList(items)
    }

    private fun restOfObject(depth: Int): Metadata {
        val pairs = TreeMap<String, Any?>()
        forEachItemUntil('}') {
            require(skip('"'))
            val key = restOfString()
            require(skip(':'))
            pairs[key] = value(depth)
        }
        return Metadata(pairs)
    }

    private inline fun forEachItemUntil(end: Char, readItem: () -> Unit) {
        if (skip(end)) return
        do {
            readItem()
        } while (skip(','))
        require(skip(end))
    }

    private fun scalar(): Any? {
        skipSpace()
        val start = position
        while (position < text.length && text[position] !in DELIMITERS) position++
        return when (val word = text.substring(start, position)) {
            "null" -> null

            "true" -> true

            "false" -> false

            "NaN", "Infinity", "-Infinity" -> word.toDouble()

            else -> {
                require(NUMBER.matches(word))
                word.toLongOrNull() ?: word.takeIf { it.length <= INTEGER_DIGITS }?.toBigIntegerOrNull() ?: word.toDouble()
            }
        }
    }

    private fun restOfString(): String = buildString {
        while (true) {
            when (val character = next()) {
                '"' -> break
                '\\' -> append(restOfEscape())
                else -> append(character)
            }
        }
    }

    private fun restOfEscape(): Char = when (val letter = next()) {
        '"', '\\', '/' -> letter
        'b' -> '\b'
        'f' -> '\u000c'
        'n' -> '\n'
        'r' -> '\r'
        't' -> '\t'
        'u' -> (1..4).fold(0) { code, _ -> code * 16 + next().digitToInt(16) }.toChar()
        else -> throw IllegalArgumentException("not an escape")
    }

    private fun next(): Char {
        require(position < text.length)
        return text[position++]
    }

    /** Passes over [expected], if that comes next. */
    private fun skip(expected: Char): Boolean {
        skipSpace()
        if (text.getOrNull(position) != expected) return false
        position++
        return true
    }

    private fun skipSpace() {
        while (position < text.length && text[position] in SPACE) position++
    }

    companion object {
        /** The limit that every format keeps. */
        private const val NESTING = 64

        /** Enough for 128 bits and a sign. Parsing takes quadratic time. */
        private const val INTEGER_DIGITS = 40
        private const val SPACE = " \t\n\r"
        private const val DELIMITERS = ",]}$SPACE"
        private val NUMBER = Regex("""-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?""")

        /** The value that [text] spells, or else [text] itself. */
        fun parseOrKeep(text: String): Any? = try {
            JsonText(text).whole()
        } catch (_: IllegalArgumentException) {
            text
        }
    }
}
