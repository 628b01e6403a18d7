pluginManagement {
    repositories { mavenCentral() }

    // Plugins are taken by their Maven coordinates, so that no plugin marker is needed.
    val modules =
        mapOf(
            "org.jetbrains.dokka" to "org.jetbrains.dokka:dokka-gradle-plugin",
            "org.jetbrains.kotlin.jvm" to "org.jetbrains.kotlin:kotlin-gradle-plugin",
            "org.jetbrains.kotlinx.binary-compatibility-validator" to "org.jetbrains.kotlinx:binary-compatibility-validator",
        )
    resolutionStrategy.eachPlugin {
        val module = modules[requested.id.id]
        if (module != null && requested.version != null) useModule("$module:${requested.version}")
    }
}

dependencyResolutionManagement {
    repositories { mavenCentral() }
}

rootProject.name = "tensormap-root"

/** The folder of a JDK 22 or later, or an empty text. Make uses the same script, which Windows cannot run. */
fun findModernJdk(): String {
    val running = System.getProperty("java.home")
    if (File.separatorChar == '\\') return running
    val script = providers.exec {
        commandLine("sh", file("scripts/modern-java-home"))
        environment("JAVA_HOME", running)
    }
    return script.standardOutput.asText.get().trim()
}

val modernHome = System.getenv("MODERN_JAVA_HOME")?.takeIf { it.isNotEmpty() } ?: findModernJdk()
val modernRelease = File("$modernHome/release").takeIf { it.isFile }?.readText().orEmpty()
val modernJdk = Regex("""JAVA_VERSION="(\d+)""").find(modernRelease)?.groupValues?.get(1)?.toInt()?.takeIf { it >= 22 }
gradle.extra["modernJdk"] = modernJdk

// Every folder under jvm/ with a build script is a project, named after its path unless it is a published library.
// A build that includes this one sees the libraries alone.
val libraries = mapOf("core" to "tensormap", "ffm" to "tensormap-ffm", "hub" to "tensormap-hub")
val jvm = file("jvm")
for (folder in jvm.listFiles().orEmpty().flatMap { listOf(it) + it.listFiles().orEmpty() }.sorted()) {
    val path = folder.relativeTo(jvm).invariantSeparatorsPath
    if (!folder.resolve("build.gradle.kts").isFile || (gradle.parent != null && path !in libraries)) continue
    if (path == "ffm" && modernJdk == null) {
        logger.lifecycle("Skipping tensormap-ffm: it needs JDK 22 or later. Set MODERN_JAVA_HOME to build it.")
        continue
    }
    val name = ":" + (libraries[path] ?: path.replace('/', ':'))
    include(name)
    project(name).projectDir = folder
    if (folder.parentFile != jvm) project(name).parent?.projectDir = folder.parentFile
}
