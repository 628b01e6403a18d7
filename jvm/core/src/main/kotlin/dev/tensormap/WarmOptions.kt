package dev.tensormap

// Each code is a position in a table of rust/jni/src/warm.rs.

/** What is warmed without being asked. See [OpenOptions.warmOnUse]. */
public class WarmOnUse private constructor(internal val code: Int, private val word: String) {
    override fun toString(): String = word

    public companion object {
        /** Nothing. */
        @JvmField public val OFF: WarmOnUse = WarmOnUse(0, "off")

        /** The first load of a tensor of each shard warms that shard, and waits for it. */
        @JvmField public val SHARD: WarmOnUse = WarmOnUse(1, "shard")

        /** The same, and after the first shard all the others are warmed in the background. */
        @JvmField public val SIBLINGS: WarmOnUse = WarmOnUse(2, "siblings")

        /**
         * On a network or FUSE mount, `byteBuffer` and its relatives, a read of a whole tensor and `dotRows` start warming that tensor
         * and up to 128 MiB of those after it, in the background. A tensor of over 256 MiB is warmed only by a call that reads all of
         * it, and one that has been advised [Access.RANDOM] never is. On a local disk, nothing.
         */
        @JvmField public val AUTO: WarmOnUse = WarmOnUse(3, "auto")
    }
}

/** How warming brings bytes in. See [OpenOptions.warmMethod]. */
public class WarmMethod private constructor(internal val code: Int, private val word: String) {
    override fun toString(): String = word

    public companion object {
        /** [MAP] on local disks and FUSE mounts, if the kernel reads huge pages; [READ] anywhere else. */
        @JvmField public val AUTO: WarmMethod = WarmMethod(0, "auto")

        /** Positional reads. */
        @JvmField public val READ: WarmMethod = WarmMethod(1, "read")

        /** Has the kernel fill a mapping, without copying. Where it cannot, this falls back to reads. */
        @JvmField public val MAP: WarmMethod = WarmMethod(2, "map")
    }
}

/** How buffers are going to be touched, which decides how much a page fault reads. See [TensorStorage.advise]. */
public class Access private constructor(internal val code: Int, private val word: String) {
    override fun toString(): String = word

    public companion object {
        /** The default: a fault reads the pages around it too. */
        @JvmField public val NORMAL: Access = Access(0, "normal")

        /** A fault reads only its own page, which suits rows of a large table. */
        @JvmField public val RANDOM: Access = Access(1, "random")

        /** A fault reads ahead, and pages are given up sooner after use. */
        @JvmField public val SEQUENTIAL: Access = Access(2, "sequential")
    }
}
