package dev.tensormap

/** A lazy [Sequence] that Java's `for` loop accepts too. Each iteration starts from the beginning. */
@Suppress("PLATFORM_CLASS_MAPPED_TO_KOTLIN") // Kotlin's own Iterable would make `map`, `toList` and the rest ambiguous.
public interface IterableSequence<T> :
    Sequence<T>,
    java.lang.Iterable<T> {
    override fun iterator(): MutableIterator<T>
}
