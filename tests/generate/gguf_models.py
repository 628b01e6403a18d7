"""Tiny models, and what llama.cpp's converter and quantiser make of them.

Command line: python -m generate.gguf_models OUT_DIR --llama-cpp PREFIX --sources LLAMA_CPP_SOURCES
"""

import argparse
import hashlib
import importlib
import json
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from .tiny_models import MODELS, TinyModel

RECIPES = ["q8_0", "q4_0", "q5_0", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m", "q6_k"]
_LAYERS = 16


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _tensors(path: Path) -> dict[str, str]:
    """Each tensor's type and digest. Rope factors are computed, so their values are given."""
    found = {}
    for tensor in importlib.import_module("gguf").GGUFReader(path).tensors:
        is_computed = tensor.name == "rope_freqs.weight"
        rounded = " ".join(f"{value:.3f}" for value in tensor.data) if is_computed else None
        found[tensor.name] = (
            f"{tensor.tensor_type.name} {rounded or _digest(tensor.data.tobytes())}"
        )
    return found


def _metadata(path: Path) -> dict[str, Any]:
    """A long list is given as the digest of its JSON."""
    found = {}
    for key, field in importlib.import_module("gguf").GGUFReader(path).fields.items():
        value = field.contents()
        if isinstance(value, list):
            value = _digest(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())
        if not key.startswith("GGUF."):
            found[key] = value
    return found


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=0) + "\n")


def _write_model(model: TinyModel, folder: Path, sources: Path, scratch: Path) -> None:
    model.write(folder)
    converted = scratch / f"{model.name}.gguf"
    arguments = ["convert", str(folder), "--outtype", "bf16", "--outfile", str(converted)]
    # The converter knows a splitting only by the hash of a published vocabulary's tokens.
    splitting = mock.patch(
        "conversion.base.TextModel.get_vocab_base_pre", lambda *_: model.tokenizer
    )
    with splitting, mock.patch.object(sys, "argv", arguments):
        runpy.run_path(str(sources / "convert_hf_to_gguf.py"), run_name="__main__")
    expected = {"metadata": _metadata(converted), "tensors": _tensors(converted)}
    _write_json(folder.with_suffix(".json"), expected)


def _awkward_rows(random: np.random.Generator, columns: int) -> list[np.ndarray]:
    """Rows that reach the corners of the encoders."""
    normal = random.normal(size=columns)
    return [
        np.zeros(columns),
        np.repeat(random.normal(size=columns // 32), 32),
        random.integers(-2, 3, columns),
        np.abs(normal),
        -np.abs(normal) - 3,
        normal * (random.random(columns) < 0.03),
        normal * np.repeat(10.0 ** random.uniform(-9, 2, columns // 16), 16),
        normal * 1e-7,
    ]


def _write_recipe_source(path: Path) -> None:
    """It has the names and the settings that recipes look at. Its shapes are not a model's."""
    gguf = importlib.import_module("gguf")
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(128)
    writer.add_embedding_length(256)
    writer.add_feed_forward_length(256)
    writer.add_block_count(_LAYERS)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_int8("test.i8", -3)
    writer.add_uint16("test.u16", 3)
    writer.add_int64("test.i64", 3)
    writer.add_float64("test.f64", 0.5)
    tensors = {
        "token_embd": np.stack(_awkward_rows(random, 256)),
        "output": np.stack(_awkward_rows(random, 256)),
        "output_norm": random.normal(size=256),
        "blk.0.attn_q": np.stack(_awkward_rows(random, 96)),
        "blk.0.ffn_gate_inp": random.normal(size=(2, 256)),
    }
    for layer in range(_LAYERS):
        tensors[f"blk.{layer}.attn_v"] = random.normal(size=(2, 256))
        tensors[f"blk.{layer}.ffn_down"] = random.standard_t(3, size=(2, 32 if layer % 2 else 256))
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--llama-cpp", type=Path, required=True)
    parser.add_argument("--sources", type=Path, required=True)
    arguments = parser.parse_args()
    # The converter needs the gguf package that lies beside it, so nothing may import another first.
    sys.path[:0] = [str(arguments.sources), str(arguments.sources / "gguf-py")]
    tools = importlib.import_module("generate.llama_cpp").Tools(arguments.llama_cpp)

    shutil.rmtree(arguments.out, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        for model in MODELS:
            if model.is_fixture:
                _write_model(model, arguments.out / model.name, arguments.sources, Path(scratch))
        source = arguments.out / "recipes.gguf"
        _write_recipe_source(source)
        expected = {}
        for recipe in RECIPES:
            quantized = Path(scratch, f"{recipe}.gguf")
            tools.run("quantize", source, quantized, recipe)
            file_type = _metadata(quantized)["general.file_type"]
            expected[recipe] = {"file_type": file_type, "tensors": _tensors(quantized)}
        _write_json(arguments.out / "recipes.json", expected)


if __name__ == "__main__":
    main()
