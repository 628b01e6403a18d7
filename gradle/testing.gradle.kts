// How every project's tests run: under -Xcheck:jni, with the fixtures at hand, ending in a line of totals.
// scripts/with-totals reads that line, and the one for each test that failed or was skipped.

class Totals : TestListener {
    override fun beforeSuite(suite: TestDescriptor) = Unit

    override fun beforeTest(test: TestDescriptor) = Unit

    override fun afterTest(test: TestDescriptor, result: TestResult) {
        if (result.resultType == TestResult.ResultType.FAILURE) {
            val cause = result.exception?.message.orEmpty().lines().take(3).joinToString(" ") { it.trim() }
            report("failed in JUnit: ${test.className} > ${test.displayName}: ${cause.take(600)}")
        }
        if (result.resultType != TestResult.ResultType.SKIPPED) return
        // Gradle passes on the message of a failed assumption, and nothing of an annotation such as @EnabledOnOs.
        val reason = result.assumptionFailure?.details?.message?.removePrefix("Assumption failed: ")?.lines()?.first()
        report("skipped by JUnit: ${test.className} > ${test.displayName}: ${reason ?: "an annotation disables it on this system or JDK"}")
    }

    override fun afterSuite(suite: TestDescriptor, result: TestResult) {
        if (suite.parent != null) return
        // A JVM that crashes fails no test.
        val crashed = result.resultType == TestResult.ResultType.FAILURE && result.failedTestCount == 0L
        if (crashed) report("failed in JUnit: ${suite.name}: its JVM crashed or exited")
        report(
            "${result.successfulTestCount} passed, ${if (crashed) 1 else result.failedTestCount} failed, ${result.skippedTestCount} skipped",
        )
    }

    private fun report(line: String) = Logging.getLogger(Test::class.java).quiet(line)
}

tasks.withType<Test>().configureEach {
    doNotTrackState("Tests depend on the kernel, the file system and the processor.")
    addTestListener(Totals())
    testLogging.exceptionFormat = org.gradle.api.tasks.testing.logging.TestExceptionFormat.FULL
    systemProperty("tensormap.test.fixtures", rootDir.resolve("tests/fixtures").path)
    environment(mapOf("OPT_OUT_TRACKING" to "true", "DJL_OFFLINE" to "true"))

    // Windows cannot delete a file that a buffer still maps, so `clean` removes the tests' files there.
    if (File.separatorChar == '\\') {
        systemProperty("junit.jupiter.tempdir.cleanup.mode.default", "never")
        systemProperty("java.io.tmpdir", temporaryDir.path)
    }

    // The JVM only prints what -Xcheck:jni finds, and past System.out, so its own log is searched afterwards.
    val vmLogs = temporaryDir.resolve("vm-logs")
    // The examples load other projects' native libraries, which do not pass the check.
    if (!path.startsWith(":examples:")) jvmArgs("-Xcheck:jni", "-XX:+AllowUserSignalHandlers")
    jvmArgs("--enable-native-access=ALL-UNNAMED")
    jvmArgs("-XX:+UnlockDiagnosticVMOptions", "-XX:+LogVMOutput", "-XX:LogFile=$vmLogs/%p.log")
    doFirst {
        vmLogs.deleteRecursively()
        vmLogs.mkdirs()
        (this as Test).systemProperty("tensormap.test.classpath", classpath.asPath)
    }
    doLast {
        val warning = Regex("WARNING in native method|WARNING: JNI|Warning: Calling other JNI functions")
        for (log in vmLogs.listFiles().orEmpty()) {
            val first = log.readLines().firstOrNull(warning::containsMatchIn) ?: continue
            throw GradleException("-Xcheck:jni reported \"$first\". The stack is in $log")
        }
    }
}

tasks.register<Sync>("testKit") {
    description = "Leaves the tests and their libraries in build/test-kit, for a JVM that cannot run Gradle."
    from(project.the<SourceSetContainer>()["test"].output) { into("classes") }
    from(configurations["testRuntimeClasspath"].incoming.artifactView { componentFilter { it is ModuleComponentIdentifier } }.files)
    into(layout.buildDirectory.dir("test-kit"))
}
