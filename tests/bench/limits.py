"""Show how the command grows with a checkpoint, and how it refuses one past each limit.

Usage: limits.py COMMAND FOLDER    (Linux; every run gets 1,024 descriptors and 1 GB of memory)
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench import many_tensors

_LIMIT = 2_000_001


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))


def _list(command: str, path: Path) -> tuple[int, float, float, str]:
    """The exit code, seconds, peak megabytes and error message of `ls`."""
    start = time.perf_counter()
    # Started by GNU time, since a child of this process would inherit its peak.
    done = subprocess.run(
        ["time", "--quiet", "--format=%M", command, "ls", str(path)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=_cap,
        text=True,
    )
    *message, kilobytes = done.stderr.splitlines()
    return done.returncode, time.perf_counter() - start, int(kilobytes) / 1000, " ".join(message)


def _sparse(start: bytes, size: int) -> Callable[[Path], object]:
    def write(path: Path) -> None:
        with path.open("wb") as file:
            file.write(start)
            file.truncate(size)

    return write


def _header(text: str) -> Callable[[Path], object]:
    return lambda path: many_tensors.write_shard(path, text.encode(), 0)


def _index(pair: Callable[[int], str], count: int) -> Callable[[Path], object]:
    return lambda path: path.write_text(f'{{"weight_map":{{{",".join(map(pair, range(count)))}}}}}')


def _gguf(tensors: int, pairs: int) -> Callable[[Path], object]:
    counts = tensors.to_bytes(8, "little") + pairs.to_bytes(8, "little")
    return _sparse(b"GGUF\x03\0\0\0" + counts, 2**40)


_PAST_A_LIMIT = {
    "safetensors header size": _sparse((2**31).to_bytes(8, "little") + b"{", 2**32),
    "index size": _sparse(b"{", 2**32),
    "tensors in an index": _index(lambda number: f'"{number}":"a"', _LIMIT),
    "shards in an index": _index(lambda number: f'"{number}":"{number}"', 200_000),
    "rank": _header(f'{{"t":{{"dtype":"U8","shape":{[0] * 10**7},"data_offsets":[0,0]}}}}'),
    "nesting": _header('{"__metadata__":' + "[" * 10**7),
    "metadata values": _header('{"__metadata__":[' + '{"":0},' * 10**7 + "0]}"),
    "tensors in a GGUF": _gguf(2**34, 0),
    "pairs in a GGUF": _gguf(0, 2**34),
}


def main(command: str, folder: Path) -> None:
    print("| Tensors | Shards | `ls`, s | Peak, MB |\n| --- | --- | --- | --- |")
    for tensors in (125_000, 250_000, 500_000, 1_000_000):
        path = folder / str(tensors)
        if not (path / "model.safetensors.index.json").exists():
            many_tensors.write(path, tensors, tensors // 500)
        code, seconds, megabytes, message = min(_list(command, path) for _ in range(3))
        if code != 0:
            sys.exit(message)
        print(f"| {tensors:,} | {tensors // 500:,} | {seconds:.2f} | {megabytes:.0f} |")

    print("\n| Past the limit on | Refusal, s | Peak, MB |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for what, write in _PAST_A_LIMIT.items():
            write(Path(scratch, "file"))
            code, seconds, megabytes, message = _list(command, Path(scratch, "file"))
            if code != 1 or "over the limit" not in message:
                sys.exit(f"{what}: exit code {code}: {message}")
            print(f"| {what} | {seconds:.2f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
