"""GGUF files with a second factor, written by gguf-py and decoded with it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type

from .cases import EXACT, Case, Json, library
from .draw import Draw

_F8_E4M3 = 43  # gguf-py has no name for it yet

Stored = dict[str, tuple[np.ndarray, int | None]]


def _save(tensors: Stored, pairs: Json, path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in pairs.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (data, ggml_type) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=ggml_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _nvfp4(draw: Draw, *shape: int) -> tuple[np.ndarray, int, np.ndarray]:
    """Random blocks, with scales near the top of E4M3 as a second factor leaves them."""
    count = (*shape[:-1], shape[-1] // 64)
    scales = draw.rng.integers(0x70, 0x7F, (*count, 4), dtype=np.uint8)
    codes = draw.rng.integers(0, 256, (*count, 32), dtype=np.uint8)
    data = np.concatenate([scales, codes], -1).reshape(*shape[:-1], -1)
    return data, Type.NVFP4, gguf.dequantize(data, Type.NVFP4)


def _fp8(draw: Draw, *shape: int) -> tuple[np.ndarray, int, np.ndarray]:
    codes = (1000 * draw.weight(*shape, dtype=torch.float32)).to(torch.float8_e4m3fn)
    return codes.view(torch.int8).numpy(), _F8_E4M3, codes.float().numpy()


def _q8_0(draw: Draw, *shape: int) -> tuple[np.ndarray, int, np.ndarray]:
    data = gguf.quantize(draw.weight(*shape, dtype=torch.float32).numpy(), Type.Q8_0)
    return data, Type.Q8_0, gguf.dequantize(data, Type.Q8_0)


def _case(seed, name, about, blocks, shape, beside=("scale", "input_scale"), pairs=None) -> Case:
    draw = Draw(seed, name)
    module = "blk.0.ffn_up_exps" if len(shape) == 3 else "blk.0.ffn_up"
    data, ggml_type, values = blocks(draw, *shape)
    count = shape[0] if len(shape) == 3 else 1
    factors = {leaf: draw.rng.uniform(1e-5, 1e-4, count).astype(np.float32) for leaf in beside}
    stored: Stored = {f"{module}.weight": (data, ggml_type)}
    stored |= {f"{module}.{leaf}": (factor, None) for leaf, factor in factors.items()}

    oracle = library("gguf", "dequantize")
    case = Case(name, "ggml", about, library("gguf", "GGUFWriter"), oracle, {}, precision=EXACT)
    case.file_name, case.save = "model.gguf", partial(_save, stored, pairs or {})
    scale = factors.pop("scale", np.ones(count, np.float32))
    answer = values * scale.reshape(-1, *[1] * (len(shape) - 1))
    case.add_quantized(f"{module}.weight", {}, torch.from_numpy(answer))
    case.add_plain({f"{module}.{leaf}": torch.from_numpy(part) for leaf, part in factors.items()})
    return case


def cases(seed: int) -> Iterator[Case]:
    yield _case(seed, "gguf-nvfp4", "X.scale multiplies X.weight.", _nvfp4, (5, 128))
    yield _case(seed, "gguf-nvfp4-experts", "A scale for each expert.", _nvfp4, (3, 5, 64))
    yield _case(seed, "gguf-fp8", "ggml's F8_E4M3, with its scale.", _fp8, (9, 40))
    case = _case(
        seed, "gguf-fp8-unit-scale", "A scale of one is left out.", _fp8, (9, 40), ["input_scale"]
    )
    case.quantized.clear()
    yield case

    pairs = {
        "prism.hadamard.block_size": 32,
        "prism.hadamard.weight_names": ["blk.0.ffn_up.weight"],
    }
    case = _case(seed, "error-gguf-rotated", "", _q8_0, (4, 64), [], pairs)
    yield case.refused(case.name, "The metadata says that it is rotated.", "prism.hadamard")
    case = _case(seed, "error-gguf-neighbour", "", _q8_0, (4, 64), ["signs"])
    yield case.refused(case.name, "A tensor that is not known lies beside it.", "ffn_up.signs")
