"""Folders whose config.json names the weights, by its key transformers_weights."""

import json

import torch
from safetensors.torch import load_file, save_file
from transformers import BertConfig, BertModel

from .files import INDEX, SINGLE
from .folder import Fails, Folder, Opens, case
from .libraries import array, described, width


def _save_bert(f: Folder, max_shard_size: str = "1GB") -> None:
    config = BertConfig(
        vocab_size=16,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=width(f),
        max_position_embeddings=8,
    )
    model = BertModel(config, add_pooling_layer=False)
    for parameter in model.parameters():
        parameter.data = torch.from_numpy(array(f, *parameter.shape))
    model.save_pretrained(f.root, max_shard_size=max_shard_size)
    for path in f.root.iterdir():
        path.chmod(0o644)


def _name_weights(f: Folder, name: str) -> None:
    config = json.loads(f.place("config.json").read_text())
    f.write("config.json", json.dumps(config | {"transformers_weights": name}, indent=2) + "\n")


def _loaded_by_transformers(f: Folder) -> Opens:
    return Opens(described(BertModel.from_pretrained(f.root, add_pooling_layer=False).state_dict()))


@case
def config_names_the_weights(f: Folder) -> Opens:
    """The config names another file than model.safetensors, which is for another library."""
    _save_bert(f)
    f.place(SINGLE).rename(f.place("tuned.safetensors"))
    tuned = load_file(f.place("tuned.safetensors"))
    others = {name: torch.from_numpy(array(f, *tensor.shape)) for name, tensor in tuned.items()}
    save_file(others, f.place(SINGLE))
    f.place(SINGLE).chmod(0o644)
    _name_weights(f, "tuned.safetensors")
    return _loaded_by_transformers(f)


@case
def config_names_an_index(f: Folder) -> Opens:
    """The config names an index, and model.safetensors holds other tensors."""
    _save_bert(f, max_shard_size="2KB")
    f.place(INDEX).rename(f.place("tuned.safetensors.index.json"))
    f.single()
    _name_weights(f, "tuned.safetensors.index.json")
    return _loaded_by_transformers(f)


@case
def config_names_weights_below(f: Folder) -> Opens:
    """The config names a file in a subfolder, and its own folder has no weights."""
    _save_bert(f)
    f.place(SINGLE).rename(f.place("weights/tuned.safetensors"))
    _name_weights(f, "weights/tuned.safetensors")
    return _loaded_by_transformers(f)


@case
def config_names_absent_weights(f: Folder) -> Fails:
    """The file that the config names was not downloaded, and model.safetensors was."""
    f.single()
    f.write("config.json", '{"transformers_weights": "tuned.safetensors"}\n')
    return Fails(["transformers_weights", "tuned.safetensors"], kind="MissingFile")


@case
def config_names_weights_above(f: Folder) -> Fails:
    """The config names a sound file that lies outside its folder."""
    f.single("private.safetensors")
    f.single(f"model/{SINGLE}")
    f.write("model/config.json", '{"transformers_weights": "../private.safetensors"}\n')
    return Fails(["transformers_weights", "outside"], "model")
