"""Writes an HDF5 file, and records what h5py reads from it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .answers import DTYPES, Array, describe
from .draw import Draw
from .suite import Opens


def datasets(group: h5py.Group, above: tuple[h5py.Group, ...] = ()) -> Iterator[tuple[str, Array]]:
    """Every path to a dataset that passes through no group twice, with the values there."""
    for key in group:
        node = group[key] if isinstance(key, bytes) else group.get(key)
        name = key.decode(errors="backslashreplace") if isinstance(key, bytes) else key
        if isinstance(node, h5py.Dataset):
            array = np.asarray(node[()])
            # How Keras stores bfloat16, which HDF5 holds as two opaque bytes.
            if array.dtype.kind == "V" and node.attrs.get("dtype") == "bfloat16":
                array = array.view(DTYPES["BF16"])
            yield name, array
        elif isinstance(node, h5py.Group) and node not in (*above, group):
            for path, array in datasets(node, (*above, group)):
                yield f"{name}/{path}", array


def read_back(path: Path) -> Opens:
    with h5py.File(path) as file:
        return Opens(path, {name: describe(array) for name, array in datasets(file)})


def save(
    fill: Callable[[h5py.File, Draw], None], folder: Path, draw: Draw, **options: Any
) -> Opens:
    path = folder / "model.h5"
    with h5py.File(path, "w", **options) as file:
        fill(file, draw)
    return read_back(path)
