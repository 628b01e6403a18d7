package dev.tensormap.hub.internal

import java.io.EOFException
import java.nio.ByteBuffer
import java.nio.file.Path
import java.util.HexFormat
import java.util.concurrent.ExecutorService
import java.util.concurrent.atomic.AtomicLong

/** Downloads one blob. The [connections] fetch its chunks, while the calling thread follows them with the digest. */
internal class BlobDownload(
    private val remote: RemoteFile,
    private val blob: Path,
    private val connections: ExecutorService,
    /** Kept up to date for those who report progress. */
    private val receivedBytes: AtomicLong,
) {
    private val file = remote.listed

    fun run() {
        // Wrong bytes are fetched once more, since they may be an earlier run's.
        if (fetch() == file.etag) return
        val digest = fetch()
        if (digest != file.etag) throw remote.mismatch(digest)
    }

    /** Returns the digest of what came, which has become the blob if that is right, and is gone if not. */
    private fun fetch(): String = try {
        attempt { it.missingRanges() }
    } catch (_: RangeIgnoredException) {
        remote.retries().run(::fetchInOnePiece)
    }

    private fun fetchInOnePiece(): String = try {
        PartialBlob.discard(blob)
        attempt { listOf(0 until file.size) }
    } catch (_: RangeIgnoredException) {
        throw TransientException("the transfer broke off, and the server cannot resume it")
    }

    /** Each attempt opens the files anew, because interrupting a transfer closes them. */
    private fun attempt(rangesOf: (PartialBlob) -> List<LongRange>): String = PartialBlob(blob, file.size).use { partial ->
        val digest = digestWhileFetching(partial, rangesOf(partial))
        if (digest == file.etag) partial.publish() else partial.discard()
        digest
    }

    private fun digestWhileFetching(partial: PartialBlob, ranges: List<LongRange>): String = Tasks(connections).use { transfers ->
        for (range in ranges) transfers.start { transfer(range, partial) }
        val digest = file.startDigest()
        val buffer = ByteBuffer.allocate(minOf(file.size, BUFFER_BYTES).toInt())
        var digested = 0L
        do {
            val hasEnded = transfers.await(POLL_MILLISECONDS)
            val end = partial.endOfPrefix(digested)
            while (digested < end) {
                buffer.clear().limit(minOf(end - digested, BUFFER_BYTES).toInt())
                if (partial.read(digested, buffer) < 0) {
                    throw EOFException("${remote.subject}: its partial file in the cache has been cut short")
                }
                digested += buffer.flip().remaining()
                digest.update(buffer)
                receivedBytes.set(partial.receivedBytes)
            }
            receivedBytes.set(partial.receivedBytes)
        } while (!hasEnded)
        HexFormat.of().formatHex(digest.digest())
    }

    /** The client hands over 16 KiB at a time, which is too little for a write. */
    private fun transfer(range: LongRange, partial: PartialBlob) {
        val gathered = ByteBuffer.allocate(minOf(range.last + 1 - range.first, BUFFER_BYTES).toInt())
        var offset = range.first

        fun flush() {
            val count = gathered.flip().remaining()
            if (count > 0) partial.write(offset, gathered)
            offset += count
            gathered.clear()
        }

        remote.fetch(range) { bytes ->
            while (bytes.hasRemaining()) {
                val count = minOf(bytes.remaining(), gathered.remaining())
                gathered.put(bytes.slice(bytes.position(), count))
                bytes.position(bytes.position() + count)
                if (!gathered.hasRemaining()) flush()
            }
        }
        flush()
    }

    private companion object {
        const val BUFFER_BYTES = 128L shl 10
        const val POLL_MILLISECONDS = 20L
    }
}
