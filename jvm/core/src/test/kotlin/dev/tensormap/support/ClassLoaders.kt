package dev.tensormap.support

import java.io.File
import java.lang.ref.WeakReference
import java.net.URLClassLoader
import kotlin.reflect.KClass

/** Lends [use] a new [client] whose class loader has its own copy of the library's classes, as a redeployed program has. */
@Suppress("UNCHECKED_CAST")
fun <T> inOwnLoader(client: KClass<*>, use: (T) -> Unit): WeakReference<ClassLoader> {
    val classPath = System.getProperty("tensormap.test.classpath") ?: System.getProperty("java.class.path")
    val urls = classPath.split(File.pathSeparator).map { File(it).toURI().toURL() }
    return URLClassLoader(urls.toTypedArray(), ClassLoader.getPlatformClassLoader()).use { loader ->
        use(loader.loadClass(client.java.name).getConstructor().newInstance() as T)
        WeakReference(loader)
    }
}
