package dev.tensormap.examples.spark

import dev.tensormap.Checkpoint
import java.nio.file.Path
import kotlin.system.exitProcess

/** Takes some rows of a table as queries, and prints the five rows that score best against each. */
fun main(args: Array<String>) {
    val rows = args.drop(2).mapNotNull(String::toLongOrNull)
    if (rows.isEmpty() || rows.size != args.size - 2) {
        System.err.println("usage: spark CHECKPOINT TABLE ROW...")
        exitProcess(2)
    }
    val path = Path.of(args[0])
    val queries = Checkpoint.open(path).use { checkpoint ->
        rows.map { checkpoint.loadTensorStorage(args[1]).select(0, it).toFloatArray() }
    }
    connect().use { spark ->
        val search = TableSearch(spark, path, args[1], spark.defaultParallelism())
        search.placements().forEach(::println)
        for ((row, hits) in rows.zip(search.best(queries, 5))) println("row $row: $hits")
    }
}
