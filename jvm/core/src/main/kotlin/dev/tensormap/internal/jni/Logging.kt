package dev.tensormap.internal.jni

import java.lang.System.Logger.Level
import java.nio.charset.StandardCharsets

/** The library's one logger. It is looked up for the first message, since that starts the logging framework. */
internal object Logging {
    @Volatile private var knownLogger: System.Logger? = null

    private val logger: System.Logger get() = knownLogger ?: System.getLogger("dev.tensormap").also { knownLogger = it }

    private val showsDebug: Boolean
        get() = (System.getProperty("tensormap.debug") ?: System.getenv("TENSORMAP_DEBUG")).let { it == "1" || it.toBoolean() }

    /** Called by `rust/jni/src/logging.rs`, on any thread. */
    @JvmStatic
    fun log(isWarning: Boolean, message: ByteArray) {
        val level = when {
            isWarning -> Level.WARNING
            showsDebug -> Level.INFO
            else -> Level.DEBUG
        }
        logger.log(level, String(message, StandardCharsets.UTF_8))
    }
}
