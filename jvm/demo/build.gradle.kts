// What `make demo` runs.

plugins { alias(libs.plugins.kotlin.jvm) }

dependencies { implementation(project(":tensormap")) }

tasks.register<Sync>("install") {
    description = "Leaves the demo and all that it needs in build/lib."
    from(tasks.jar, configurations.runtimeClasspath)
    into(layout.buildDirectory.dir("lib"))
}
