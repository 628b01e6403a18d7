package dev.tensormap.recipes

import dev.tensormap.Checkpoint
import dev.tensormap.TensorStorage
import org.junit.jupiter.api.Assertions.assertArrayEquals
import org.junit.jupiter.api.Test

/** The code under test. */
fun project(model: Checkpoint, x: FloatArray): FloatArray = model["projection.weight"].dotRows(x)

class ProjectionTest {
    @Test
    fun `it multiplies by the weight`() {
        val weight = TensorStorage.copyOf(floatArrayOf(1f, 2f, 3f, 4f), listOf(2, 2))
        Checkpoint.of(mapOf("projection.weight" to weight)).use { model ->
            assertArrayEquals(floatArrayOf(21f, 43f), project(model, floatArrayOf(1f, 10f)))
        }
    }
}
