"""The rivals of WriteBench, which sends a command on each line and reads the seconds taken."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import safetensors.numpy
import ztensor
from numpy.typing import NDArray

Tensors = dict[str, NDArray[np.float32]]


def draw(sizes: str) -> Tensors:
    random = np.random.default_rng(1)
    return {
        f"layer.{number:05d}.weight": random.random(int(size), dtype=np.float32)
        for number, size in enumerate(sizes.split(","))
    }


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def write_safetensors(tensors: Tensors, path: Path) -> None:
    safetensors.numpy.save_file(tensors, path)
    sync(path)
    sync(path.parent)


def write_ztensor(tensors: Tensors, path: Path, align: int | None) -> None:
    # The writer syncs its file, and takes each array without a copy.
    with ztensor.Writer(str(path), canonical=align is None, align=align, publish=True) as writer:
        for name, array in tensors.items():
            writer.add(name, array.view(np.uint8), shape=array.shape, dtype="f32")
    sync(path.parent)


def main() -> None:
    tensors: Tensors = {}
    for line in sys.stdin:
        command, argument = line.rstrip("\n").split(" ", 1)
        start = time.perf_counter()
        match command:
            case "draw":
                tensors = draw(argument)
            case "safetensors":
                write_safetensors(tensors, Path(argument))
            case "ztensor":
                write_ztensor(tensors, Path(argument), None)
            case "ztensor-4096":
                write_ztensor(tensors, Path(argument), 4096)
            case "verify":
                if ztensor.verify(argument).checked != len(tensors):
                    raise ValueError(f"ztensor did not check every tensor of {argument}")
            case _:
                raise ValueError(f"unknown command {command}")
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
