package dev.tensormap.examples.spark

import org.apache.spark.SparkConf
import org.apache.spark.api.java.JavaSparkContext
import java.nio.file.Path

/** Scores queries against a table that is shared out by rows. Every executor must see the checkpoint at [path]. */
class TableSearch(spark: JavaSparkContext, path: Path, table: String, worldSize: Int) {
    // Spark sends a task to where its input is cached, so each partition keeps going to the executor that warmed it.
    private val ids = spark.parallelize(
        List(worldSize) {
            PartitionId("${path.toAbsolutePath()}", table, it, worldSize)
        },
        worldSize,
    ).cache()

    fun placements(): List<Placement> = ids.map { Partition.of(it).placement() }.collect()

    /** The [count] best rows of the whole table for each query. */
    fun best(queries: List<FloatArray>, count: Int): List<List<Hit>> {
        val byPartition = ids.map { Partition.of(it).best(queries, count) }.collect()
        return queries.indices.map { query -> byPartition.flatMap { it[query] }.sorted().take(count) }
    }
}

/** Connects to the cluster that the system properties name, and waits for its executors: the first would get every partition. */
fun connect(): JavaSparkContext = JavaSparkContext(
    SparkConf()
        .setAppName("tensormap table search")
        .setIfMissing("spark.scheduler.minRegisteredResourcesRatio", "1")
        .setIfMissing("spark.scheduler.maxRegisteredResourcesWaitingTime", "10min"),
)
