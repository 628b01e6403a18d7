package dev.tensormap.bench

/** How long [work] takes, in seconds. */
inline fun seconds(work: () -> Unit): Double {
    val start = System.nanoTime()
    work()
    return (System.nanoTime() - start) / 1e9
}

fun median(samples: List<Double>): Double = samples.sorted().let { (it[(it.size - 1) / 2] + it[it.size / 2]) / 2 }

/** Prints a Markdown table, whose first row is its heading. */
fun printTable(rows: List<List<String>>) {
    val widths = rows[0].indices.map { column -> rows.maxOf { it[column].length } }
    for (row in listOf(rows[0], widths.map("-"::repeat)) + rows.drop(1)) {
        println(row.zip(widths, String::padEnd).joinToString(" | ", "| ", " |"))
    }
    println()
}
