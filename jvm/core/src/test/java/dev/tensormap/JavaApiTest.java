package dev.tensormap;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The API is natural from Java. */
class JavaApiTest {
    private final Path folder = Path.of(System.getProperty("tensormap.test.fixtures"), "safetensors", "llama-sharded");

    @Test
    void readsRowsAndStreams() throws IOException {
        try (Checkpoint checkpoint = Checkpoint.open(folder, new OpenOptions().threads(1))) {
            TensorStorage table = checkpoint.loadTensorStorageMapped("model.embed_tokens.weight");
            assertTrue(table.isFileBacked() && checkpoint.contains(table.getName()) && DType.getAll().contains(DType.BF16));
            assertEquals(table.getSizeInBytes(), ((BufferHandle.FileBacked) table.getBuffer()).getSizeInBytes());

            List<Long> shape = table.getShape();
            float[] row = new float[Math.toIntExact(shape.get(1))];
            table.gatherRows(new int[] {1}, row);
            assertEquals(table.split(0, 1, shape.get(0) - 1).get(1).toFloatArray()[0], row[0]);

            long elements = 0;
            for (TensorStorage tensor : checkpoint.stream()) {
                for (float[] chunk : tensor.floatChunks()) {
                    elements += chunk.length;
                }
            }
            assertEquals(checkpoint.getTensors().stream().mapToLong(TensorInfo::getElementCount).sum(), elements);
        }
    }
}
