plugins { alias(libs.plugins.kotlin.jvm) }

kotlin.sourceSets.test {
    kotlin.srcDir("../../core/src/test/kotlin/dev/tensormap/support")
    kotlin.srcDir("../../hub/src/test/kotlin/dev/tensormap/hub/server")
}

dependencies {
    implementation(project(":tensormap-hub"))
    implementation(libs.kotlinx.coroutines)
    testImplementation(libs.jackson.databind)
}
