package dev.tensormap.internal.jni

import java.io.File
import java.io.FileInputStream
import java.io.FileOutputStream
import java.io.IOException
import java.io.InputStream
import java.net.URISyntaxException
import java.nio.file.FileAlreadyExistsException
import java.nio.file.Files
import java.nio.file.Path
import java.nio.file.attribute.PosixFilePermission.OWNER_EXECUTE
import java.nio.file.attribute.PosixFilePermission.OWNER_READ
import java.nio.file.attribute.PosixFilePermission.OWNER_WRITE
import java.nio.file.attribute.PosixFilePermissions
import java.util.jar.JarFile
import java.util.regex.Pattern

// The JVM lets only one class loader load a given file. So each unpacks the library from the jar under a name of its own,
// loads it and unlinks it. Where a copy is loaded already, that name is only a link: see ResidentLibrary.kt.

private const val FOLDER_PROPERTY = "tensormap.native.tmpdir"
private const val FOLDER_PREFIX = "tensormap-"
private const val COPY_BYTES = 64 shl 10

internal val libraryFileName: String get() = System.mapLibraryName("tensormap_jni")

internal fun loadBundledLibrary() {
    val platform = Platform.current()
    val resource = "dev/tensormap/native/$platform/$libraryFileName"
    val namedFolder = systemProperty(FOLDER_PROPERTY)
    val firstFolder = namedFolder ?: systemProperty("java.io.tmpdir") ?: "."
    val firstFailure = attempt { unpackAndLoad(resource, File(firstFolder)) } ?: return

    if (NativeLibrary::class.java.getResource("/$resource") == null) {
        throw UnsatisfiedLinkError("This tensormap jar has no native library for $platform. ${howToBuild()}")
    }
    val failures = linkedMapOf(firstFolder to firstFailure)
    // A folder that the user named is the only one tried.
    if (namedFolder == null) {
        for (folder in arrayOf(System.getenv("XDG_RUNTIME_DIR"), systemProperty("user.home"), systemProperty("user.dir"))) {
            if (folder.isNullOrEmpty() || folder in failures) continue
            failures[folder] = attempt { unpackAndLoad(resource, File(folder)) } ?: return
        }
    }
    throw linkError(platform, failures)
}

/** The JVM has one string for each literal, so the monitor also keeps out other class loaders. */
private fun unpackAndLoad(resource: String, parent: File) = synchronized(RESIDENT_PROPERTY) {
    val descriptors = System.getProperty(RESIDENT_PROPERTY, "")
    val resident = if (descriptors.isEmpty()) null else findResidentCopy(descriptors, resource)
    val isWindows = File.separatorChar == '\\'
    if (isWindows) removeStaleCopies(parent)
    val folder = createPrivateFolder(parent.absoluteFile)
    val copy = File(folder, libraryFileName)
    try {
        // While this is open, another JVM cannot take the copy for a stale one.
        val keeper = if (isWindows) FileInputStream(copy.apply { createNewFile() }) else null
        keeper.use { if (resident == null || !tryLinkTo(resident, copy)) loadNewCopy(resource, copy, descriptors) }
    } finally {
        copy.delete()
        folder.delete()
    }
}

/** Some file systems have no links. */
private fun tryLinkTo(resident: Path, link: File): Boolean {
    val failure = attempt { NativeLibrary.link(Files.createSymbolicLink(link.toPath(), resident).toFile()) }
    // A new copy must not be written through the link.
    Files.deleteIfExists(link.toPath())
    return failure == null
}

private fun loadNewCopy(resource: String, copy: File, descriptors: String) {
    withBundledBytes(resource) { write(it, copy) }
    NativeLibrary.link(copy)
    val descriptor = NativeLibrary.keepFileOpen()
    if (descriptor >= 0) System.setProperty(RESIDENT_PROPERTY, "$descriptors$descriptor ")
}

/** Windows refuses to delete a library that is loaded. So each JVM leaves its copy, and removes those of JVMs that have ended. */
private fun removeStaleCopies(parent: File) {
    // Kotlin's own functions on strings would load large classes before the first tensor.
    val ours = Pattern.compile("$FOLDER_PREFIX-?\\d+")
    for (name in parent.list() ?: return) {
        val folder = File(parent, name)
        if (ours.matcher(name).matches() && File(folder, libraryFileName).delete()) folder.delete()
    }
}

/** Its own jar is the quick way: a class loader would search the JDK's modules first, and then start the machinery of URL connections. */
internal inline fun <T> withBundledBytes(resource: String, read: (InputStream) -> T): T {
    val jar = ownJar()?.let { JarFile(it) }
    try {
        val entry = jar?.getEntry(resource)
        return (if (entry != null) jar.getInputStream(entry) else openThroughClassLoader(resource)).use(read)
    } finally {
        jar?.close()
    }
}

/** The plain file that these classes come from, if there is one. */
internal fun ownJar(): File? {
    val location = NativeLibrary::class.java.protectionDomain?.codeSource?.location ?: return null
    if (location.protocol != "file") return null
    return try {
        File(location.toURI()).takeIf { it.isFile }
    } catch (_: URISyntaxException) {
        null
    } catch (_: IllegalArgumentException) {
        null
    }
}

internal fun openThroughClassLoader(resource: String): InputStream {
    val url = NativeLibrary::class.java.getResource("/$resource") ?: throw IOException("there is no $resource")
    val connection = url.openConnection()
    // A cached connection would keep the jar open after its class loader is closed.
    connection.useCaches = false
    return connection.getInputStream()
}

/** `transferTo` would take eight times as many system calls on JDK 17. */
private fun write(source: InputStream, target: File) {
    FileOutputStream(target).use { output ->
        val buffer = ByteArray(COPY_BYTES)
        while (true) {
            val length = source.read(buffer)
            if (length < 0) break
            output.write(buffer, 0, length)
        }
    }
}

/**
 * The folder is new and only its owner may enter it, so nobody else can swap the code before it is loaded. Seeding the
 * `SecureRandom` of `createTempDirectory` is slow, so a name from the clock is tried first.
 */
private fun createPrivateFolder(parent: File): File {
    val folder = File(parent, "$FOLDER_PREFIX${System.nanoTime()}")
    try {
        val ownerOnly = PosixFilePermissions.asFileAttribute(java.util.Set.of(OWNER_READ, OWNER_WRITE, OWNER_EXECUTE))
        Files.createDirectory(folder.toPath(), ownerOnly)
        return folder
    } catch (_: FileAlreadyExistsException) {
        // Somebody else has that name.
    } catch (_: UnsupportedOperationException) {
        // The file system has no POSIX permissions.
    }
    return Files.createTempDirectory(parent.toPath(), FOLDER_PREFIX).toFile()
}

/** Returns why [action] failed, or null. A name that is no path is an [IllegalArgumentException]. */
private inline fun attempt(action: () -> Unit): Throwable? = try {
    action()
    null
} catch (failure: IOException) {
    failure
} catch (failure: IllegalArgumentException) {
    failure
} catch (failure: UnsatisfiedLinkError) {
    failure
}

private fun linkError(platform: String, failures: Map<String, Throwable>): Throwable {
    val message = buildString {
        appendLine("tensormap cannot load its native library for $platform. It tried to unpack and load it in:")
        for ((folder, failure) in failures) appendLine("  $folder: $failure")
        appendLine("Name a folder that is writable and not mounted noexec with -D$FOLDER_PROPERTY=FOLDER.")
        append("If the library does not suit this system, build one. ${howToBuild()}")
    }
    val error = UnsatisfiedLinkError(message).initCause(failures.values.first())
    for (failure in failures.values.drop(1)) error.addSuppressed(failure)
    return error
}

private fun howToBuild(): String =
    "With Rust installed, run `cargo build --release -p tensormap-jni` in the sources of this version of tensormap, " +
        "then start the JVM with -D$LIBRARY_PROPERTY=/path/to/target/release/$libraryFileName."
