"""PyTorch files that hold more than dicts of dense tensors."""

import argparse
import collections
import enum
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import torch

from .answers import describe_bytes
from .draw import Draw
from .pytorch_cases import FILE, LEGACY, network_for, read
from .suite import Opens, Suite
from .torch_support import describe_tensor, to_torch

suite = Suite("pytorch")


class Stage(enum.Enum):
    WARM_UP = 1


class Pair(NamedTuple):
    mean: torch.Tensor
    variance: torch.Tensor


class AttributeDict(dict[str, Any]):
    """A dict whose keys are attributes too, as several configuration libraries have."""

    def __init__(self, **entries: Any) -> None:
        super().__init__(entries)
        vars(self).update(entries)


class Tagged(torch.Tensor):
    pass


def _floats(draw: Draw, rank: int = 1) -> torch.Tensor:
    return to_torch(draw.array("F32", draw.shape(rank)))


def _expect(folder: Path, saved: object, tensors: dict[str, torch.Tensor]) -> Opens:
    torch.save(saved, folder / FILE)
    return Opens(folder / FILE, {name: describe_tensor(t) for name, t in tensors.items()})


def _training_objects(folder: Path, draw: Draw, **options: Any) -> Opens:
    args = argparse.Namespace(lr=0.5, layers=[2, 3], output=PurePosixPath("runs"))
    args.itself = args
    saved = {
        "args": args,
        "model": network_for(draw).state_dict(),
        "best": np.float64(0.75),
        "half": np.float16(1.5),
        "step": np.int64(-7),
        "done": np.bool_(True),
        "history": np.array([1, -2, 300], ">i2"),
        "confusion": np.asfortranarray(np.arange(6, dtype=np.uint8).reshape(2, 3)),
        "labels": np.array(["cat", "dog"]),
        "stage": Stage.WARM_UP,
        "dtype": torch.bfloat16,
        "device": torch.device("cpu"),
        "input": torch.Size([3, 8]),
        "seen": {4},
        "counts": collections.Counter(a=2),
        "seed": 2**100,
        "blob": b"\x00\xff",
    }
    torch.save(saved, folder / FILE, **options)
    return Opens(folder / FILE, read(folder / FILE, weights_only=False))


_ABOUT = "A state dict beside a Namespace, NumPy values and other objects"
suite.add("training-objects", f"{_ABOUT}.", _training_objects)
suite.add(
    "training-objects-protocol-5",
    f"{_ABOUT}, in pickle protocol 5.",
    partial(_training_objects, pickle_protocol=5),
)
suite.add("legacy-training-objects", f"{_ABOUT}; not a zip.", partial(_training_objects, **LEGACY))


@suite.case
def containers(folder: Path, draw: Draw) -> Opens:
    """Subclasses of dict, tuple and Tensor, and keys that are not text."""
    saved = {
        "pair": Pair(_floats(draw), _floats(draw)),
        "default": collections.defaultdict(list, a=[_floats(draw)]),
        "attributes": AttributeDict(weight=_floats(draw), rate=3),
        "keys": {key: _floats(draw) for key in (-3, 1e-7, 2.0, None, True, ("a", 1), b"b", "")},
        "subclass": _floats(draw).as_subclass(Tagged),
    }
    torch.save(saved, folder / FILE)
    return Opens(folder / FILE, read(folder / FILE, weights_only=False))


@suite.case
def module_in_dict(folder: Path, draw: Draw) -> Opens:
    """Tensors inside a whole module and other objects, beside plain values."""
    network, mask, recent = network_for(draw), _floats(draw), _floats(draw)
    saved = {
        "ema": network,
        "args": argparse.Namespace(mask=mask),
        "queue": collections.deque([recent], maxlen=4),
        "epoch": 3,
    }
    tensors = network.state_dict(prefix="ema.") | {"args.mask": mask, "queue.0": recent}
    return _expect(folder, saved, tensors)


@suite.case
def lazy_signs(folder: Path, draw: Draw) -> Opens:
    """Views that are conjugated or negated by a flag, with the stored values unchanged."""
    base = to_torch(draw.array("C64", draw.shape(2)))
    saved = {"conjugate": base.conj(), "adjoint": base.mH, "negated": base.clone().conj().imag}
    torch.save(saved, folder / FILE)
    return Opens(folder / FILE, read(folder / FILE))


@suite.case
def sparse(folder: Path, draw: Draw) -> Opens:
    """COO, CSR and CSC, which read as dense; one COO tensor names a cell twice."""
    matrix, cube = _floats(draw, 2).relu(), _floats(draw, 3).relu()
    saved = {
        "coo": cube.to_sparse(),
        "csr": matrix.to_sparse_csr(),
        "csc": matrix.to_sparse_csc(),
        "empty": torch.zeros(2, 3).to_sparse(),
        "repeats": torch.sparse_coo_tensor(
            torch.tensor([[2, 0, 2], [1, 1, 1]]), torch.tensor([5, 6, 7]), (3, 2)
        ),
    }
    return _expect(folder, saved, {name: t.to_dense() for name, t in saved.items()})


@suite.case
def float4(folder: Path, draw: Draw) -> Opens:
    """float4_e2m1fn_x2, whose last dimension counts pairs."""
    rows, pairs = draw.shape(2)
    packed = draw.bytes(rows, pairs)
    torch.save({"f4": to_torch(packed).view(torch.float4_e2m1fn_x2)}, folder / FILE)
    return Opens(folder / FILE, {"f4": describe_bytes("F4", (rows, 2 * pairs), packed.tobytes())})


@suite.case
def parts(folder: Path, draw: Draw) -> Opens:
    """The parts, as <tensor>.<role>, of the tensors in composite.pt, which refuse to be read."""
    matrix = to_torch(draw.array("F32", (4, 6))).relu()
    whole = torch.quantize_per_tensor(matrix, 0.25, 3, torch.quint8)
    rows = torch.quantize_per_channel(
        matrix, torch.arange(1, 5) / 8, torch.arange(4), 0, torch.qint8
    )
    blocks, hybrid = matrix.to_sparse_bsr((2, 3)), matrix.to_sparse(1)
    nested = torch.nested.nested_tensor([matrix[0, :2], matrix[1]])
    raw = to_torch(draw.bytes(8))
    composite = {
        "per_tensor": whole,
        "per_channel": rows,
        "blocks": blocks,
        "hybrid": hybrid,
        "nested": nested,
        "complex32": raw.clone().view(torch.complex32),
        "meta": torch.empty(2, 3, device="meta"),
    }
    torch.save(composite, folder / "composite.pt")
    tensors = {
        "per_tensor.values": whole.int_repr(),
        "per_tensor.scales": torch.tensor(whole.q_scale(), dtype=torch.float64),
        "per_tensor.zero_points": torch.tensor(whole.q_zero_point()),
        "per_channel.values": rows.int_repr(),
        "per_channel.scales": rows.q_per_channel_scales(),
        "per_channel.zero_points": rows.q_per_channel_zero_points(),
        "blocks.values": blocks.values(),
        "blocks.indices": blocks.col_indices(),
        "blocks.indptr": blocks.crow_indices(),
        "hybrid.values": hybrid.values(),
        "hybrid.coords": hybrid.indices(),
        "nested.values": nested.values(),
        "nested.sizes": nested._nested_tensor_size(),
        "nested.strides": nested._nested_tensor_strides(),
        "nested.offsets": nested._nested_tensor_storage_offsets(),
        "complex32.storage": raw,
    }
    return _expect(folder, tensors, tensors)
