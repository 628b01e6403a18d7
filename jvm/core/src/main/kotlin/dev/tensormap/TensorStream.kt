package dev.tensormap

import dev.tensormap.internal.countingIterator

/**
 * Tensors in the order in which their shards store them, which is the fastest order to read them in.
 *
 * Each is loaded when the iteration reaches it, as by [Checkpoint.loadTensorStorage], and holds no data. With
 * [TensorStorage.floatChunks], a model of any size passes through a small heap. A step can throw what loading throws,
 * an `IOException` included.
 */
public class TensorStream internal constructor(
    private val checkpoint: Checkpoint,
    /** What the stream visits, in order. */
    public val tensors: List<TensorInfo>,
) : IterableSequence<TensorStorage> {
    override fun iterator(): MutableIterator<TensorStorage> =
        countingIterator(tensors.size.toLong()) { checkpoint.loadTensorStorage(tensors[it.toInt()].name) }
}
