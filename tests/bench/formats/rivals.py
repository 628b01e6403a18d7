"""How the other libraries load a whole file: into memory of its own, or mapped."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import h5py
import numpy as np
import onnx
import safetensors.numpy
import safetensors.torch
import torch
import ztensor
from numpy.typing import NDArray

type Arrays = list[NDArray[Any]]
type Load = Callable[[Path], Arrays]


def ztensor_opens(path: Path) -> bool:
    try:
        ztensor.open(str(path)).close()
    except ValueError:
        return False
    return True


def ztensor_mapped(path: Path) -> Arrays:
    with ztensor.open(str(path)) as source:
        tensors = source.values()
        if all(tensor.caps.locate for tensor in tensors):
            tensors.sort(key=lambda tensor: tensor.location.offset)
        # Its prefetch() measured slower than the kernel's own read-ahead.
        return [
            np.from_dlpack(tensor) if tensor.caps.map else np.frombuffer(tensor.tobytes(), np.uint8)
            for tensor in tensors
        ]


def ztensor_copied(path: Path) -> Arrays:
    # NumPy asks for huge pages, which makes its copy faster than zTensor's tobytes.
    arrays = ztensor_mapped(path)
    return [array if isinstance(array.base, bytes) else array.copy() for array in arrays]


def safetensors_copied(path: Path) -> Arrays:
    return list(safetensors.numpy.load_file(path).values())


def safetensors_mapped(path: Path) -> Arrays:
    return [tensor.numpy() for tensor in safetensors.torch.load_file(path).values()]


def gguf_mapped(path: Path) -> Arrays:
    return [tensor.data for tensor in gguf.GGUFReader(path).tensors]


def gguf_copied(path: Path) -> Arrays:
    return [np.array(array) for array in gguf_mapped(path)]


def torch_loaded(path: Path, mmap: bool = False) -> Arrays:
    return [tensor.numpy() for tensor in torch.load(path, weights_only=True, mmap=mmap).values()]


def numpy_copied(path: Path) -> Arrays:
    with np.load(path) as archive:
        return list(archive.values())


def onnx_copied(path: Path) -> Arrays:
    return [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer]


def h5py_copied(path: Path) -> Arrays:
    with h5py.File(path) as file:
        return [dataset[()] for dataset in file.values()]
