package dev.tensormap.internal.jni

import dev.tensormap.WriteOptions
import java.io.InterruptedIOException
import java.nio.charset.StandardCharsets
import java.nio.file.Path
import java.util.function.Predicate

private const val NO = 0
private const val YES = 1
private const val STOP = 2

/**
 * The functions among the [options] of one write, as `rust/jni/src/write.rs` calls them on the writing thread. One that
 * throws stops the native call, and so does an interrupt.
 */
internal class WriteCallbacks(private val target: Path, private val options: WriteOptions) {
    private var reasonToStop: Throwable? = null

    fun keeps(name: ByteArray): Int = test(options.keep, name)

    fun keepsDtype(name: ByteArray): Int = test(options.keepsDtype, name)

    /** Says whether to go on. */
    fun onProgress(copiedBytes: Long, totalBytes: Long): Int = answer {
        options.listener?.accept(copiedBytes, totalBytes)
        if (Thread.currentThread().isInterrupted) {
            throw InterruptedIOException("$target: the conversion was interrupted, and what it wrote is discarded")
        }
        true
    }

    /** Runs a native call. If one of these functions stopped it, the reason is thrown in place of the native failure. */
    inline fun <T> around(call: () -> T): T = try {
        call()
    } catch (failure: Exception) {
        throw takeReasonToStop() ?: failure
    }

    fun takeReasonToStop(): Throwable? = reasonToStop.also { reasonToStop = null }

    private fun test(predicate: Predicate<String>?, name: ByteArray) =
        answer { checkNotNull(predicate).test(String(name, StandardCharsets.UTF_8)) }

    private inline fun answer(question: () -> Boolean): Int = try {
        if (question()) YES else NO
    } catch (failure: Throwable) {
        reasonToStop = failure
        STOP
    }
}
