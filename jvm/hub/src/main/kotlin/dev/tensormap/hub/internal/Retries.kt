package dev.tensormap.hub.internal

import java.io.IOException
import java.time.Duration

/** Repeats work after a [TransientException] as huggingface_hub does: five times, waiting one second and doubling to eight. */
internal class Retries(private val subject: String, private val second: Duration, private val isEnabled: Boolean = true) {
    private var failures = 0

    /** A transfer that gains bytes may fail any number of times. */
    fun noteProgress() {
        failures = 0
    }

    fun <T> run(attempt: () -> T): T {
        while (true) {
            try {
                return attempt()
            } catch (failure: TransientException) {
                if (isEnabled) waitAfter(failure) else throw failure
            }
        }
    }

    fun waitAfter(failure: TransientException) {
        if (failures == MOST_RETRIES) throw IOException("$subject: ${failure.message}, also after $MOST_RETRIES retries", failure.cause)
        val seconds = failure.waitSeconds ?: minOf(1L shl failures, LONGEST_BACKOFF_SECONDS)
        if (seconds > LONGEST_WAIT_SECONDS) throw IOException("$subject: ${failure.message}; try again in $seconds s")
        failures++
        interruptibly { Thread.sleep(second.multipliedBy(seconds).toMillis()) }
    }

    companion object {
        /** Leaves a [TransientException] to the caller, who may have a cached model to fall back on. */
        fun none() = Retries("", Duration.ZERO, isEnabled = false)

        private const val MOST_RETRIES = 5
        private const val LONGEST_BACKOFF_SECONDS = 8L

        /** The Hub counts requests over five minutes. */
        private const val LONGEST_WAIT_SECONDS = 600L
    }
}
