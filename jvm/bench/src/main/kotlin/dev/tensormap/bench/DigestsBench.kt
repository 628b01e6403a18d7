package dev.tensormap.bench

import dev.tensormap.Checkpoint
import dev.tensormap.OpenOptions
import dev.tensormap.TensorStorage
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.file.Path
import java.util.zip.CRC32
import java.util.zip.ZipEntry
import java.util.zip.ZipOutputStream
import kotlin.io.path.createDirectories
import kotlin.io.path.outputStream

/** The first whole read of a cached tensor, with and without the check of its digest. Takes a folder for the files. */
object DigestsBench {
    private const val ROWS = 16_384
    private const val COLUMNS = 4096
    private const val COUNT = ROWS * COLUMNS
    private const val WARM_UP_ROUNDS = 3
    private const val ROUNDS = 15

    @JvmStatic
    fun main(arguments: Array<String>) {
        val folder = Path.of(arguments[0]).createDirectories()
        val files = mapOf("xxh3" to writeMatrix(folder.resolve("m.zt"), ROWS, COLUMNS), "CRC-32" to writeNpz(folder.resolve("m.npz")))
        val direct = ByteBuffer.allocateDirect(COUNT * Float.SIZE_BYTES).order(ByteOrder.nativeOrder())
        val floats = FloatArray(COUNT)
        val reads = mapOf<String, (TensorStorage) -> Unit>(
            "bytes to a direct buffer" to { it.readBytes(0, direct.slice(0, 2 * COUNT)) },
            "floats to a direct buffer" to { it.readFloats(0, direct.asFloatBuffer()) },
            "floats to an array" to { it.readFloats(0, floats) },
        )
        val table = files.flatMap { (digest, file) ->
            reads.map { (name, read) ->
                val round = { time(file, OpenOptions().verifyOnLoad(false), read) to time(file, OpenOptions(), read) }
                val (unchecked, checked) = List(WARM_UP_ROUNDS + ROUNDS) { round() }.drop(WARM_UP_ROUNDS).unzip().toList().map(::median)
                listOf(digest, name, "%.1f".format(unchecked * 1e3), "%.1f".format(checked * 1e3), "%.2fx".format(unchecked / checked))
            }
        }
        println("A whole cached tensor of ${2 * COUNT shr 20} MiB, JDK ${Runtime.version().feature()}")
        printTable(listOf(listOf("Digest", "Read", "Unchecked, ms", "Checked, ms", "Speed against unchecked")) + table)
    }

    private fun time(file: Path, options: OpenOptions, read: (TensorStorage) -> Unit): Double =
        Checkpoint.open(file, options).use { checkpoint -> checkpoint[Table.NAME].let { seconds { read(it) } } }

    private fun writeNpz(file: Path): Path {
        val description = "{'descr': '<f2', 'fortran_order': False, 'shape': ($ROWS, $COLUMNS), }".padEnd(117) + "\n"
        val array = "\u0093NUMPY\u0001\u0000v\u0000$description".toByteArray(Charsets.ISO_8859_1) + randomHalves(COUNT).array()
        val member = ZipEntry("${Table.NAME}.npy").apply {
            method = ZipEntry.STORED
            size = array.size.toLong()
            crc = CRC32().apply { update(array) }.value
        }
        ZipOutputStream(file.outputStream()).use { archive ->
            archive.putNextEntry(member)
            archive.write(array)
        }
        return file
    }
}
