"""Cold starts: warm and then touch every page, beside a plain FileChannel.map and cattensors.

Runs on the local disk, and on FUSE mounts that add 5 ms to each read. Contenders take turns,
each on a file that was just evicted, and the table has the median of their rounds.
"""

import argparse
import json
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

MIB = 1 << 20
TENSOR_BYTES = 32 * MIB
# A plain mapping of the slow mount is steady and very slow, so only its start is timed.
PLAIN_BYTES_ON_FUSE = 64 * MIB
# Its default, and more.
CATTENSORS_THREADS = (8, 32, 128)
# How many reads the kernel may have waiting at the mount; 12 is the default of FUSE.
MOUNTS = {"fuse": 128, "fuse-12": 12}
# Every two seconds, Linux hands up to a sixteenth of its free memory back to its host.
# With 8 GB or more free, this is time enough for all that the last contender used.
HAND_BACK_SECONDS = 10
PLAIN = "plain FileChannel.map"
OURS = "tensormap"

# Takes a file that is not cached, and returns GB/s.
Contender = Callable[[Path], float]


def write_model(path: Path, tensors: int) -> Path:
    if not path.exists():
        offsets = [
            [number * TENSOR_BYTES, (number + 1) * TENSOR_BYTES] for number in range(tensors)
        ]
        entries = {
            f"t{pair[0]}": {"dtype": "U8", "shape": [TENSOR_BYTES], "data_offsets": pair}
            for pair in offsets
        }
        header = json.dumps(entries).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            for number in range(tensors):
                file.write(np.random.default_rng(number).bytes(TENSOR_BYTES))
            file.flush()
            os.fsync(file.fileno())
        path.with_suffix(".part").rename(path)
    return path


def files_of(path: Path) -> list[Path]:
    return sorted(path.glob("*.safetensors")) if path.is_dir() else [path]


def evict(path: Path) -> None:
    for member in files_of(path):
        with member.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def on_jvm(classpath: str, rehearsal: Path | None, contender: str, limit: int, path: Path) -> float:
    program = [
        "java",
        "--enable-native-access=ALL-UNNAMED",
        "-cp",
        classpath,
        "dev.tensormap.bench.ColdStart",
    ]
    arguments = [contender, str(path), str(limit), *([str(rehearsal)] if rehearsal else [])]
    seconds = float(subprocess.check_output(program + arguments))
    size = sum(file.stat().st_size for file in files_of(path))
    return min(size, limit) / seconds / 1e9


def with_cattensors(threads: int, path: Path) -> float:
    """Its reader alone, which spares it the cost of PyTorch and safetensors."""
    warm = import_module("cattensors.reader").warm_parallel_chunked
    start = time.perf_counter()
    warm(str(path), threads)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        np.frombuffer(mapping, np.uint8)[::4096].sum()
        return len(mapping) / (time.perf_counter() - start) / 1e9


@contextmanager
def mounted(
    server: Path, source: Path, parallel: int, log: Path = Path(os.devnull)
) -> Iterator[Path | None]:
    with tempfile.TemporaryDirectory() as point:
        options = f"-osource={source},delay_ms=5,parallel={parallel},log={log}"
        with subprocess.Popen([server, options, point], stderr=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None and not Path(point).is_mount():
                    time.sleep(0.01)
                yield Path(point) if process.poll() is None else None
            finally:
                process.terminate()


def compare(
    title: str,
    contenders: dict[str, Contender],
    path: Path,
    rounds: int,
    backing: Path | None = None,
    *,
    repeats: bool = False,
) -> None:
    """On the disk, a contender's speed depends on the memory that it gets.

    With `repeats`, each timed run follows an untimed one of the same contender, and fills the
    memory that that has just freed. Otherwise it follows a pause, in which a virtual machine
    hands its free memory back to its host. With neither, it would depend on who ran before.
    """
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    turns = deque(contenders.items())
    for _ in range(rounds):
        turns.rotate()
        for name, contender in turns:
            if backing:
                # The delay is the mount's, so the disk behind it must add none.
                subprocess.run(["cat", *files_of(backing)], stdout=subprocess.DEVNULL, check=True)
            elif repeats:
                evict(path)
                contender(path)
            else:
                evict(path)
                time.sleep(HAND_BACK_SECONDS)
            evict(path)
            rates[name].append(contender(path))
    evict(path)
    print(f"{title}\n\n| Contender | GB/s | Range | tensormap is |\n| --- | --- | --- | --- |")
    for name, samples in rates.items():
        rate = statistics.median(samples)
        ratio = statistics.median(rates[OURS]) / rate
        print(f"| {name} | {rate:.3f} | {min(samples):.3f} to {max(samples):.3f} | {ratio:.2f}x |")
    print(flush=True)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--classpath", required=True)
    parser.add_argument("--slowfs", type=Path, required=True)
    return parser


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--places", nargs="*", choices=["disk", *MOUNTS], default=["disk", *MOUNTS])
    arguments = parser.parse_args()
    if sys.platform != "linux":
        print("Skipping the cold starts: only Linux can evict a file.")
        return
    data = arguments.data.resolve()
    rehearsal, small, medium, large = (
        write_model(data / f"{count}.safetensors", count) for count in (1, 8, 32, 64)
    )
    jvm = partial(on_jvm, arguments.classpath, rehearsal)

    def contenders(plain_bytes: int) -> dict[str, Contender]:
        rivals = {
            f"cattensors, {count} threads": partial(with_cattensors, count)
            for count in CATTENSORS_THREADS
        }
        return {
            PLAIN: partial(jvm, "plain", plain_bytes),
            **rivals,
            OURS: partial(jvm, "warm", sys.maxsize),
        }

    for place in arguments.places:
        if place == "disk":
            for order, repeats in (("into reused memory", True), ("into idle memory", False)):
                title = f"2 GiB on the local disk, {order}"
                compare(title, contenders(sys.maxsize), large, rounds=7, repeats=repeats)
        elif not arguments.slowfs.exists():
            print(f"Skipping {place}: it needs fuse3 and libfuse3-dev.")
        else:
            with mounted(arguments.slowfs, data, MOUNTS[place]) as point:
                if point is None:
                    print(f"Skipping {place}: this user cannot mount FUSE here.")
                    continue
                # The first is the size of SmolLM2-135M.
                for size, model in (("268 MB", small), ("1 GiB", medium)):
                    compare(
                        f"{size} on FUSE, 5 ms a read, up to {MOUNTS[place]} reads at once",
                        contenders(PLAIN_BYTES_ON_FUSE),
                        point / model.name,
                        rounds=3,
                        backing=model,
                    )


if __name__ == "__main__":
    main()
