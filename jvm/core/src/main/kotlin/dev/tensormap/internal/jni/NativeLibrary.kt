package dev.tensormap.internal.jni

import dev.tensormap.Access
import dev.tensormap.Checkpoint
import dev.tensormap.CheckpointWriter
import dev.tensormap.DType
import dev.tensormap.Precision
import dev.tensormap.ReadMethod
import dev.tensormap.TensorStorage
import dev.tensormap.WarmMethod
import dev.tensormap.WarmOnUse
import dev.tensormap.internal.read.Scratch
import java.io.File
import java.nio.charset.StandardCharsets

internal const val LIBRARY_PROPERTY = "tensormap.native.library"

/** Loads the JNI library, once for each class loader, and makes sure that it belongs to these classes. */
internal object NativeLibrary {
    @Volatile private var isLoaded = false

    private var isLinked = false

    /** Whether a library has passed [checkVersion]. */
    private var isChecked = false

    /** A library that the JVM loaded although it is not ours. It cannot be unloaded, and might answer any native call. */
    private var foreignLibrary: String? = null

    /** @throws UnsatisfiedLinkError saying what was tried and what to do about it. A later call tries again. */
    fun load() {
        if (isLoaded) return
        synchronized(this) {
            if (isLoaded) return
            if (!isLinked) findAndLink()
            requireStack()
            initialiseEnums()
            isLoaded = true
        }
    }

    /**
     * Loads the library, and throws a [StackOverflowError] unless the stack has room for a whole public call.
     *
     * Each native refuses to start on a stack that is nearly full, so the steps that follow one cannot overflow. A call
     * starts with this if it takes a step before its first native that must not be cut short: taking a lock, consuming
     * input, or using a class for the first time, since a class whose initialiser fails is broken for good. It
     * must not come after such a step, where it could refuse a call that has begun.
     */
    fun checkStack() {
        load()
        requireStack()
    }

    @JvmStatic private external fun requireStack()

    /** Opens the loaded library's file for the life of the process. The descriptor is negative if that fails, and off Linux. */
    @JvmStatic external fun keepFileOpen(): Int

    /** Called by `rust/jni/src/load.rs` while the library loads. If this throws, the JVM unloads it again. */
    @JvmStatic
    fun checkVersion(version: ByteArray) {
        val found = String(version, StandardCharsets.UTF_8)
        if (found != BRIDGE_VERSION) throw UnsatisfiedLinkError("it is of another version of tensormap: it has $found, not $BRIDGE_VERSION")
        isChecked = true
    }

    /** Has the JVM load [file]. Only [load] leads here. */
    fun link(file: File) {
        if (foreignLibrary != null) throw UnsatisfiedLinkError("$foreignLibrary, of another version, stays loaded until the JVM ends")
        System.load(file.absolutePath)
        if (isChecked) return
        foreignLibrary = file.absolutePath
        throw UnsatisfiedLinkError("it is of another version of tensormap, or of another program: it lacks $BRIDGE_VERSION")
    }

    /**
     * The initialiser of a class with a companion loads that companion, and runs before any check of ours could. So the
     * classes that a caller names are initialised here, where the stack is known to have room. So is [Scratch], which a short
     * read uses before its first native.
     */
    private fun initialiseClasses(): Array<Any> = arrayOf(Checkpoint, TensorStorage, DType, CheckpointWriter, Scratch)

    /** An enum's initialiser loads classes of Kotlin's library, and needs more stack than [useStack] proves. */
    private fun initialiseEnums(): Array<Any> = arrayOf(Access.NORMAL, Precision.F32, ReadMethod.AUTO, WarmMethod.AUTO, WarmOnUse.AUTO)

    private fun findAndLink() {
        // Loading initialises classes of the JDK, and an overflow in an initialiser would break that class for good.
        useStack(LOADING_FRAMES, 1, 2, 3, 4, 5, 6, 7, 8)
        initialiseClasses()
        val library = systemProperty(LIBRARY_PROPERTY)
        if (library != null) loadNamed(library) else loadBundledLibrary()
        isLinked = true
    }

    private fun loadNamed(library: String) {
        try {
            link(File(library))
        } catch (failure: UnsatisfiedLinkError) {
            val message = "tensormap cannot load $library, which -D$LIBRARY_PROPERTY names: ${failure.message}"
            throw UnsatisfiedLinkError(message).initCause(failure)
        }
    }

    /** Descends by [frames] calls. The other arguments outlive each call, so that its frame stays large once it is compiled. */
    private fun useStack(frames: Int, a: Long, b: Long, c: Long, d: Long, e: Long, f: Long, g: Long, h: Long): Long {
        if (frames == 0) return 0
        var result = useStack(frames - 1, a * b, b * c, c * d, d * e, e * f, f * g, g * h, h * a)
        result = (result xor a) * b
        result = (result xor c) * d
        result = (result xor e) * f
        return (result xor g) * h
    }

    /** About 20 KiB of compiled frames, and 50 KiB of interpreted ones. */
    private const val LOADING_FRAMES = 200
}

/** An empty property counts as none. */
internal fun systemProperty(name: String): String? = System.getProperty(name)?.takeIf { it.isNotEmpty() }
