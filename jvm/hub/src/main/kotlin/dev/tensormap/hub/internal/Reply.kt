package dev.tensormap.hub.internal

import dev.tensormap.LimitExceededException
import java.io.ByteArrayOutputStream
import java.net.URI
import java.net.http.HttpHeaders
import java.net.http.HttpResponse
import java.nio.ByteBuffer
import java.nio.channels.Channels
import java.time.Duration
import java.util.concurrent.CompletableFuture
import java.util.concurrent.CompletionStage
import java.util.concurrent.Flow
import java.util.concurrent.LinkedBlockingQueue
import java.util.concurrent.TimeUnit

/** A response whose [body] is yet to be read. */
internal class Reply(val uri: URI, val status: Int, private val headers: HttpHeaders, val body: Body) : AutoCloseable by body {
    fun header(name: String): String? = headers.allValues(name).takeIf { it.isNotEmpty() }?.joinToString(", ")

    /** The header [name] without its quotes and its mark of weakness. */
    fun etag(name: String): String? = header(name)?.removePrefix("W/")?.trim('"')

    val isRedirect: Boolean get() = status in setOf(301, 302, 303, 307, 308)
}

/** The bytes of a response, as they arrive. The JDK's own stream would wait for a stalled server for ever. */
internal class Body(private val host: String, private val timeout: Duration) :
    HttpResponse.BodySubscriber<Unit>,
    AutoCloseable {
    private class Arrival(val buffers: List<ByteBuffer>?, val failure: Throwable? = null)

    private val arrivals = LinkedBlockingQueue<Arrival>()
    private val subscription = CompletableFuture<Flow.Subscription>()

    @Volatile private var hasEnded = false

    /** Gives [consume] each buffer in turn, until the body ends. */
    fun forEach(consume: (ByteBuffer) -> Unit) {
        while (true) {
            val arrival = interruptibly { arrivals.poll(timeout.toMillis(), TimeUnit.MILLISECONDS) }
                ?: throw TransientException("$host sent nothing for ${timeout.seconds} s")
            if (arrival.failure != null) throw TransientException("$host broke off (${arrival.failure})", cause = arrival.failure)
            (arrival.buffers ?: return).forEach(consume)
            subscription.join().request(1)
        }
    }

    fun toByteArray(limit: Int): ByteArray {
        val bytes = ByteArrayOutputStream()
        val channel = Channels.newChannel(bytes)
        forEach { buffer ->
            if (buffer.remaining() > limit - bytes.size()) throw LimitExceededException("an answer of $host is longer than $limit bytes")
            channel.write(buffer)
        }
        return bytes.toByteArray()
    }

    /** Cancelling closes the connection, so one whose body has ended is left for the next request. */
    override fun close() {
        if (!hasEnded) subscription.thenAccept(Flow.Subscription::cancel)
    }

    override fun getBody(): CompletionStage<Unit> = CompletableFuture.completedFuture(Unit)

    override fun onSubscribe(subscription: Flow.Subscription) {
        subscription.request(ARRIVALS_AHEAD)
        this.subscription.complete(subscription)
    }

    override fun onNext(item: List<ByteBuffer>) {
        arrivals.add(Arrival(item))
    }

    override fun onError(throwable: Throwable) = end(throwable)

    override fun onComplete() = end(null)

    private fun end(failure: Throwable?) {
        hasEnded = true
        arrivals.add(Arrival(null, failure))
    }

    private companion object {
        const val ARRIVALS_AHEAD = 8L
    }
}
