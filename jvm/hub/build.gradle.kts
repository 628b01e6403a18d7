plugins {
    `java-library`
    `maven-publish`
    alias(libs.plugins.kotlin.jvm)
    alias(libs.plugins.api.validator)
}

description = "Models of the Hugging Face Hub, downloaded to the standard cache or read by range"

kotlin {
    explicitApi()
    sourceSets.test { kotlin.srcDir("../core/src/test/kotlin/dev/tensormap/support") }
}

dependencies {
    api(project(":tensormap"))
    testImplementation(libs.jackson.databind)
}

// HubSupport and Store are internal to the core, so that they are no part of its API.
val core = configurations.compileClasspath.get().incoming.artifactView { componentFilter { it is ProjectComponentIdentifier } }
tasks.compileKotlin { friendPaths.from(core.files) }

apply(from = rootProject.file("gradle/module.gradle.kts"))

// The long form is -Ptensormap.test.threads=1000 -Ptensormap.test.seconds=60.
tasks.register<Test>("testVirtualThreads") {
    group = "verification"
    description = "Runs the tests of virtual threads on the newest JDK, if that is 22 or later."
    val modernJdk = gradle.extra["modernJdk"] as Int?
    enabled = modernJdk != null
    if (modernJdk != null) javaLauncher = javaToolchains.launcherFor { languageVersion = JavaLanguageVersion.of(modernJdk) }
    testClassesDirs = sourceSets.test.get().output.classesDirs
    classpath = sourceSets.test.get().runtimeClasspath
    useJUnitPlatform { includeTags("virtual-threads") }
    systemProperties(providers.gradlePropertiesPrefixedBy("tensormap.test.").get())
    testLogging.showStandardStreams = true
    mustRunAfter(tasks.test)
}

tasks.test { useJUnitPlatform { excludeTags("virtual-threads") } }

tasks.register<Sync>("dist") {
    group = "distribution"
    description = "Leaves this jar, the core's and their runtime jars in build/dist."
    from(tasks.jar, configurations.runtimeClasspath)
    into(rootProject.layout.buildDirectory.dir("dist"))
}
