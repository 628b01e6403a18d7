# tensormap-ffm. Without a JDK 22 or later, Gradle says that it skips the module.

GRADLE_TESTS += $(if $(MODERN_JAVA_HOME),:tensormap-ffm:test)
