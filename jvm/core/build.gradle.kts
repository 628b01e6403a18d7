plugins {
    `java-library`
    `maven-publish`
    alias(libs.plugins.kotlin.jvm)
    alias(libs.plugins.api.validator)
}

description = "Any tensor of any checkpoint, by name, at any size, without the heap"

apply(from = rootProject.file("gradle/native.gradle.kts"))

kotlin {
    explicitApi()
    sourceSets.main { kotlin.srcDir(tasks.named("bridgeVersion")) }
    // Bootstrapping invokedynamic would add to the time from JVM start to the first tensor.
    compilerOptions.freeCompilerArgs.addAll("-Xlambdas=class", "-Xsam-conversions=class", "-Xstring-concat=inline")
}

// Inflating the native library takes as long as all the rest of the first call. Only a jar with several is worth that.
// Storing even one of seven would take that jar past its limit of 25 MB.
tasks.jar {
    if (!providers.gradleProperty("tensormap.prebuilt").isPresent) entryCompression = ZipEntryCompression.STORED
}

dependencies {
    // These two call the core's internals, and each requires its own version of the core. So Gradle makes all three equal.
    constraints {
        api("$group:tensormap-ffm:$version")
        api("$group:tensormap-hub:$version")
    }
    testImplementation(libs.jackson.databind)
    testImplementation(libs.jimfs)
}

apply(from = rootProject.file("gradle/module.gradle.kts"))

// Tests see the library as users do: as the jar, with the native library inside.
tasks.withType<Test>().configureEach {
    testClassesDirs = sourceSets.test.get().output.classesDirs
    classpath = files(tasks.jar, sourceSets.test.get().output, configurations.testRuntimeClasspath)
}

tasks.register<Test>("testModern") {
    group = "verification"
    description = "Runs the tests again on the newest JDK, if that is 22 or later and not the one running Gradle."
    val modernJdk = gradle.extra["modernJdk"] as Int?
    enabled = modernJdk != null && modernJdk != Runtime.version().feature()
    if (modernJdk != null) javaLauncher = javaToolchains.launcherFor { languageVersion = JavaLanguageVersion.of(modernJdk) }
    // These try the native parsers and writers on many files, which no JDK changes.
    exclude("**/ConvertingTest*", "**/DamagedFilesTest*")
    mustRunAfter(tasks.test)
}
