package dev.tensormap.support

import org.junit.jupiter.api.condition.DisabledIfSystemProperty
import org.junit.jupiter.api.condition.DisabledOnOs
import org.junit.jupiter.api.condition.EnabledOnOs
import org.junit.jupiter.api.condition.OS

// Why a test cannot run everywhere. JUnit reports it as skipped, with the reason.

/** Set under Wine and qemu-user. */
const val EMULATED = "tensormap.test.emulated"

val IS_EMULATED = System.getProperty(EMULATED) == "true"

/** Windows does not, and qemu-user gives no true answer. */
val TELLS_WHAT_IS_CACHED = !OS.WINDOWS.isCurrentOs && !IS_EMULATED

@EnabledOnOs(OS.LINUX, disabledReason = "it looks at the process's mappings and descriptors in /proc")
annotation class NeedsProc

@EnabledOnOs(OS.LINUX, disabledReason = "it needs FUSE")
annotation class NeedsFuse

@DisabledIfSystemProperty(named = EMULATED, matches = "true", disabledReason = "it takes many minutes under emulation")
annotation class SlowWhenEmulated

@DisabledOnOs(OS.WINDOWS, disabledReason = "Windows refuses to truncate a mapped file")
annotation class TruncatesMappedFile

@DisabledOnOs(OS.WINDOWS, disabledReason = "Windows refuses to rename a file over one that is open")
annotation class RenamesOverOpenFile
