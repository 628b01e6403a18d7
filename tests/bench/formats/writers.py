"""Writes F16 tensors of Llama 3.2 1B's shapes with each format's own library."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import h5py
import numpy as np
import onnx
import safetensors.numpy
import torch
import ztensor.numpy
from numpy.typing import NDArray

type Tensors = dict[str, NDArray[np.float16]]

_HIDDEN, _KEYS, _MLP, _VOCABULARY, _LAYERS = 2048, 512, 8192, 128_256, 16
_LAYER = {
    "input_layernorm": (_HIDDEN,),
    "self_attn.q_proj": (_HIDDEN, _HIDDEN),
    "self_attn.k_proj": (_KEYS, _HIDDEN),
    "self_attn.v_proj": (_KEYS, _HIDDEN),
    "self_attn.o_proj": (_HIDDEN, _HIDDEN),
    "post_attention_layernorm": (_HIDDEN,),
    "mlp.gate_proj": (_MLP, _HIDDEN),
    "mlp.up_proj": (_MLP, _HIDDEN),
    "mlp.down_proj": (_HIDDEN, _MLP),
}


def _shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    yield "model.embed_tokens", (_VOCABULARY, _HIDDEN)
    for layer in range(_LAYERS):
        yield from ((f"model.layers.{layer}.{name}", shape) for name, shape in _LAYER.items())
    yield "model.norm", (_HIDDEN,)
    yield "lm_head", (_VOCABULARY, _HIDDEN)


def model(enough_bytes: float) -> Tensors:
    """The model's tensors in order, until there are enough. Values repeat only after 32 MB."""
    random = np.random.default_rng(1)
    pool = (0.02 * random.standard_normal(16_000_057, np.float32)).astype(np.float16)
    tensors: Tensors = {}
    for name, shape in _shapes():
        if sum(array.nbytes for array in tensors.values()) >= enough_bytes:
            break
        values = np.roll(pool, random.integers(pool.size))
        tensors[f"{name}.weight"] = np.resize(values[: np.prod(shape)], shape).copy()
    return tensors


def write_safetensors(path: Path, tensors: Tensors) -> None:
    safetensors.numpy.save_file(tensors, path)


def write_zt(path: Path, tensors: Tensors) -> None:
    ztensor.numpy.save_file(tensors, path)


def write_gguf(path: Path, tensors: Tensors) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for name, array in tensors.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_pytorch(path: Path, tensors: Tensors) -> None:
    torch.save({name: torch.from_numpy(array) for name, array in tensors.items()}, path)


def write_npz(path: Path, tensors: Tensors) -> None:
    np.savez(path, allow_pickle=False, **tensors)


def write_onnx(path: Path, tensors: Tensors) -> None:
    initializers = [onnx.numpy_helper.from_array(array, name) for name, array in tensors.items()]
    graph = onnx.helper.make_graph([], "llama", [], [], initializers)
    onnx.save(onnx.helper.make_model(graph), path)


def write_hdf5(path: Path, tensors: Tensors, **options: Any) -> None:
    with h5py.File(path, "w") as file:
        for name, array in tensors.items():
            file.create_dataset(name, data=array, **options)
