package dev.tensormap.hub.internal

import java.io.IOException
import java.io.InterruptedIOException
import java.nio.ByteBuffer
import java.util.TreeMap
import java.util.concurrent.ExecutionException
import java.util.concurrent.FutureTask
import java.util.concurrent.LinkedBlockingQueue
import java.util.concurrent.ThreadPoolExecutor
import java.util.concurrent.TimeUnit

/**
 * Turns the core's many reads into few requests, and keeps the latest answers.
 *
 * Ranges that the core [expects][expect] are merged where they lie close, and fetched side by side, a window ahead of the
 * reads. A read that nobody expected, as of a header, fetches some more than it needs, and twice as much if the next goes on
 * from there. A short file, a config or an index is fetched whole, so that its digest is checked.
 */
internal class RangeCache {
    private class Piece(val file: RemoteFile, val range: LongRange) {
        val length = (range.last + 1 - range.first).toInt()

        /** Whichever thread comes first runs it. */
        val fetch = FutureTask { ByteBuffer.allocate(length).also { bytes -> file.read(range.first, bytes) } }

        // Guarded by the cache's monitor.
        var isStarted = false
        var next: Piece? = null
        val weight get() = BOOKKEEPING_BYTES + if (isStarted) length else 0
    }

    // Guarded by this object's monitor.
    private val byStart = HashMap<RemoteFile, TreeMap<Long, Piece>>()
    private val oldestFirst = LinkedHashSet<Piece>()
    private var weight = 0L
    private var isClosed = false

    /** Its threads end when they are idle, so that a checkpoint that is never closed leaves none. */
    private val pool = ThreadPoolExecutor(THREADS, THREADS, 1, TimeUnit.SECONDS, LinkedBlockingQueue(), ::daemonThread)
        .apply { allowCoreThreadTimeOut(true) }

    fun read(file: RemoteFile, offset: Long, dst: ByteBuffer) {
        val end = offset + dst.remaining()
        while (dst.hasRemaining()) {
            val position = end - dst.remaining()
            val piece = pieceAt(file, position, dst.remaining()) ?: return file.read(position, dst)
            val bytes = await(piece) ?: continue
            val start = (position - piece.range.first).toInt()
            dst.put(bytes.slice(start, minOf(piece.length - start, dst.remaining())))
        }
    }

    @Synchronized
    fun expect(file: RemoteFile, ranges: List<LongRange>) {
        if (isFetchedWhole(file)) return
        val unknown = ranges.withIndex().filter { (_, range) -> covering(file, range.first)?.range?.contains(range.last) != true }
        val pieces = merge(unknown).sortedBy { it.index }.flatMap { cut(it.value) }.map { Piece(file, it) }
        pieces.zipWithNext { piece, next -> piece.next = next }
        // The last are the first to go if there are too many.
        pieces.asReversed().forEach(::add)
    }

    @Synchronized
    fun close() {
        isClosed = true
        pool.shutdownNow()
        oldestFirst.toList().forEach(::remove)
    }

    /** Null if the read is so long that it is best fetched as it is. */
    @Synchronized
    private fun pieceAt(file: RemoteFile, offset: Long, length: Int): Piece? {
        check(!isClosed) { "the checkpoint is closed" }
        val piece = covering(file, offset) ?: when {
            isFetchedWhole(file) -> Piece(file, 0 until file.listed.size)
            length >= LONGEST_PIECE_BYTES -> return null
            else -> readAhead(file, offset, length)
        }
        start(piece)
        var windowBytes = 0
        for (ahead in generateSequence(piece.next) { it.next }.take(THREADS)) {
            windowBytes += ahead.length
            if (windowBytes > WINDOW_BYTES) break
            if (!ahead.isStarted && ahead in oldestFirst) pool.execute(start(ahead).fetch)
        }
        // A piece that has been read must not keep the rest of its plan in memory.
        piece.next = null
        return piece
    }

    private fun isFetchedWhole(file: RemoteFile) =
        file.listed.size <= if (file.listed.path.endsWith(".json")) LONGEST_JSON_BYTES else SHORTEST_READ_BYTES

    private fun readAhead(file: RemoteFile, offset: Long, length: Int): Piece {
        val previous = covering(file, offset - 1)?.length ?: 0
        val bytes = maxOf(length, minOf(2 * previous, LONGEST_PIECE_BYTES), SHORTEST_READ_BYTES)
        return Piece(file, offset until minOf(offset + bytes, file.listed.size))
    }

    /** Null if the piece was another thread's, and that was interrupted. */
    private fun await(piece: Piece): ByteBuffer? = try {
        piece.fetch.run()
        interruptibly(piece.fetch::get)
    } catch (failure: ExecutionException) {
        synchronized(this) { remove(piece) }
        val cause = failure.cause ?: IOException(failure)
        if (cause is InterruptedIOException && !Thread.currentThread().isInterrupted) null else throw cause
    }

    private fun covering(file: RemoteFile, offset: Long): Piece? = byStart[file]?.floorEntry(offset)?.value?.takeIf { offset in it.range }

    /** Also makes it the newest. */
    private fun start(piece: Piece): Piece {
        remove(piece)
        piece.isStarted = true
        return piece.also(::add)
    }

    private fun add(piece: Piece) {
        byStart[piece.file]?.get(piece.range.first)?.let(::remove)
        byStart.getOrPut(piece.file, ::TreeMap)[piece.range.first] = piece
        oldestFirst.add(piece)
        weight += piece.weight
        while (weight > BUDGET_BYTES && oldestFirst.size > 1) remove(oldestFirst.first())
    }

    private fun remove(piece: Piece) {
        if (!oldestFirst.remove(piece)) return
        byStart.getValue(piece.file).remove(piece.range.first)
        weight -= piece.weight
    }

    /** Each result has the lowest index of its ranges, which says when it is first needed. */
    private fun merge(ranges: List<IndexedValue<LongRange>>): List<IndexedValue<LongRange>> = buildList {
        for (next in ranges.sortedBy { it.value.first }) {
            val last = lastOrNull()
            val joined = last?.value?.let { it.first..maxOf(it.last, next.value.last) }
            if (joined == null || next.value.first - last.value.last > GAP_BYTES || joined.last - joined.first >= LONGEST_PIECE_BYTES) {
                add(next)
            } else {
                set(lastIndex, IndexedValue(minOf(last.index, next.index), joined))
            }
        }
    }

    private fun cut(range: LongRange) = range.step(LONGEST_PIECE_BYTES.toLong()).map { it..minOf(it + LONGEST_PIECE_BYTES - 1, range.last) }

    private companion object {
        const val THREADS = 16

        /** It holds nearly every safetensors header. */
        const val SHORTEST_READ_BYTES = 128 shl 10
        const val LONGEST_PIECE_BYTES = 1 shl 20
        const val LONGEST_JSON_BYTES = 32 shl 20

        /** Fetching this much needlessly takes less time than another request. */
        const val GAP_BYTES = 64 shl 10
        const val WINDOW_BYTES = 8 shl 20
        const val BUDGET_BYTES = 16 shl 20
        const val BOOKKEEPING_BYTES = 256
    }
}
