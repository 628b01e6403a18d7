package dev.tensormap.internal

import java.io.IOException
import java.net.URL
import java.nio.file.Files
import java.nio.file.InvalidPathException
import java.nio.file.Path
import java.nio.file.StandardOpenOption
import java.nio.file.attribute.PosixFilePermissions

/**
 * Loads the JNI library, once for each class loader.
 *
 * The JVM lets only one class loader load a given file, so each unpacks a copy under a name of its own, loads it and
 * unlinks it.
 */
internal object NativeLibrary {
    private const val LIBRARY_PROPERTY = "tensormap.native.library"
    private const val FOLDER_PROPERTY = "tensormap.native.tmpdir"

    private val fileName = System.mapLibraryName("tensormap_jni")

    @Volatile private var loaded = false

    /** @throws UnsatisfiedLinkError saying what was tried and what to do about it. A later call tries again. */
    fun load() {
        if (loaded) return
        synchronized(this) {
            if (loaded) return
            val library = property(LIBRARY_PROPERTY)
            if (library != null) loadFile(library) else loadBundled()
            loaded = true
        }
    }

    private fun loadFile(library: String) {
        val failure = attempt { System.load(Path.of(library).toAbsolutePath().toString()) } ?: return
        throw linkError("tensormap cannot load $library, which -D$LIBRARY_PROPERTY names: ${failure.message}", listOf(failure))
    }

    private fun loadBundled() {
        val platform = Platform.current()
        val resource = NativeLibrary::class.java.getResource("/dev/tensormap/native/$platform/$fileName")
            ?: throw UnsatisfiedLinkError("This tensormap jar has no native library for $platform. ${howToBuild()}")
        val failures = LinkedHashMap<String, Throwable>()
        for (folder in unpackFolders()) {
            failures[folder] = attempt { unpackAndLoad(resource, Path.of(folder)) } ?: return
        }
        val message = buildString {
            appendLine("tensormap cannot load its native library for $platform. It tried to unpack and load it in:")
            for ((folder, failure) in failures) appendLine("  $folder: $failure")
            appendLine("Name a folder that is writable and not mounted noexec with -D$FOLDER_PROPERTY=FOLDER.")
            append("If the library does not suit this system, build one. ${howToBuild()}")
        }
        throw linkError(message, failures.values)
    }

    /** A folder that the user named is the only one tried. */
    private fun unpackFolders(): Collection<String> {
        property(FOLDER_PROPERTY)?.let { return listOf(it) }
        val folders = arrayOf(property("java.io.tmpdir"), System.getenv("XDG_RUNTIME_DIR"), property("user.home"), property("user.dir"))
        return folders.mapNotNullTo(LinkedHashSet()) { folder -> folder?.takeIf { it.isNotEmpty() } }
    }

    private fun unpackAndLoad(resource: URL, folder: Path) {
        val copy = createPrivateFile(folder.toAbsolutePath())
        try {
            // A cached connection would keep the jar open after its class loader is closed.
            val connection = resource.openConnection().apply { useCaches = false }
            connection.getInputStream().use { source ->
                Files.newOutputStream(copy, StandardOpenOption.WRITE).use(source::transferTo)
            }
            System.load(copy.toString())
        } finally {
            // Windows refuses to delete a library that is loaded.
            if (!copy.toFile().delete()) copy.toFile().deleteOnExit()
        }
    }

    /**
     * The file is new and only its owner may write it, so nobody else can swap the code before it is loaded. Seeding the
     * `SecureRandom` of `createTempFile` is slow, so a name from the clock is tried first.
     */
    private fun createPrivateFile(folder: Path): Path {
        if ("posix" in folder.fileSystem.supportedFileAttributeViews()) {
            val ownerOnly = PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------"))
            val copy = folder.resolve("tensormap-${System.nanoTime()}-${System.identityHashCode(this)}-$fileName")
            if (attempt { Files.createFile(copy, ownerOnly) } == null) return copy
        }
        return Files.createTempFile(folder, "tensormap-", "-$fileName")
    }

    private fun howToBuild(): String = "With Rust installed, run `cargo build --release -p tensormap-jni` in tensormap's sources, " +
        "then start the JVM with -D$LIBRARY_PROPERTY=/path/to/target/release/$fileName."

    private fun property(name: String): String? = System.getProperty(name)?.takeIf { it.isNotEmpty() }

    /** Returns why [action] failed, or null. */
    private inline fun attempt(action: () -> Unit): Throwable? = try {
        action()
        null
    } catch (failure: IOException) {
        failure
    } catch (failure: InvalidPathException) {
        failure
    } catch (failure: UnsatisfiedLinkError) {
        failure
    }

    private fun linkError(message: String, causes: Collection<Throwable>) = UnsatisfiedLinkError(message).apply {
        initCause(causes.firstOrNull())
        causes.drop(1).forEach(::addSuppressed)
    }
}
