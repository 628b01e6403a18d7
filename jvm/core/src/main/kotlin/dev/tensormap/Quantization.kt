package dev.tensormap

import dev.tensormap.internal.jni.WireReader
import java.util.Collections
import java.util.Objects

/** How a weight of a [dequantised][Checkpoint.dequantized] checkpoint is stored. It is an immutable value. */
public class Quantization internal constructor(reader: WireReader) {
    /** A name from the table in `docs/quantized.md`, such as `fp8`, `gptq` or `bitsandbytes`. More may come. */
    public val scheme: String = reader.text()

    /** The width of one code. */
    public val bits: Int = reader.count()

    /**
     * How many indices of the tensor's last two axes share a scale. With a `group_indices` part, they need not be
     * neighbours. The 4-bit blocks of bitsandbytes run on from one row into the next.
     */
    public val blockShape: List<Long> = reader.list { long() }

    /** The stored name of each part, by its role, starting with `codes`. [TensorStorage.parts] has the same roles. */
    public val parts: Map<String, String> = Collections.unmodifiableMap(reader.list { text() to text() }.toMap())

    override fun equals(other: Any?): Boolean =
        other is Quantization && scheme == other.scheme && bits == other.bits && blockShape == other.blockShape && parts == other.parts

    override fun hashCode(): Int = Objects.hash(scheme, bits, blockShape, parts)

    override fun toString(): String = "$bits-bit $scheme in blocks of $blockShape"
}
