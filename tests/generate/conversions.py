"""Writes models whose conversion to a folder has more to keep than their tensors.

Usage: python -m generate.conversions OUT_DIR --seed N

Each OUT_DIR/<case>/ holds the folder `model`, the weights that its library gives for it in
`expected.safetensors`, and a case.json:

  about     What the case exercises.
  cast      The dtype to cast to, or null.
  weights   The name that the converted weights must have.
  copied    The files that the converted folder must hold unchanged.
"""

import argparse
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import BertConfig, BertModel

type Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Case:
    expected: Tensors
    copied: Sequence[str]
    weights: str = "model.safetensors"
    cast: str | None = None


def write_json(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2) + "\n")


def save_bert(model: Path) -> Tensors:
    config = BertConfig(
        vocab_size=16,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=8,
    )
    BertModel(config).save_pretrained(model)
    return load_file(model / "model.safetensors")


def cast_of_nf4_model(model: Path) -> Case:
    """A cast must not round the scales or the code book of a bitsandbytes model."""
    name = "model.layers.0.self_attn.o_proj.weight"
    codes, state = quantize_4bit(torch.randn(8, 64), quant_type="nf4")
    parts = {f"{name}.{key}": part for key, part in state.as_dict(packed=True).items()}
    norm = {"model.norm.weight": torch.randn(64).to(torch.bfloat16)}
    settings = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    write_json(model / "config.json", {"quantization_config": settings})
    save_file({name: codes} | parts | norm, model / "model.safetensors", {"format": "pt"})
    return Case({name: dequantize_4bit(codes, state)} | norm, ["config.json"], cast="BF16")


def embedder_with_dense_module(model: Path) -> Case:
    """sentence-transformers keeps the pooling and the last layer in subfolders."""
    tensors = save_bert(model)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}
    modules = [
        {
            "idx": index,
            "name": str(index),
            "path": path,
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, (kind, path) in enumerate(paths.items())
    ]
    write_json(model / "modules.json", modules)
    pooling = {"word_embedding_dimension": 8, "pooling_mode_mean_tokens": True}
    write_json(model / "1_Pooling/config.json", pooling)
    write_json(model / "2_Dense/config.json", {"in_features": 8, "out_features": 4, "bias": False})
    save_file({"linear.weight": torch.randn(4, 8)}, model / "2_Dense/model.safetensors")
    in_subfolders = ["1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors"]
    return Case(tensors, ["config.json", "modules.json", *in_subfolders])


def projector_beside_the_model(model: Path) -> Case:
    """A reranker's head lies in a file that the index does not name."""
    tensors = save_bert(model)
    index = {"weight_map": dict.fromkeys(tensors, "model.safetensors")}
    write_json(model / "model.safetensors.index.json", index)
    save_file({"linear.weight": torch.randn(4, 8)}, model / "projector.safetensors")
    return Case(tensors, ["config.json", "projector.safetensors"])


def adapter_from_pickle_to_folder(model: Path) -> Case:
    """PEFT looks only for weights that are called adapter_model."""
    base = torch.nn.Sequential(torch.nn.Linear(8, 4))
    adapted = get_peft_model(base, LoraConfig(r=2, target_modules=["0"], init_lora_weights=False))
    adapted.save_pretrained(model, safe_serialization=False)
    (model / "README.md").unlink()
    tensors = torch.load(model / "adapter_model.bin")
    return Case(tensors, ["adapter_config.json"], weights="adapter_model.safetensors")


CASES: list[Callable[[Path], Case]] = [
    cast_of_nf4_model,
    embedder_with_dense_module,
    projector_beside_the_model,
    adapter_from_pickle_to_folder,
]


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the cases of conversions to a folder.")
    parser.add_argument("out_dir", type=Path, help="case folders already there are replaced")
    parser.add_argument("--seed", type=int, default=1, help="varies the values")
    arguments = parser.parse_args()
    for build in CASES:
        folder = arguments.out_dir / build.__name__.replace("_", "-")
        shutil.rmtree(folder, ignore_errors=True)
        torch.manual_seed(arguments.seed)
        case = build(folder / "model")
        save_file(case.expected, folder / "expected.safetensors")
        record = {"cast": case.cast, "weights": case.weights, "copied": case.copied}
        write_json(folder / "case.json", {"about": build.__doc__} | record)
        for file in filter(Path.is_file, folder.rglob("*")):
            file.chmod(0o644)  # safetensors creates files that only their owner can read.


if __name__ == "__main__":
    main()
