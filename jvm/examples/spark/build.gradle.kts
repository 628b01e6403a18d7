plugins {
    application
    alias(libs.plugins.kotlin.jvm)
}

kotlin.sourceSets.test { kotlin.srcDir("../../core/src/test/kotlin/dev/tensormap/support") }

dependencies {
    implementation(project(":tensormap"))
    implementation(libs.spark.core)
}

application { mainClass = "dev.tensormap.examples.spark.MainKt" }

// Spark starts its executors from the jars in SPARK_HOME.
val home = layout.buildDirectory.dir("spark-home").get().asFile
val sparkHome = tasks.register<Sync>("sparkHome") {
    from(tasks.jar, configurations.runtimeClasspath)
    into(home.resolve("jars"))
}

/** A master and two workers inside this JVM, each worker with an executor process of one core, all on loopback. */
fun JavaForkOptions.useLocalCluster() {
    // The master and the workers always serve web pages, on every interface unless SPARK_LOCAL_IP names one.
    environment(mapOf("SPARK_LOCAL_IP" to "127.0.0.1", "SPARK_LOCAL_HOSTNAME" to "127.0.0.1"))
    environment(mapOf("SPARK_HOME" to home.path, "SPARK_SCALA_VERSION" to "2.13"))
    systemProperties(
        mapOf(
            "spark.master" to "local-cluster[2,1,512]",
            "spark.cores.max" to "2",
            "spark.driver.host" to "127.0.0.1",
            "spark.driver.bindAddress" to "127.0.0.1",
            "spark.executor.memory" to "512m",
            "spark.executor.extraJavaOptions" to "-XX:+UseSerialGC",
            "spark.log.level" to "WARN",
            "spark.master.rest.enabled" to "false",
            "spark.ui.enabled" to "false",
        ),
    )
    maxHeapSize = "1g"
    jvmArgs(listOf("java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch").map { "--add-opens=java.base/$it=ALL-UNNAMED" })
}

tasks.test {
    dependsOn(sparkHome)
    useLocalCluster()
}

tasks.named<JavaExec>("run") {
    dependsOn(sparkHome)
    workingDir = rootDir
    useLocalCluster()
}
