package dev.tensormap.internal.jni

import dev.tensormap.internal.store.StoreCalls

/** The natives of `rust/jni/src/hub.rs` that concern the files of a model. */
internal object NativeRepository {
    @JvmStatic external fun companionFiles(request: ByteArray): ByteArray

    @JvmStatic external fun settingsFiles(): ByteArray

    /** With [calls], the files are those of a remote store, and otherwise they lie on the disk. */
    @JvmStatic external fun openChosen(calls: StoreCalls?, request: ByteArray): Long
}
