package example;

import dev.tensormap.Checkpoint;
import dev.tensormap.TensorStorage;
import java.io.IOException;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;

/** Maps the tensor args[1] of the checkpoint args[0], and prints what it is and the SHA-256 of its bytes. */
public final class Main {
    public static void main(String[] args) throws IOException, NoSuchAlgorithmException {
        try (Checkpoint checkpoint = Checkpoint.open(Path.of(args[0]))) {
            TensorStorage tensor = checkpoint.loadTensorStorageMapped(args[1]);
            MessageDigest digest = MessageDigest.getInstance("SHA-256");
            digest.update(tensor.byteBuffer());
            System.out.println(tensor.getDtype().getName() + " " + tensor.getShape() + " " + HexFormat.of().formatHex(digest.digest()));
        }
    }
}
