package dev.tensormap.internal.jni

import dev.tensormap.Access
import dev.tensormap.TensorStorage
import dev.tensormap.Warming
import dev.tensormap.internal.lifetime.Lifetime
import dev.tensormap.internal.lifetime.NativeHandle

/** The natives of `rust/jni/src/warm.rs`. */
internal object NativeWarm {
    @JvmStatic external fun selectAll(checkpoint: Long): Long

    @JvmStatic external fun selectNamed(checkpoint: Long, names: ByteArray): Long

    @JvmStatic external fun newList(): Long

    @JvmStatic external fun addTo(list: Long, tensor: Long)

    @JvmStatic external fun selectList(list: Long): Long

    @JvmStatic external fun warm(selection: Long): Long

    @JvmStatic external fun evict(selection: Long)

    @JvmStatic external fun residentBytes(selection: Long): Long

    @JvmStatic external fun advise(selection: Long, access: Int)

    @JvmStatic external fun waitFor(warming: Long, nanoseconds: Long): Boolean

    @JvmStatic external fun cancel(warming: Long)

    @JvmStatic external fun progress(warming: Long): ByteArray
}

/** Stored bytes to act on. Each call makes the native selection anew, and frees it. */
internal class Selection(private val select: () -> Long) {
    // The lifetime is never closed: a warming can be asked about after its checkpoint is closed, and does not delay that.
    fun warm(): Warming = select().freedAfter { Warming(Lifetime("").own(NativeWarm.warm(it))) }

    fun evict(): Unit = select().freedAfter(NativeWarm::evict)

    fun residentBytes(): Long = select().freedAfter(NativeWarm::residentBytes)

    fun advise(access: Access): Unit = select().freedAfter { NativeWarm.advise(it, access.ordinal) }
}

internal fun selectAll(checkpoint: NativeHandle) = selection { checkpoint.use(NativeWarm::selectAll) }

internal fun selectNamed(checkpoint: NativeHandle, names: Collection<String>) =
    selection { checkpoint.use { NativeWarm.selectNamed(it, wire { list(names) { name -> text(name) } }) } }

/** Tensors or views of the checkpoint that [owner] belongs to. */
internal fun selectTensors(owner: NativeHandle, tensors: Iterable<TensorStorage>) = selection {
    owner.lifetime.checkOpen()
    withNativeList(tensors, NativeWarm::selectList) { tensor ->
        require(tensor.handle.lifetime.root === owner.lifetime.root) { "$tensor belongs to another checkpoint" }
    }
}

private inline fun selection(crossinline select: () -> Long): Selection {
    NativeLibrary.checkStack()
    return Selection { select() }
}

/** Lends [call] a native list of [tensors], each of which has passed [check]. */
internal inline fun <T> withNativeList(tensors: Iterable<TensorStorage>, call: (list: Long) -> T, check: (TensorStorage) -> Unit = {}): T =
    NativeWarm.newList().freedAfter { list ->
        for (tensor in tensors) {
            check(tensor)
            tensor.handle.useOnThisThread { NativeWarm.addTo(list, it) }
        }
        call(list)
    }

internal inline fun <T> Long.freedAfter(call: (address: Long) -> T): T = try {
    call(this)
} finally {
    NativeMemory.free(this)
}
