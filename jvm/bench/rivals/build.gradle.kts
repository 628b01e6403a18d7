// The benchmark against other JVM loaders. It is apart so that nothing else needs their jars, and runs on a recent JDK.

plugins { alias(libs.plugins.kotlin.jvm) }

dependencies {
    implementation(project(":tensormap"))
    implementation(project(":bench"))
    implementation(libs.djl.api)
    implementation(libs.jlama.core)
}

tasks.register<Sync>("install") {
    description = "Leaves the benchmark and all that it needs in build/lib."
    from(tasks.jar, configurations.runtimeClasspath)
    into(layout.buildDirectory.dir("lib"))
}
