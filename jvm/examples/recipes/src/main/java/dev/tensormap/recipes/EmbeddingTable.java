package dev.tensormap.recipes;

import dev.tensormap.Checkpoint;
import dev.tensormap.TensorStorage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;

public class EmbeddingTable {
    public static void main(String[] args) throws IOException {
        try (Checkpoint checkpoint = Checkpoint.open(Path.of(args[0]))) {
            TensorStorage table = checkpoint.loadTensorStorageMapped("model.embed_tokens.weight");
            float[] embeddings = table.gatherRows(new int[] {2, 818, 262_143});
            System.out.println("The last token starts with " + embeddings[2 * table.size(1)]);

            List<ByteBuffer> windows = table.byteBuffers();
            System.out.println(table.getSizeInBytes() + " bytes in " + windows.size() + " buffers");
        }
    }
}
