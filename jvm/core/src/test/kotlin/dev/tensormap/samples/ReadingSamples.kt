package dev.tensormap.samples

import dev.tensormap.BufferHandle
import dev.tensormap.Checkpoint
import dev.tensormap.OpenOptions
import dev.tensormap.TensorStorage
import java.nio.ByteBuffer
import java.nio.file.Path

// The code in docs/reading.md, docs/opening.md and docs/quantized.md.

fun views(qkv: TensorStorage, experts: TensorStorage, output: TensorStorage, rank: Int): List<TensorStorage> {
    val (query, key, value) = qkv.split(0, 4096, 1024, 1024)
    val expert = experts.select(0, 7)
    val columns = output.partition(1, rank, worldSize = 4)
    return listOf(query, key, value, expert, columns)
}

fun joinShards(checkpoint: Checkpoint, rows: IntArray, floats: FloatArray) {
    val table = TensorStorage.concat(List(8) { checkpoint["embedding.shard_$it.weight"] }, axis = 0)
    table.gatherRows(rows, floats)
}

fun streamEverything(checkpoint: Checkpoint) {
    for (tensor in checkpoint.stream()) {
        val sum = tensor.floatChunks().sumOf { chunk -> chunk.sumOf { it.toDouble() } }
        println("${tensor.name}: $sum")
    }
}

fun readMetadata(checkpoint: Checkpoint): Pair<Long?, List<String>?> {
    val layers = checkpoint.metadata.getLong("llama.block_count")
    val vocabulary = checkpoint.metadata.getStrings("tokenizer.ggml.tokens")
    return layers to vocabulary
}

fun openWhatHasArrived(folder: Path) {
    Checkpoint.open(folder, OpenOptions().allowMissingShards(true)).use { checkpoint ->
        println("${checkpoint.tensors.size} tensors; still missing ${checkpoint.missingShards}")
    }
}

fun openFromTheCache(): Checkpoint {
    val checkpoint = Checkpoint.openCached("HuggingFaceTB/SmolLM2-135M-Instruct")
    return checkpoint
}

fun locate(checkpoint: Checkpoint, name: String): List<ByteBuffer> {
    val storage = checkpoint.loadTensorStorageMapped(name)
    val handle = storage.buffer as BufferHandle.FileBacked
    println("${handle.sizeInBytes} bytes at ${handle.fileOffset} of ${handle.path}")
    return storage.byteBuffers()
}

fun readTrueWeights(folder: Path, rows: IntArray, floats: FloatArray) {
    Checkpoint.open(folder).dequantized().use { model ->
        val weight = model.loadTensorStorage("model.layers.0.mlp.down_proj.weight")
        weight.gatherRows(rows, floats)
    }
}

fun findCodes(model: Checkpoint, name: String): ByteBuffer {
    val quantization = model.info(name).quantization
    println("${quantization?.scheme}, ${quantization?.bits} bits, in blocks of ${quantization?.blockShape}")
    val codes = model.loadTensorStorage(name).parts.getValue("codes").byteBuffer()
    return codes
}

fun multiply(weight: TensorStorage, experts: TensorStorage, x: FloatArray, prompt: FloatArray, tokenCount: Int) {
    val y = weight.dotRows(x)
    val ys = weight.dotRows(prompt)
    weight.dotRows(prompt, ys, tokenCount)
    experts.select(0, 7).transpose(0, 1).dotRows(x, y)
}

fun readConfig(model: Checkpoint): Pair<Long?, TensorStorage> {
    val layers = model.config?.getLong("num_hidden_layers")
    val query = model.scope("model.layers.0.self_attn")["q_proj.weight"]
    return layers to query
}
