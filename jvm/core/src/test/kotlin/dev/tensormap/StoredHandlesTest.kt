package dev.tensormap

import dev.tensormap.support.FIXTURES
import java.io.ObjectInputStream
import kotlin.io.path.inputStream
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertIs

class StoredHandlesTest {
    @Test
    fun `handles that the first release serialised are read`() {
        ObjectInputStream(FIXTURES.resolveSibling("releases/0.1.0/handles.ser").inputStream()).use { stream ->
            assertEquals(BufferHandle.FileBacked("/models/größe/model.safetensors", 5_000_000_001, 4_697_620_480), stream.readObject())
            assertEquals(24, assertIs<BufferHandle.NotFileBacked>(stream.readObject()).sizeInBytes)
        }
    }
}
