plugins { alias(libs.plugins.kotlin.jvm) }

kotlin.sourceSets.test { kotlin.srcDir("../../core/src/test/kotlin/dev/tensormap/support") }

val system = System.getProperty("os.name").lowercase().let {
    if ("mac" in it) {
        "osx"
    } else if ("windows" in it) {
        "win"
    } else {
        "linux"
    }
}
val architecture = System.getProperty("os.arch").replace("amd64", "x86_64")

dependencies {
    implementation(project(":tensormap"))
    implementation(libs.djl.api)
    implementation(libs.onnxruntime)
    testImplementation(libs.jackson.databind)
    testRuntimeOnly(libs.djl.pytorch.engine)
    testRuntimeOnly(libs.djl.pytorch.jni)
    testRuntimeOnly(variantOf(libs.djl.pytorch.cpu) { classifier("$system-$architecture") })
    testRuntimeOnly(libs.slf4j.nop)
}

tasks.test {
    environment("DJL_CACHE_DIR", layout.buildDirectory.dir("djl").get().asFile.path)
    environment("ORT_DISABLE_TELEMETRY", "1")
}
