import dev.tensormap.Checkpoint
import java.nio.file.Path
import java.security.MessageDigest
import java.util.HexFormat

/** Maps the tensor `args[1]` of the checkpoint `args[0]`, and prints what it is and the SHA-256 of its bytes. */
fun main(args: Array<String>) {
    Checkpoint.open(Path.of(args[0])).use { checkpoint ->
        val tensor = checkpoint.loadTensorStorageMapped(args[1])
        val digest = MessageDigest.getInstance("SHA-256").apply { update(tensor.byteBuffer()) }
        println("${tensor.dtype.name} ${tensor.shape} ${HexFormat.of().formatHex(digest.digest())}")
    }
}
