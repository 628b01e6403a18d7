plugins {
    application
    alias(libs.plugins.kotlin.jvm)
}

dependencies {
    implementation(project(":tensormap-hub"))
    implementation(libs.djl.tokenizers)
    implementation(libs.gson)
    runtimeOnly(libs.slf4j.nop)
}

application {
    mainClass = "dev.tensormap.examples.llama.MainKt"
    applicationDefaultJvmArgs = listOf("-Xmx256m", "-XX:+UseSerialGC", "--enable-native-access=ALL-UNNAMED")
}

tasks.test { environment("DJL_CACHE_DIR", layout.buildDirectory.dir("djl").get().asFile.path) }
