"""Digests of every dtype's values, from NumPy, ml_dtypes, PyTorch, gguf-py and ggml.

Command line: python -m generate.dtypes OUT_FILE --llama-cpp PREFIX

The input is not stored, since the tests can make it again. A dtype whose block has one or two
bytes gets every pattern in order. Any other gets BLOCKS blocks of noise: the SHA-256 digests of
0, 1, 2 and so on as little-endian u32. Every NaN is hashed as 0x7FC00000.
"""

import argparse
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
import torch

from .answers import COMPLEX, DTYPES, FP8, INTEGERS, Array
from .ggml import TYPE_IDS, Ggml

BLOCKS = 1024

_PACKED = {
    "U4": (4, ml_dtypes.uint4),
    "I4": (4, ml_dtypes.int4),
    "U2": (2, ml_dtypes.uint2),
    "I2": (2, ml_dtypes.int2),
    "F4": (4, ml_dtypes.float4_e2m1fn),
}
_WHOLE_NUMBERS = ("BOOL", *INTEGERS, "U4", "I4", "U2", "I2")


def _input(block_bytes: int) -> Array:
    if block_bytes <= 2:
        return np.arange(256**block_bytes, dtype=f"<u{block_bytes}").view(np.uint8)
    counters = range(BLOCKS * block_bytes // 32)
    noise = b"".join(hashlib.sha256(n.to_bytes(4, "little")).digest() for n in counters)
    return np.frombuffer(bytearray(noise), np.uint8)


def _fields(data: Array, bits: int) -> Array:
    return data[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & np.uint8(2**bits - 1)


def _float_digest(values: Array) -> str:
    floats = values.astype("<f4")
    bits = np.where(np.isnan(floats), np.uint32(0x7FC00000), floats.view("<u4"))
    return hashlib.sha256(bits.tobytes()).hexdigest()


def _opinions(ggml: Ggml) -> Iterator[tuple[str, str, int, Array, Array]]:
    """Each library's reading of each dtype: name, library, block bytes, input, values."""
    for name, dtype in DTYPES.items():
        if name in COMPLEX:
            continue
        data = _input(dtype.itemsize)
        values = data != 0 if name == "BOOL" else data.view(dtype)
        yield name, "ml_dtypes" if name in ("BF16", *FP8) else "numpy", dtype.itemsize, data, values
        if name != "BOOL":
            tensor = torch.from_numpy(data).view(getattr(torch, dtype.name))
            yield name, "torch", dtype.itemsize, data, tensor.float().numpy()
    for name, (bits, scalar) in _PACKED.items():
        yield name, "ml_dtypes", 1, _input(1), _fields(_input(1), bits).view(scalar)
    for name in TYPE_IDS:
        size = ggml.block(name)[1]
        data = _input(size)
        yield name, "ggml", size, data, ggml.dequantize(name, data)
        if name not in ("Q8_1", "Q8_K", "Q1_0"):
            yield name, "gguf", size, data, gguf.dequantize(data, gguf.GGMLQuantizationType[name])
    # No packaged library has Q2_0 yet, so this is its definition: (two bits - 1) * d.
    blocks = _input(18).reshape(-1, 18)
    codes = _fields(blocks[:, 2:], 2).reshape(-1, 64).astype(np.float32)
    yield "Q2_0", "definition", 18, blocks, (codes - 1) * blocks[:, :2].view("<f2").astype("<f4")


def main() -> None:
    parser = argparse.ArgumentParser(prog="generate.dtypes", description=__doc__)
    parser.add_argument("out_file", type=Path)
    parser.add_argument("--llama-cpp", type=Path, required=True, metavar="PREFIX")
    args = parser.parse_args()

    records: dict[str, Any] = {}
    with np.errstate(all="ignore"):
        for name, library, block_bytes, data, values in _opinions(Ggml(args.llama_cpp)):
            digest = _float_digest(values)
            block = [values.size * block_bytes // data.size, block_bytes]
            record = records.setdefault(name, {"from": [], "block": block, "f32_sha256": digest})
            assert record["f32_sha256"] == digest, f"{library} disagrees about {name}"
            if name in _WHOLE_NUMBERS and not record["from"]:
                record["i64_sha256"] = hashlib.sha256(values.astype("<i8").tobytes()).hexdigest()
            record["from"].append(library)
    lines = (f" {json.dumps(name)}: {json.dumps(record)}" for name, record in records.items())
    args.out_file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
