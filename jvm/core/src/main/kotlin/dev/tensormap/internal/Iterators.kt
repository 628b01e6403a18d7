package dev.tensormap.internal

/** Gives `item(0)` to `item(count - 1)`, each made when it is asked for. */
internal fun <T> countingIterator(count: Long, item: (position: Long) -> T): MutableIterator<T> = object : MutableIterator<T> {
    private var position = 0L

    override fun hasNext() = position < count

    override fun next(): T = if (hasNext()) item(position++) else throw NoSuchElementException()

    override fun remove() = throw UnsupportedOperationException("a checkpoint is read-only")
}
