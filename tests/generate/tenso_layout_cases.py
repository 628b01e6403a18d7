"""Tenso packets that are sparse, quantised, laid end to end, or damaged."""

from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import lz4.frame
import numpy as np
import scipy.sparse
import tenso

from .answers import LONE, Array, describe_all, leaves
from .draw import Draw
from .suite import Opens, Refused, Suite

_FILE = "packet.tenso"


def _dense(value: Any) -> Array:
    if isinstance(value, tenso.QuantizedTensor):
        return value.dequantize()
    return value.toarray() if scipy.sparse.issparse(value) else value


def _write(folder: Path, packet: bytes | memoryview, holds: object = None) -> Opens:
    (folder / _FILE).write_bytes(packet)
    found = leaves(tenso.loads(packet) if holds is None else holds)
    return Opens(folder / _FILE, describe_all({n: _dense(value) for n, value in found.items()}))


def _normal(draw: Draw, *shape: int) -> Array:
    return np.random.default_rng(draw.between(0, 2**31)).normal(1, 2, shape).astype(np.float32)


def _sparse(layout: str, folder: Path, draw: Draw) -> Opens:
    matrix = scipy.sparse.coo_matrix(_normal(draw, 7, 11).clip(2) - 2)
    return _write(folder, tenso.dumps(matrix.asformat(layout)))


def _sparse_bundle(folder: Path, draw: Draw) -> Opens:
    bundle = {
        "repeats": scipy.sparse.coo_matrix(([5, 6, 7], ([2, 0, 2], [1, 1, 1])), (3, 2)),
        "unsorted": scipy.sparse.csr_matrix(([1.5, 2.5, 3.5], [3, 0, 1], [0, 2, 3]), (2, 4)),
        "empty": scipy.sparse.csc_matrix((2, 3), dtype=np.float32),
    }
    return _write(folder, tenso.dumps(bundle | draw.arrays(["I8"])))


def _quantized(folder: Path, draw: Draw, **options: Any) -> Opens:
    quantize = tenso.QuantizedTensor.quantize
    bundle = {
        dtype: {
            "tensor": quantize(_normal(draw, 3, 5), dtype),
            "group": quantize(_normal(draw, 5, 7), dtype, "per_group", group_size=3),
            **{
                f"axis{axis}": quantize(_normal(draw, 3, 5, 7), dtype, "per_channel", axis=axis)
                for axis in range(3)
            },
        }
        for dtype in ("qint8", "quint8", "qint4", "quint4")
    }
    return _write(folder, tenso.dumps(bundle, **options))


def _quantized_wide(folder: Path, draw: Draw) -> Opens:
    values = _normal(draw, 3, 16_411)
    wide = tenso.QuantizedTensor.quantize(values, "qint4", "per_channel", axis=1)
    return _write(folder, tenso.dumps(wide, check_integrity=True))


def _compressed_bundle(folder: Path, draw: Draw) -> Opens:
    bundle = draw.arrays(["F32", "I64"]) | {"empty": draw.array("U8", (0,))}
    return _write(folder, tenso.dumps(bundle, compress=True, check_integrity=True), bundle)


def _protocol_3(old: ModuleType, folder: Path, draw: Draw) -> Opens:
    packet = bytearray(old.dumps(draw.array("I32")))
    packet[4] = 3
    return _write(folder, bytes(packet))


def _linked_blocks(old: ModuleType, folder: Path, draw: Draw) -> Opens:
    array = np.resize(draw.array("F32", [251]), (500, 300))
    header = bytearray(old.dumps(array)[:64])
    header[4:6] = [3, 5]
    body = lz4.frame.compress(array.tobytes(), block_checksum=True, content_checksum=True)
    return _write(folder, bytes(header) + body)


def _appended(folder: Path, draw: Draw) -> Opens:
    first, second, third = draw.array("F32"), draw.array("I16"), draw.arrays(["U8"])
    packets = [tenso.dumps(first, compress=True), tenso.dumps(second), tenso.dumps(third)]
    return _write(folder, b"".join(packets), {LONE: first, f"{LONE}.1": second, f"{LONE}.2": third})


def _string_parts(folder: Path, draw: Draw) -> Opens:
    words = [draw.name("重み"), "", "b"]
    (folder / "strings.tenso").write_bytes(tenso.StringTensor(words).dumps(check_integrity=True))
    offsets = np.cumsum([0, *(len(word.encode()) for word in words)], dtype=np.uint64)
    data = np.frombuffer("".join(words).encode(), np.uint8)
    return _write(folder, tenso.dumps({LONE: {"offsets": offsets, "data": data}}))


def _cut_short(folder: Path, draw: Draw) -> Refused:
    (folder / _FILE).write_bytes(tenso.dumps(draw.array("F32"))[:-1])
    return Refused(folder / _FILE, [_FILE, "truncated"])


def add_to(suite: Suite, old: ModuleType) -> None:
    """`old` is the release that writes protocol 2."""
    for layout in ("coo", "csr", "csc"):
        suite.add(f"v4-{layout}", f"A sparse {layout.upper()} matrix.", partial(_sparse, layout))
    suite.add("v4-sparse-bundle", "Repeated cells, unsorted indices and none.", _sparse_bundle)
    suite.add("v4-quantized", "Each quantised dtype in each scheme.", _quantized)
    suite.add(
        "v4-quantized-integrity",
        "Each quantised dtype and scheme, with footers and a custom alignment.",
        partial(_quantized, check_integrity=True, alignment=16),
    )
    suite.add("v4-quantized-wide", "A scale for each of 16,411 columns.", _quantized_wide)
    suite.add("v4-bundle-compressed", "A bundle of LZ4 members with footers.", _compressed_bundle)
    suite.add("v3-dense", "Protocol 3.", partial(_protocol_3, old))
    suite.add(
        "v3-linked-blocks",
        "A frame from the C library, with linked blocks, a size and checksums.",
        partial(_linked_blocks, old),
    )
    suite.add("v4-appended", "Three packets in one file, the first compressed.", _appended)
    suite.add("v4-parts", "The parts of strings.tenso, which is listed and refuses.", _string_parts)
    suite.add("v4-cut-short", "A copy that stopped early.", _cut_short)
