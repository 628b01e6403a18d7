package dev.tensormap

import com.fasterxml.jackson.databind.ObjectMapper
import dev.tensormap.internal.jni.Platform
import dev.tensormap.support.FIXTURES
import java.nio.file.Files
import kotlin.io.path.extension
import kotlin.io.path.readText
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertTrue

/** GraalVM keeps only the classes, methods and resources that the jar's metadata names. */
class NativeImageTest {
    private fun metadata(name: String) =
        checkNotNull(javaClass.getResourceAsStream("/META-INF/native-image/dev.tensormap/tensormap/$name")).use(ObjectMapper()::readTree)

    @Test
    fun `the metadata has every class and method that native code looks up, and all of them exist`() {
        val files = Files.walk(FIXTURES.resolve("../../rust/jni/src")).use { all -> all.filter { it.extension == "rs" }.toList() }
        val sources = files.joinToString("") { it.readText() }

        fun literals(pattern: String) = Regex(pattern).findAll(sources).map { it.groupValues[1].replace('/', '.') }.toSet()
        val classes = metadata("jni-config.json").associate { it["name"].asText() to it["methods"].toList() }
        assertEquals(emptySet(), literals("""\bc"((?:java|dev)/[\w/]+)"""") - classes.keys)
        assertEquals(literals("""jni_str!\("(\w+)"""") + "<init>", classes.values.flatten().map { it["name"].asText() }.toSet())
        for ((name, methods) in classes) {
            val type = Class.forName(name, false, javaClass.classLoader)
            val existing = (type.methods.map { it.name to it } + type.constructors.map { "<init>" to it })
                .map { (method, code) -> method to code.parameterTypes.map { it.typeName } }
            for (method in methods) {
                assertTrue(
                    method["name"].asText() to method["parameterTypes"].map {
                        it.asText()
                    } in existing,
                    "$method",
                )
            }
        }
    }

    @Test
    fun `the metadata has the native library`() {
        val pattern = Regex(metadata("resource-config.json")["resources"]["includes"][0]["pattern"].asText())
        val library = "dev/tensormap/native/${Platform.current()}/${System.mapLibraryName("tensormap_jni")}"
        assertTrue(pattern.matches(library) && javaClass.getResource("/$library") != null)
    }
}
