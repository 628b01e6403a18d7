package dev.tensormap;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The API is natural from Java. */
class JavaApiTest {
    private final Path folder = Path.of(System.getProperty("tensormap.test.fixtures"), "safetensors", "llama-sharded");

    @Test
    void multipliesIntoNewArraysAndBuffers() throws IOException {
        TensorStorage matrix = TensorStorage.copyOf(new float[] {1, 2, 3, 4, 5, 6}, List.of(2L, 3L));
        assertEquals(3, matrix.size(1));
        assertThrows(IllegalArgumentException.class, () -> matrix.size(2));
        float[] rows = matrix.gatherRows(new int[] {1, 0});
        assertArrayEquals(new float[] {4, 5, 6, 1, 2, 3}, rows);
        assertArrayEquals(new float[] {32, 77, 14, 32}, matrix.dotRows(rows));
        FloatBuffer results = FloatBuffer.allocate(2);
        matrix.dotRows(FloatBuffer.wrap(rows), results, 1);
        assertArrayEquals(new float[] {32, 77}, results.array());
    }

    @Test
    void aNativeBufferIsAlignedAndPrivate() throws IOException {
        try (Checkpoint checkpoint = Checkpoint.open(folder)) {
            TensorStorage table = checkpoint.get("model.embed_tokens.weight");
            TensorStorage inMemory = TensorStorage.copyOf(new float[] {1}, List.of(1L));
            for (TensorStorage tensor : checkpoint.with(Map.of("a", table.transpose(0, 1), "b", inMemory)).stream()) {
                ByteBuffer expected = ByteBuffer.wrap(tensor.toByteArray());
                ByteBuffer buffer = tensor.nativeBuffer();
                assertEquals(expected, buffer);
                assertTrue(buffer.isDirect() && buffer.alignmentOffset(0, tensor.getDtype().getBlockBytes()) == 0);
                buffer.put(0, (byte) ~buffer.get(0));
                assertEquals(expected, tensor.nativeBuffer());
            }
        }
    }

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
