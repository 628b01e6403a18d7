package dev.tensormap.hub.internal

import dev.tensormap.DigestMismatchException
import java.io.IOException
import java.nio.ByteBuffer
import java.util.HexFormat
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.locks.ReentrantLock

private val CONTENT_RANGE = Regex("""bytes (\d{1,18})-(\d{1,18})/(\d+|\*)""")

/** The server sent a whole file in place of a range. */
internal class RangeIgnoredException(subject: String) :
    IOException("$subject: the server ignores Range, so the file cannot be read in parts; download it with Hub.open")

/** Fetches ranges of one file, on any number of threads. */
internal class RemoteFile(private val repository: Repository, id: String, commit: String, val listed: ListedFile) {
    /** A [reply] with the bytes up to [last]. [linkedEtag] is the digest that the Hub gave with their location. */
    private class Transfer(val reply: Reply, val last: Long, val linkedEtag: String?)

    val subject = "$id/${printable(listed.path)}"
    private val address = repository.addressOf(commit, listed.path)

    /** Usually a signed URL of another host, which lasts about an hour. Guarded by [locating]. */
    private var location: Location? = null
    private val locating = ReentrantLock()

    /** The ETag with which each server first answered. Each has its own kind. */
    private val etagsByServer = ConcurrentHashMap<String, String>()

    /**
     * Fills the rest of [dst] from [offset], with bytes of the same version of the file as every earlier read. A read of the
     * whole file is checked against its digest.
     */
    fun read(offset: Long, dst: ByteBuffer) {
        val bytes = dst.slice()
        fetch(offset until offset + dst.remaining(), ::checkVersion, dst::put)
        if (bytes.remaining().toLong() != listed.size || !isHash(listed.etag)) return
        val digest = HexFormat.of().formatHex(listed.startDigest().apply { update(bytes) }.digest())
        if (digest != listed.etag) throw mismatch(digest)
    }

    /** Gives [consume] the bytes of [range] in order. The caller checks the file's digest. */
    fun fetch(range: LongRange, consume: (ByteBuffer) -> Unit) = fetch(range, check = {}, consume)

    /** Asks for the file's location, which fails with the reason if it may not be read. */
    fun checkAccess() {
        retries().run { locationOtherThan(null) }
    }

    fun retries() = repository.retries(subject)

    fun mismatch(digest: String) =
        DigestMismatchException("$subject: the server sends bytes with the digest $digest, but lists ${listed.etag}")

    /** A transfer that breaks off, or that has only a part of the range, goes on where it stopped. */
    private fun fetch(range: LongRange, check: (Transfer) -> Unit, consume: (ByteBuffer) -> Unit) {
        val retries = retries()
        var position = range.first
        retries.run {
            while (position <= range.last) {
                val transfer = request(position..range.last)
                transfer.reply.use { reply ->
                    check(transfer)
                    reply.body.forEach { buffer ->
                        val count = buffer.remaining()
                        if (count > transfer.last + 1 - position) throw IOException("$subject: the server sends more bytes than it lists")
                        consume(buffer)
                        position += count
                        if (count > 0) retries.noteProgress()
                    }
                }
                if (position <= transfer.last) throw TransientException("the transfer ends at byte $position of ${listed.size}")
            }
        }
    }

    private fun request(range: LongRange): Transfer {
        val isWhole = range.first == 0L && range.last == listed.size - 1
        var used = if (isWhole) Location(address, null) else locationOtherThan(null)
        val reply = repository.get(used.uri, range.takeUnless { isWhole }, subject) { refused ->
            // Servers refuse an expired signature with various codes. A refusal by the Hub itself stands.
            if (refused == address) return@get null
            if (!isWhole) used = locationOtherThan(used)
            used.uri
        }
        if (isWhole && reply.status != 206) return Transfer(reply, range.last, null)
        val sent = reply.header("Content-Range")
        val last = lastByteOf(sent, range)
        if (reply.status == 206 && last != null) return Transfer(reply, last, used.linkedEtag)
        reply.close()
        if (reply.status != 206) throw RangeIgnoredException(subject)
        throw IOException(
            "$subject: the server sent '${printable("$sent")}' in place of 'bytes ${range.first}-${range.last}/${listed.size}'",
        )
    }

    /** Null unless [contentRange] is the start of [asked], or all of it, in a file of the listed size. */
    private fun lastByteOf(contentRange: String?, asked: LongRange): Long? {
        val (first, last, size) = CONTENT_RANGE.matchEntire(contentRange.orEmpty())?.destructured ?: return null
        return last.toLong().takeIf { first.toLong() == asked.first && it in asked && (size == "*" || size == "${listed.size}") }
    }

    private fun checkVersion(transfer: Transfer) {
        val linked = transfer.linkedEtag?.takeIf { isHash(it) && isHash(listed.etag) }
        if (linked != null && linked != listed.etag) throw changed(listed.etag, linked)
        val etag = transfer.reply.etag("ETag") ?: return
        val first = etagsByServer.putIfAbsent(transfer.reply.uri.rawAuthority, etag)
        if (first != null && first != etag) throw changed(first, etag)
    }

    private fun changed(old: String, new: String) = IOException(
        "$subject: it has changed on the server since it was opened, from the ETag ${printable(old)} to ${printable(new)}; open it again",
    )

    /** Of the threads that find a location [expired], only the first asks for a new one. */
    private fun locationOtherThan(expired: Location?): Location {
        interruptibly(locating::lockInterruptibly)
        try {
            return location?.takeIf { it !== expired } ?: repository.locate(address, subject).also { location = it }
        } finally {
            locating.unlock()
        }
    }
}
