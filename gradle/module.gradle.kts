// Adds src/module/module-info.java to the jar. A name in the manifest would not do: such a module cannot require
// kotlin.stdlib, so a Java program on the module path would fail at its first call.

val descriptor = file("src/module/module-info.java")
val moduleName = descriptor.readLines().first { it.startsWith("module ") }.split(' ')[1]
val kotlinClasses = layout.buildDirectory.dir("classes/kotlin/main").get().asFile

val compileModuleInfo = tasks.register<JavaCompile>("compileModuleInfo") {
    source(fileTree(descriptor.parentFile))
    inputs.files(tasks.named("compileKotlin")).withNormalizer(ClasspathNormalizer::class)
    classpath = configurations["runtimeClasspath"]
    javaCompiler = tasks.named<JavaCompile>("compileJava").get().javaCompiler
    destinationDirectory = layout.buildDirectory.dir("classes/module")
    options.javaModuleVersion = "${project.version}"
    options.compilerArgs.addAll(listOf("--patch-module", "$moduleName=$kotlinClasses"))
    modularity.inferModulePath = true
}

tasks.named<Jar>("jar") { from(compileModuleInfo.flatMap { it.destinationDirectory }) }
