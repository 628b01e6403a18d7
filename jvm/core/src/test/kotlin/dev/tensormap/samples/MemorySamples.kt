package dev.tensormap.samples

import dev.tensormap.Access
import dev.tensormap.Checkpoint
import dev.tensormap.TensorStorage
import java.time.Duration

// The code in docs/memory.md.

fun warmEverything(checkpoint: Checkpoint) {
    val warming = checkpoint.warm()
    while (!warming.await(Duration.ofSeconds(1))) println("%.0f%%".format(100 * warming.progress))
    println("read ${warming.bytesRead} bytes; ${warming.bytesAlreadyResident} were cached")
}

fun warmAllButTheTable(checkpoint: Checkpoint, table: String) {
    checkpoint.warm(checkpoint.tensors.map { it.name } - table).await()
    checkpoint.loadTensorStorage(table).advise(Access.RANDOM)
}

fun warmOneRank(checkpoint: Checkpoint, names: List<String>, rank: Int, worldSize: Int) {
    val slices = names.map { checkpoint.loadTensorStorage(it).partition(0, rank, worldSize) }
    checkpoint.warm(slices).await()
}

fun streamOnce(checkpoint: Checkpoint, upload: (TensorStorage) -> Unit) {
    for (tensor in checkpoint.stream().readAhead(256L shl 20).evictBehind()) upload(tensor)
}
