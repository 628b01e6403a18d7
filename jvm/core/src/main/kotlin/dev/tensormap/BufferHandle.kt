package dev.tensormap

import java.io.Serializable
import java.util.Objects

/** Says where a tensor's bytes lie. A handle is an immutable value that holds no file or memory. */
public abstract class BufferHandle private constructor(
    /** The size of the tensor's row-major bytes. */
    public val sizeInBytes: Long,
) : Serializable {
    init {
        require(sizeInBytes >= 0) { "the size $sizeInBytes is negative" }
    }

    /** The bytes lie in a file, row-major and little-endian, so that any process can map them. */
    public class FileBacked(
        /** The absolute path of the file, with links left as they were given. */
        public val path: String,
        /** Where the bytes start, from the start of the file. It can have any alignment. */
        public val fileOffset: Long,
        sizeInBytes: Long,
    ) : BufferHandle(sizeInBytes) {
        init {
            require(fileOffset >= 0) { "the offset $fileOffset is negative" }
        }

        override fun equals(other: Any?): Boolean =
            other is FileBacked && path == other.path && fileOffset == other.fileOffset && sizeInBytes == other.sizeInBytes

        override fun hashCode(): Int = Objects.hash(path, fileOffset, sizeInBytes)

        override fun toString(): String = "FileBacked(path=$path, fileOffset=$fileOffset, sizeInBytes=$sizeInBytes)"

        private companion object {
            private const val serialVersionUID = 1L
        }
    }

    /** No range of a file holds the bytes as they are used: they are gathered or decoded on reading, or lie in memory. */
    public class NotFileBacked internal constructor(sizeInBytes: Long) : BufferHandle(sizeInBytes) {
        override fun equals(other: Any?): Boolean = other is NotFileBacked && sizeInBytes == other.sizeInBytes

        override fun hashCode(): Int = sizeInBytes.hashCode()

        override fun toString(): String = "NotFileBacked(sizeInBytes=$sizeInBytes)"

        private companion object {
            private const val serialVersionUID = 1L
        }
    }

    private companion object {
        private const val serialVersionUID = 1L
    }
}
