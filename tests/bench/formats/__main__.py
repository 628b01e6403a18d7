"""Writes each format's file in turn, times every way of loading it, and prints a table."""

import argparse
import math
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from . import rivals, writers

#: Seconds, and the sum of every 4,096th byte of every tensor.
type Outcome = tuple[float, int]


@dataclass
class Format:
    file: str
    write: Callable[[Path, writers.Tensors], None]
    #: The format's own library, unless that is zTensor. One that cannot map copies in both rows.
    copied: rivals.Load | None
    mapped: rivals.Load | None = None
    enough_bytes: float = math.inf
    can_map: bool = True


_hdf5_gzip = partial(writers.write_hdf5, compression="gzip", compression_opts=1, shuffle=True)
FORMATS = {
    "safetensors": Format(
        "model.safetensors",
        writers.write_safetensors,
        rivals.safetensors_copied,
        rivals.safetensors_mapped,
    ),
    "gguf": Format("model.gguf", writers.write_gguf, rivals.gguf_copied, rivals.gguf_mapped),
    "zt": Format("model.zt", writers.write_zt, None),
    "pytorch": Format(
        "model.pt",
        writers.write_pytorch,
        rivals.torch_loaded,
        partial(rivals.torch_loaded, mmap=True),
    ),
    "npz": Format("model.npz", writers.write_npz, rivals.numpy_copied),
    "onnx": Format("model.onnx", writers.write_onnx, rivals.onnx_copied, enough_bytes=1e9),
    "hdf5": Format("model.h5", writers.write_hdf5, rivals.h5py_copied),
    "hdf5-gzip": Format("gzip.h5", _hdf5_gzip, rivals.h5py_copied, enough_bytes=5e8, can_map=False),
}


def _in_child[T](work: Callable[..., T], *arguments: object) -> T:
    """Gives each run fresh memory, with the libraries already imported."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(work, *arguments).result()


def _write(name: str, path: Path) -> None:
    FORMATS[name].write(path, writers.model(FORMATS[name].enough_bytes))


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _touch_memory(size: int) -> None:
    """A virtual machine's host takes idle memory back, which would slow whoever runs next."""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda array: array[::4096].fill(1), np.empty((2, size), np.uint8)))


def _time_rival(load: rivals.Load, path: Path) -> Outcome:
    start = time.perf_counter()
    arrays = load(path)
    total = sum(int(array.reshape(-1).view(np.uint8)[::4096].sum()) for array in arrays)
    return time.perf_counter() - start, total


def _time_ours(program: Path, mode: str, path: Path) -> Outcome:
    seconds, total = subprocess.check_output([program, mode, path]).split()
    return float(seconds), int(total)


def _speeds(runs: dict[str, Callable[[], Outcome]], path: Path, rounds: int) -> dict[str, float]:
    """The median GB/s of each contender. They take turns, and must all see the same bytes."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            _evict(path)
            _in_child(_touch_memory, path.stat().st_size)
            outcomes[name].append(run())
    if len({total for each in outcomes.values() for _, total in each}) != 1:
        raise SystemExit(f"{path}: the readers disagree: {outcomes}")
    gigabytes = path.stat().st_size / 1e9
    return {
        name: gigabytes / statistics.median(seconds for seconds, _ in each)
        for name, each in outcomes.items()
    }


def _measure(name: str, path: Path, program: Path, rounds: int) -> None:
    form = FORMATS[name]
    runs: dict[str, Callable[[], Outcome]] = {
        "ours copy": partial(_time_ours, program, "copy", path)
    }
    loads = {"ztensor copy": rivals.ztensor_copied, "own copy": form.copied}
    if form.can_map:
        runs["ours map"] = partial(_time_ours, program, "map", path)
        loads |= {"ztensor map": rivals.ztensor_mapped, "own map": form.mapped}
    is_refused = not _in_child(rivals.ztensor_opens, path)
    for label, load in loads.items():
        if load and not (is_refused and label.startswith("ztensor")):
            runs[label] = partial(_in_child, _time_rival, load, path)
    speeds = _speeds(runs, path, rounds)
    for mode in ("copy", "map") if form.can_map else ("copy",):
        ours, ztensor = speeds[f"ours {mode}"], speeds.get(f"ztensor {mode}")
        own = speeds.get(f"own {mode}", speeds.get("own copy", ztensor))
        cells = [
            f"{each:.2f} ({ours / each:.2f}x)" if each else "refuses" for each in (ztensor, own)
        ]
        print(f"| {name} | {mode} | {ours:.2f} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built example 'load'")
    parser.add_argument("folder", type=Path, help="room for 3 GB")
    parser.add_argument("--formats", nargs="*", choices=FORMATS, help="all, unless given")
    parser.add_argument("--rounds", type=int, default=5, help="0 only writes the files")
    parser.add_argument("--keep", action="store_true", help="leave the files for the next run")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("Uncached loads in GB/s, with our speed as a multiple of the rival's\n")
    print(
        "| Format | Load | tensormap | zTensor | Own library |\n" + "| --- " * 5 + "|", flush=True
    )
    for name in options.formats or FORMATS:
        path = options.folder / FORMATS[name].file
        try:
            if not (options.keep and path.exists()):
                _in_child(_write, name, path)
            _evict(path)
            if options.rounds:
                _measure(name, path, options.program, options.rounds)
        finally:
            if not options.keep:
                path.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
