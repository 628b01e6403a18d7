package example;

import dev.tensormap.Checkpoint;
import dev.tensormap.ffm.TensorSegments;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** Maps the tensor args[1] of the checkpoint args[0] as a segment, and prints the SHA-256 of its bytes. */
public final class Main {
    public static void main(String[] args) throws IOException, NoSuchAlgorithmException {
        try (Checkpoint checkpoint = Checkpoint.open(Path.of(args[0])); Arena arena = Arena.ofConfined()) {
            MessageDigest digest = MessageDigest.getInstance("SHA-256");
            digest.update(TensorSegments.memorySegment(checkpoint.loadTensorStorageMapped(args[1]), arena).asByteBuffer());
            System.out.println(HexFormat.of().formatHex(digest.digest()));
        }
    }
}
