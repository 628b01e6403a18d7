package dev.tensormap.hub.internal

import dev.tensormap.internal.HubSupport
import java.io.IOException
import java.nio.file.AccessDeniedException

/** Besides the codes that huggingface_hub retries, it has those of a proxy in front of a mirror, such as Cloudflare's 520 to 530. */
private val TRANSIENT = setOf(408, 429) + (500..599) - setOf(501, 505)
private val SPENT_LIMIT = Regex("""r\s*=\s*0\s*;\s*t\s*=\s*(\d{1,9})""")

/** The cause of the one refusal after which a cached revision is not used. */
internal class NoSuchRevision : IOException("RevisionNotFound")

/** What the Hub means by a [reply] that is neither a success nor a redirect. [subject] is the repository or its file. */
internal fun refusal(reply: Reply, subject: String, revision: String, token: String?): IOException {
    val code = reply.header("X-Error-Code")
    val said = reply.header("X-Error-Message")?.let { printable(if (token == null) it else it.replace(token, "***")) }
    val answer = "${reply.uri.host} answered ${reply.status}" + said?.let { " ($it)" }.orEmpty()
    val access = if (token == null) "set HF_TOKEN or run `hf auth login`" else "the token that was sent has no access to it"

    fun denied(reason: String) = AccessDeniedException(subject, null, reason)

    fun missing(reason: String) = HubSupport.missing("$subject: $reason", subject)

    return when {
        code == "EgressLimitReached" -> IOException("$subject: the transfer quota is spent; $answer")

        code == "GatedRepo" -> denied("the repository is gated: accept its terms on its page on the Hub; $access")

        code == "RevisionNotFound" -> missing("the repository has no revision '${printable(revision)}'").apply {
            initCause(NoSuchRevision())
        }

        code == "EntryNotFound" -> missing("the repository has no such file")

        reply.status == 401 && said?.startsWith("Invalid credentials") == true -> denied("the Hub says that the token is invalid")

        reply.status == 403 && said?.contains("is disabled") == true -> denied("the repository is disabled")

        code == "RepoNotFound" || reply.status == 401 -> missing("the repository does not exist, or is private; if it is private, $access")

        reply.status == 404 -> missing("it does not exist at the revision '${printable(revision)}', or is private; $answer")

        reply.status == 403 -> denied("access is forbidden; $answer")

        reply.status == 407 -> denied(
            "the proxy wants a password; for https the JDK sends one only with -Djdk.http.auth.tunneling.disabledSchemes=",
        )

        reply.status == 429 -> TransientException("the rate limit is reached; $answer", waitSeconds(reply))

        reply.status in TRANSIENT -> TransientException(answer, waitSeconds(reply))

        else -> IOException("$subject: $answer")
    }
}

private fun waitSeconds(reply: Reply): Long? {
    val untilReset = reply.header("RateLimit")?.let(SPENT_LIMIT::find)?.groupValues?.get(1)?.toLong()
    return untilReset?.plus(1) ?: reply.header("Retry-After")?.trim()?.toLongOrNull()?.takeIf { it >= 0 }
}
