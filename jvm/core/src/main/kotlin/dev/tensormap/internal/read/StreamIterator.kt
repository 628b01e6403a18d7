package dev.tensormap.internal.read

import dev.tensormap.Checkpoint
import dev.tensormap.TensorInfo
import dev.tensormap.TensorStorage
import dev.tensormap.Warming
import dev.tensormap.internal.jni.NativeLibrary
import java.io.IOException

/** One pass over a stream. It warms and evicts tensors in batches, so that small ones cost no thread and no call each. */
internal class StreamIterator(
    private val checkpoint: Checkpoint,
    private val tensors: List<TensorInfo>,
    private val aheadBytes: Long,
    private val evicts: Boolean,
) : MutableIterator<TensorStorage> {
    private class Batch(val names: List<String>, val end: Int, val warming: Warming?)

    private val batchBytes = if (aheadBytes > 0) minOf(aheadBytes / 4 + 1, MAX_BATCH_BYTES) else MAX_BATCH_BYTES
    private val batches = java.util.ArrayDeque<Batch>()
    private var position = 0
    private var planned = 0

    /** The size of the tensors from [position] to [planned]. */
    private var plannedBytes = 0L

    // The last tensor is known to be finished with only when the caller asks for another.
    override fun hasNext(): Boolean = (position < tensors.size).also { if (!it) leaveBehind() }

    override fun next(): TensorStorage {
        // An overflow after the position has moved would skip a tensor.
        NativeLibrary.checkStack()
        if (!hasNext()) throw NoSuchElementException()
        leaveBehind()
        val tensor = tensors[position]
        while (planned < tensors.size && (planned == position || plannedBytes - tensor.sizeInBytes < aheadBytes)) plan()
        position++
        plannedBytes -= tensor.sizeInBytes
        return checkpoint.loadTensorStorage(tensor.name)
    }

    override fun remove() = throw UnsupportedOperationException("a checkpoint is read-only")

    private fun plan() {
        var end = planned
        var bytes = 0L
        while (end < tensors.size && bytes < batchBytes) bytes += tensors[end++].sizeInBytes
        val names = List(end - planned) { tensors[planned + it].name }
        batches += Batch(names, end, if (aheadBytes > 0) checkpoint.warm(names) else null)
        planned = end
        plannedBytes += bytes
    }

    private fun leaveBehind() {
        NativeLibrary.checkStack()
        val batch = batches.peekFirst() ?: return
        if (batch.end > position) {
            val last = tensors.getOrNull(position - 1)?.takeIf { evicts && it.sizeInBytes >= EVICTED_SINGLY_BYTES }
            return checkpoint.evict(listOf((last ?: return).name))
        }
        batches.removeFirst()
        // Keeps a caller who skips tensors from piling up warmings, and one from filling pages that were just freed.
        batch.warming?.stop()
        // Together, the tensors also give up the pages that they share.
        if (evicts && checkpoint.handle.lifetime.isOpen) checkpoint.evict(batch.names)
    }

    private fun Warming.stop() {
        cancel()
        try {
            await()
        } catch (_: InterruptedException) {
            Thread.currentThread().interrupt()
        } catch (_: IOException) {
            // It has been logged, and a read that needed those bytes has thrown it too.
        }
    }
}

private const val MAX_BATCH_BYTES = 64L shl 20
private const val EVICTED_SINGLY_BYTES = 1L shl 20
