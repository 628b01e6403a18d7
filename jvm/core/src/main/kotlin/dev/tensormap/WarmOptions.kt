package dev.tensormap

/** What is warmed without being asked. See [OpenOptions.warmOnUse]. */
public enum class WarmOnUse {
    /** Nothing. */
    OFF,

    /** The first load of a tensor of each shard warms that shard, and waits for it. */
    SHARD,

    /** As [SHARD], and after the first shard all the others are warmed in the background. */
    SIBLINGS,

    /**
     * On a network or FUSE mount, `byteBuffer` and its relatives, a read of a whole tensor and `dotRows` start warming that tensor
     * and up to 128 MiB of those after it, in the background. A tensor of over 256 MiB is warmed only by a call that reads all of
     * it, and one that has been advised [Access.RANDOM] never is. On a local disk, nothing.
     */
    AUTO,
}

/** How warming brings bytes in. See [OpenOptions.warmMethod]. */
public enum class WarmMethod {
    /** [MAP] on local disks and FUSE mounts, if the kernel reads huge pages; [READ] anywhere else. */
    AUTO,

    /** Positional reads. */
    READ,

    /** Has the kernel fill a mapping, without copying. Where it cannot, this falls back to reads. */
    MAP,
}

/** How buffers are going to be touched, which decides how much a page fault reads. See [TensorStorage.advise]. */
public enum class Access {
    /** The default: a fault reads the pages around it too. */
    NORMAL,

    /** A fault reads only its own page, which suits rows of a large table. */
    RANDOM,

    /** A fault reads ahead, and pages are given up sooner after use. */
    SEQUENTIAL,
}
