package dev.tensormap.hub.internal

import java.io.IOException
import java.io.InterruptedIOException
import java.lang.ref.WeakReference
import java.net.URI
import java.net.http.HttpClient
import java.net.http.HttpRequest
import java.nio.file.Files
import java.nio.file.Path
import java.security.GeneralSecurityException
import java.security.KeyStore
import java.security.cert.CertificateException
import java.security.cert.CertificateFactory
import java.time.Duration
import javax.net.ssl.SSLContext
import javax.net.ssl.TrustManagerFactory

/** Sends single requests. It follows no redirect, because JDK 17 would pass the token on to the next host. */
internal class Transport(private val settings: Settings) {
    private val proxies = Proxies.of(settings)
    private val client = clientFor(proxies, settings.variable("SSL_CERT_FILE"))

    /** Returns when the headers have come. [timeout] bounds that wait, and each later wait for bytes. */
    fun send(method: String, uri: URI, range: LongRange?, timeout: Duration): Reply {
        val request = HttpRequest.newBuilder(uri).method(method, HttpRequest.BodyPublishers.noBody()).timeout(timeout)
        request.header("User-Agent", "tensormap").header("Accept-Encoding", "identity")
        if (range != null) request.header("Range", "bytes=${range.first}-${range.last}")
        if (isHub(uri)) settings.token?.let { request.header("Authorization", "Bearer $it") }
        proxies.authorizationFor(uri)?.let { request.header("Proxy-Authorization", it) }
        val body = Body(uri.host, timeout)
        try {
            val response = client.send(request.build()) { body }
            return Reply(uri, response.statusCode(), response.headers(), body)
        } catch (_: InterruptedException) {
            body.close()
            throw interrupted()
        } catch (failure: IOException) {
            val isUntrusted = generateSequence<Throwable>(failure) { it.cause }.any { it is CertificateException }
            if (isUntrusted) throw IOException("the certificate of ${uri.host} is not trusted; SSL_CERT_FILE names those that are", failure)
            throw TransientException("${uri.host} cannot be reached ($failure)", cause = failure)
        }
    }

    fun isHub(uri: URI): Boolean = with(settings.endpoint) {
        scheme.equals(uri.scheme, ignoreCase = true) && host.equals(uri.host, ignoreCase = true) && portOrDefault == uri.portOrDefault
    }

    private companion object {
        /**
         * A client has threads and open connections, and before JDK 21 cannot be closed. So equal settings share one. It is held
         * weakly, because its thread keeps this class loader alive for as long as the client is reachable.
         */
        private val clients = HashMap<Pair<Proxies, String?>, WeakReference<HttpClient>>()

        @Synchronized
        fun clientFor(proxies: Proxies, certificates: String?): HttpClient {
            clients[proxies to certificates]?.get()?.let { return it }
            // HTTP/2 would put all the ranges on one connection.
            val builder = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).proxy(proxies)
            if (certificates != null) builder.sslContext(trusting(Path.of(certificates)))
            return builder.build().also { clients[proxies to certificates] = WeakReference(it) }
        }

        fun trusting(file: Path): SSLContext = try {
            val store = KeyStore.getInstance(KeyStore.getDefaultType()).apply { load(null) }
            val certificates = Files.newInputStream(file).use(CertificateFactory.getInstance("X.509")::generateCertificates)
            certificates.forEachIndexed { number, certificate -> store.setCertificateEntry("$number", certificate) }
            val trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm()).apply { init(store) }
            SSLContext.getInstance("TLS").apply { init(null, trust.trustManagers, null) }
        } catch (failure: GeneralSecurityException) {
            throw IOException("$file, which SSL_CERT_FILE names, does not hold certificates", failure)
        }
    }
}

/** A failure that may pass. [waitSeconds] is how long the server asks to be left alone. */
internal class TransientException(message: String, val waitSeconds: Long? = null, cause: Throwable? = null) : IOException(message, cause)

/** For an `InterruptedException`, which has cleared the thread's flag. */
internal fun interrupted(): InterruptedIOException {
    Thread.currentThread().interrupt()
    return InterruptedIOException("interrupted while waiting for the Hub")
}

internal inline fun <T> interruptibly(wait: () -> T): T = try {
    wait()
} catch (_: InterruptedException) {
    throw interrupted()
}
