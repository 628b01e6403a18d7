"""Checks each native library in the jar of `make dist-all`, and the command of each platform.

usage: check_jar.py DIST_FOLDER SOURCES_OF_THE_BRIDGE FOLDER...

No binary may hold the path of one of the FOLDERs.
"""

import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import lief

MOST_JAR_BYTES = 25_000_000
OLDEST_MACOS = [11, 0, 0]
NEWEST_GLIBC = (2, 28)
# The linker keeps a few of Rust's own names, where an unstripped binary has thousands.
FEW_SYMBOLS = 10
INSTALL_NAME = "@rpath/libtensormap_jni.dylib"
PLATFORMS = {
    "linux-aarch64-glibc",
    "linux-aarch64-musl",
    "linux-x86_64-glibc",
    "linux-x86_64-musl",
    "macos-aarch64",
    "macos-x86_64",
    "windows-x86_64",
}
OF_THE_SYSTEM = re.compile(
    r"lib(c|m|dl|pthread|rt|util)\.so(\.\d)?|ld-linux-[\w-]+\.so\.\d"
    r"|/usr/lib/lib(System\.B|iconv\.2|charset\.1)\.dylib"
    r"|(api-ms-win-[\w-]+|advapi32|bcryptprimitives|kernel32|ntdll|userenv|ws2_32)\.dll",
    re.IGNORECASE,
)


def natives_in(sources: Path) -> set[str]:
    """The names under which the `natives!` macro exports its functions."""
    names = {"JNI_OnLoad"}
    for source in sources.rglob("*.rs"):
        blocks = re.findall(r"^natives! \{\s*object (\w+)(.*?)^\}", source.read_text(), re.M | re.S)
        for owner, body in blocks:
            functions = re.findall(r"^    fn (\w+)", body, re.M)
            names.update(f"Java_dev_tensormap_internal_jni_{owner}_{name}" for name in functions)
    return names


def elf_faults(binary: lief.ELF.Binary, is_library: bool, platform: str) -> Iterator[str]:
    if binary.has_section(".symtab") or binary.has_section(".debug_info"):
        yield "it is not stripped"
    if is_library and platform.endswith("glibc"):
        flags = binary.get(lief.ELF.DynamicEntry.TAG.FLAGS_1)
        if flags is None or not flags.has(lief.ELF.DynamicEntryFlags.FLAG.NODELETE):
            yield "it can be unloaded"
    for requirement in binary.symbols_version_requirement:
        for version in requirement.get_auxiliary_symbols():
            if tuple(map(int, re.findall(r"\d+", version.name))) > NEWEST_GLIBC:
                yield f"it needs {version.name}"


def macho_faults(binary: lief.MachO.Binary, is_library: bool, platform: str) -> Iterator[str]:
    oldest = binary.build_version.minos if binary.has_build_version else binary.version_min.version
    if list(oldest) != OLDEST_MACOS:
        yield f"it needs macOS {list(oldest)}"
    if is_library and binary.get(lief.MachO.LoadCommand.TYPE.ID_DYLIB).name != INSTALL_NAME:
        yield f"its install name is not {INSTALL_NAME}"
    if platform.endswith("aarch64") and not binary.has_code_signature:
        yield "it has no signature, without which macOS on arm64 refuses it"
    rust_names = [symbol for symbol in binary.symbols if symbol.name.startswith(("__ZN", "__RN"))]
    # Zig exports every global symbol of a program, and those stay.
    if is_library and len(rust_names) > FEW_SYMBOLS:
        yield "it is not stripped"
    # An ordinal counts the linked libraries from 1. Others mean "look for it at run time".
    if any(binding.library_ordinal < 1 for binding in binary.bindings):
        yield "it imports a symbol that no library of the system has"


def faults_of(
    contents: bytes, platform: str, natives: set[str], folders: list[str]
) -> Iterator[str]:
    """`natives` is empty for a command."""
    binary = lief.parse(contents)
    if isinstance(binary, lief.ELF.Binary):
        yield from elf_faults(binary, bool(natives), platform)
    elif isinstance(binary, lief.MachO.Binary):
        yield from macho_faults(binary, bool(natives), platform)
    elif binary.header.numberof_symbols > 0:
        yield "it is not stripped"
    architecture = "ARM64" if "aarch64" in platform else "X86_64"
    if binary.abstract.header.architecture.name != architecture:
        yield f"it is not for {architecture}"
    for library in set(binary.abstract.libraries) - {INSTALL_NAME}:
        if not OF_THE_SYSTEM.fullmatch(library):
            yield f"it depends on {library}"
    exported = {function.name.removeprefix("_") for function in binary.exported_functions}
    for name in sorted(natives - exported):
        yield f"it does not export {name}"
    for folder in folders:
        if folder.encode() in contents:
            yield f"it holds the path {folder}"


def main(dist: str, sources: str, *folders: str) -> None:
    lief.logging.disable()
    [jar] = Path(dist).glob("tensormap-[0-9]*.jar")
    natives = natives_in(Path(sources))
    with zipfile.ZipFile(jar) as archive:
        names = [name for name in archive.namelist() if "tensormap_jni." in name]
        libraries = {name.split("/")[-2]: archive.read(name) for name in names}
    faults = [f"{platform}: the jar has no library" for platform in PLATFORMS - libraries.keys()]
    for platform, library in libraries.items():
        [command] = (Path(dist) / platform).glob("tensormap*")
        for what, contents, wanted in [
            ("library", library, natives),
            ("command", command.read_bytes(), set()),
        ]:
            found = faults_of(contents, platform, wanted, list(folders))
            faults.extend(f"{platform}, the {what}: {fault}" for fault in found)
    if jar.stat().st_size >= MOST_JAR_BYTES:
        faults.append(f"{jar} has {jar.stat().st_size:,} bytes")
    if faults:
        sys.exit("\n".join(faults))
    size = jar.stat().st_size
    print(f"{jar}: {size:,} bytes; {len(libraries)} sound libraries of {len(natives)} exports")


if __name__ == "__main__":
    main(*sys.argv[1:])
