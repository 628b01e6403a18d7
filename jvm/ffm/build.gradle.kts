plugins {
    `java-library`
    `maven-publish`
    alias(libs.plugins.kotlin.jvm)
    alias(libs.plugins.api.validator)
}

description = "Tensors of any size as read-only MemorySegments, on JDK 22 and later"

extra["javaRelease"] = 22

kotlin {
    explicitApi()
    jvmToolchain(gradle.extra["modernJdk"] as Int)
    sourceSets.test { kotlin.srcDir("../core/src/test/kotlin/dev/tensormap/support") }
}

dependencies {
    api(project(":tensormap"))
    testImplementation(libs.jackson.databind)
}

// MappingLease is internal to the core, so that no raw address is part of its API.
val core = configurations.compileClasspath.get().incoming.artifactView { componentFilter { it is ProjectComponentIdentifier } }
tasks.compileKotlin { friendPaths.from(core.files) }

apply(from = rootProject.file("gradle/module.gradle.kts"))

tasks.compileTestJava { options.compilerArgs.add("--add-modules=jdk.incubator.vector") }

tasks.test { jvmArgs("--add-modules=jdk.incubator.vector") }
