plugins {
    application
    alias(libs.plugins.kotlin.jvm)
}

dependencies { implementation(project(":tensormap")) }

application {
    mainClass = "dev.tensormap.examples.digests.MainKt"
    applicationDefaultJvmArgs = listOf("-Xmx64m", "--enable-native-access=ALL-UNNAMED")
}
