package dev.tensormap.internal.jni

import dev.tensormap.AmbiguousCheckpointException
import dev.tensormap.DigestMismatchException
import dev.tensormap.LimitExceededException
import dev.tensormap.MalformedFileException
import dev.tensormap.MissingFileException
import dev.tensormap.TooManyMappingsException
import dev.tensormap.UnknownTensorException
import java.io.IOException
import java.io.InterruptedIOException
import java.nio.file.FileAlreadyExistsException

/** Makes the exceptions that native code throws. */
internal object Failures {
    /** Called by `rust/jni/src/entry.rs`. [cause] is what a call from the core into the JVM threw, if that is why it failed. */
    @JvmStatic
    fun create(details: ByteArray, cause: Throwable?): Throwable {
        // A full stack or heap says nothing about the file.
        if (cause is Error) return cause
        val reader = WireReader(details)
        val kind = reader.text()
        val message = if (cause == null) reader.text() else "${reader.text()}: $cause"
        val paths = reader.list { bytes() }
        val exception = when (kind) {
            // A store of the JVM notices an interrupt itself, and throws what it likes.
            "Io" -> if (cause != null && Thread.currentThread().isInterrupted) InterruptedIOException(message) else IOException(message)

            "MissingFile" -> MissingFileException(message, paths)

            "AlreadyExists" -> AlreadyExists(paths.firstOrNull()?.decodeToString(), message)

            "Malformed" -> MalformedFileException(message)

            "Ambiguous" -> AmbiguousCheckpointException(message, paths)

            "DigestMismatch" -> DigestMismatchException(message)

            "LimitExceeded" -> LimitExceededException(message)

            "TooManyMappings" -> TooManyMappingsException(message)

            "Unsupported" -> UnsupportedOperationException(message)

            "UnknownTensor" -> UnknownTensorException(message)

            "InvalidArgument" -> IllegalArgumentException(message)

            "OutOfBounds" -> IndexOutOfBoundsException(message)

            "Closed" -> IllegalStateException(message)

            "Interrupted" -> InterruptedIOException(message)

            "OutOfMemory" -> OutOfMemoryError("tensormap could not allocate memory")

            else -> RuntimeException("This is a bug in tensormap; please report it: $message")
        }
        return if (cause == null) exception else exception.initCause(cause)
    }
}

/** Its message names the file already, and the JDK would put it in front again. */
private class AlreadyExists(file: String?, override val message: String) : FileAlreadyExistsException(file)
