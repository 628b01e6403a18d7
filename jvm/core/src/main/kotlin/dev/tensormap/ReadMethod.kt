package dev.tensormap

/** How copying reads get at the bytes of a file. Every method gives the same values and exceptions. See [OpenOptions.readMethod]. */
public enum class ReadMethod {
    /**
     * On a local disk, bytes that have been read twice before come from a guarded mapping. Anything else is as [READ],
     * and so is everything on macOS.
     */
    AUTO,

    /** Positional reads. No signal handler is installed. */
    READ,

    /** As [AUTO], but on any file system, and from the first read until one has to wait for storage. */
    MAP,
}
