"""PyTorch files from other protocols, options, machines and tools, and damaged ones."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .draw import Draw
from .pytorch_cases import FILE, LEGACY, network_for, read
from .suite import Opens, Refused, Suite
from .torch_support import all_to_torch, describe_tensor, to_torch
from .zip_support import rezip

suite = Suite("pytorch")


def _views(draw: Draw) -> dict[str, Any]:
    base = to_torch(draw.array("F32", draw.shape(2)))
    views = {"base": base, "transposed": base.T, "tail": base[1:], "flags": [True, 2**70, b"\xff"]}
    return views | all_to_torch(draw.arrays(["BF16", "I64", "C64"]))


def _saved(folder: Path, draw: Draw, **options: Any) -> Path:
    torch.save(_views(draw), folder / FILE, **options)
    return folder / FILE


def _protocol(folder: Path, draw: Draw, **options: Any) -> Opens:
    path = _saved(folder, draw, **options)
    return Opens(path, read(path, weights_only=False))


for _number in (1, 3, 5):
    _build = partial(_protocol, pickle_protocol=_number)
    suite.add(f"protocol-{_number}", f"Pickle protocol {_number}.", _build)
    suite.add(
        f"legacy-protocol-{_number}",
        f"Pickle protocol {_number}; not a zip.",
        partial(_build, **LEGACY),
    )


@suite.case
def deflated(folder: Path, draw: Draw) -> Opens:
    """Unpacked, and packed again with deflate by a zip tool."""
    path = _saved(folder, draw)
    rezip(path, zipfile.ZIP_DEFLATED)
    return Opens(path, read(path, weights_only=False))


@suite.case
def without_checksums(folder: Path, draw: Draw) -> Opens:
    """Saved with CRC-32s turned off."""
    torch.serialization.set_crc32_options(False)
    try:
        return _protocol(folder, draw)
    finally:
        torch.serialization.set_crc32_options(True)


@suite.case
def big_endian(folder: Path, draw: Draw) -> Opens:
    """As a big-endian machine writes it; the bytes are swapped here, and torch swaps them back."""
    path = folder / FILE
    tensors = all_to_torch(draw.arrays(["F32", "I32", "C64"], rank=2))
    torch.save(tensors | {"transposed": next(iter(tensors.values())).T}, path)
    expected = read(path)

    def swap(name: str, data: bytes) -> bytes:
        if "/data/" in name:
            return np.frombuffer(data, "<u4").byteswap().tobytes()
        return b"big" if name.endswith("/byteorder") else data

    rezip(path, zipfile.ZIP_STORED, swap)
    assert read(path) == expected
    return Opens(path, expected)


class _Scripted(torch.nn.Module):
    def __init__(self, draw: Draw) -> None:
        super().__init__()
        self.network = network_for(draw)
        self.table = {"first": to_torch(draw.array("I64"))}
        self.sizes = [3, 4]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.network(x)
        return result + self.table["first"][self.sizes[0]]


@suite.case
def torchscript(folder: Path, draw: Draw) -> Opens:
    """A torch.jit.save archive, whose tensors have the names of its state_dict."""
    torch.jit.save(torch.jit.script(_Scripted(draw)), folder / FILE)
    module = torch.jit.load(folder / FILE)
    tensors = module.state_dict() | {"table.first": module.table["first"]}
    return Opens(folder / FILE, {name: describe_tensor(t) for name, t in tensors.items()})


@suite.case
def torchscript_frozen(folder: Path, draw: Draw) -> Opens:
    """A frozen TorchScript module, whose weights are constants of its code."""
    torch.manual_seed(draw.between(0, 2**31))
    linear = torch.nn.Linear(*draw.shape(2)).eval()
    torch.jit.save(torch.jit.freeze(torch.jit.script(linear)), folder / FILE)
    constants = torch.jit.load(folder / FILE).code_with_constants[1].const_mapping
    return Opens(
        folder / FILE, {f"CONSTANTS.{k}": describe_tensor(t) for k, t in constants.items()}
    )


class _Buffers(torch.nn.Module):
    def __init__(self, buffers: dict[str, torch.Tensor]) -> None:
        super().__init__()
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x


@suite.case
def torchscript_layouts(folder: Path, draw: Draw) -> Opens:
    """Lazy signs and sparse tensors, which TorchScript pickles in ways of its own."""
    lazy = to_torch(draw.array("C64", draw.shape(2))).conj()
    matrix = to_torch(draw.array("F32", draw.shape(2))).triu()
    buffers = {
        "conjugated": lazy,
        "negated": lazy.clone().conj().imag,
        "coo": matrix.to_sparse(),
        "csr": matrix.to_sparse_csr(),
    }
    torch.jit.save(torch.jit.script(_Buffers(buffers)), folder / FILE)
    meta = _Buffers({"meta": torch.empty(2, 3, device="meta")})
    torch.jit.save(torch.jit.script(meta), folder / "meta.pt")
    loaded = dict(torch.jit.load(folder / FILE).named_buffers())
    assert loaded["conjugated"].is_conj() and loaded["negated"].is_neg()
    return Opens(folder / FILE, {name: describe_tensor(t.to_dense()) for name, t in loaded.items()})


class _Reduced:
    """Pickles as the given call and state."""

    def __init__(self, *reduction: Any) -> None:
        self.reduction = reduction

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduction


@suite.case
def device_arrays(folder: Path, draw: Draw) -> Opens:
    """As PyTorch before 2.6 saved tensors of an XLA device: NumPy arrays inside the pickle."""
    arrays = {
        "floats": (draw.array("F32", draw.shape(2)), torch.float32),
        "fortran": (draw.array("I16", draw.shape(3)).T, torch.int16),
        "widened": (draw.array("BF16", draw.shape(2)).astype(np.float32), torch.bfloat16),
    }
    rebuild = torch._utils._rebuild_device_tensor_from_numpy
    saved = {name: _Reduced(rebuild, (*given, "cpu", False)) for name, given in arrays.items()}
    torch.save(saved, folder / FILE)
    return Opens(folder / FILE, read(folder / FILE, weights_only=False))


@suite.case
def legacy_states(folder: Path, draw: Draw) -> Opens:
    """As PyTorch before 0.4 saved tensors and parameters: an empty object, and then its state."""
    view = to_torch(draw.array("F32", draw.shape(2)))[1:].T
    state = (view._typed_storage(), view.storage_offset(), view.shape, view.stride())
    saved = {
        "tensor": _Reduced(torch.Tensor, (), state),
        "parameter": _Reduced(torch.nn.Parameter, (), (view, None, None, False, False)),
    }
    torch.save(saved, folder / FILE, **LEGACY)
    return Opens(folder / FILE, read(folder / FILE, weights_only=False))


def _cut(folder: Path, draw: Draw, **options: Any) -> Refused:
    path = _saved(folder, draw, **options)
    path.write_bytes(path.read_bytes()[:-30])
    return Refused(path, [FILE, "truncated"])


suite.add("cut-short", "A download that stopped early.", _cut)
suite.add("legacy-cut-short", "A download that stopped early; not a zip.", partial(_cut, **LEGACY))


@suite.case
def storage_absent(folder: Path, draw: Draw) -> Refused:
    """An archive that lost one storage when it was packed again."""
    path = _saved(folder, draw)
    rezip(path, zipfile.ZIP_STORED, lambda name, data: None if name.endswith("/1") else data)
    return Refused(path, [FILE, "data/1"])


@suite.case
def pickle_damaged(folder: Path, draw: Draw) -> Refused:
    """One changed letter in the pickle, which only its CRC-32 shows."""
    path = _saved(folder, draw)
    path.write_bytes(path.read_bytes().replace(b"transposed", b"transpozed"))
    return Refused(path, [FILE, "data.pkl", "CRC-32"])
