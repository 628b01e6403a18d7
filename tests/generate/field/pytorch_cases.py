"""PyTorch and NumPy files that hold more than a state dict, or that are very old."""

import pickle
from collections import OrderedDict
from typing import Any

import ml_dtypes
import numpy as np
import torch

from .folder import Fails, Folder, Opens, case
from .libraries import array, described, layer, state_dict, tensors_in, width
from .tar_layout import tar_layout


def _save(f: Folder, saved: object, **options: Any) -> Opens:
    path = f.place("model.pth")
    torch.save(saved, path, **options)
    return Opens(tensors_in(torch.load(path, weights_only=False)), path.name)


def _save_module(f: Folder, model: torch.nn.Module) -> Opens:
    for parameter in model.parameters():
        parameter.data.copy_(torch.from_numpy(array(f, *parameter.shape)))
    path = f.place("model.pt")
    torch.save(model, path)
    return Opens(described(torch.load(path, weights_only=False).state_dict()), path.name)


def _save_tar(f: Folder, saved: object) -> Opens:
    path = f.place("resnet.pth")
    path.write_bytes(tar_layout(saved))
    return Opens(tensors_in(torch.load(path, weights_only=False)), path.name)


def _nested_arrays(f: Folder) -> object:
    return {
        "params": {"dense": layer(f, "fc"), "depth": 2},
        "layouts": [
            np.asfortranarray(array(f, 3, width(f))),
            array(f, 2, 3, 4).transpose(1, 2, 0),
            (array(f, width(f), 2, dtype=">f8"), "a note"),
        ],
        "dtypes": {
            "bfloat16": array(f, width(f), dtype=ml_dtypes.bfloat16),
            "complex": array(f, width(f), dtype=">c8"),
            "mask": array(f, width(f)) > 0,
        },
        "no_dimensions": np.array(7),
        "empty": array(f, 0, 3),
        "scalar": np.float32(0.5),
        "tensor": torch.from_numpy(array(f, width(f))),
    }


@case
def state_dict_of_numpy_arrays(f: Folder) -> Opens:
    """Weights ported from another framework went into torch.save as NumPy arrays."""
    return _save(f, layer(f, "conv1") | layer(f, "fc"))


@case
def nested_numpy_arrays(f: Folder) -> Opens:
    """Arrays of every order and several dtypes, in nested containers, beside a NumPy scalar."""
    return _save(f, _nested_arrays(f))


@case
def nested_numpy_arrays_protocol_5(f: Folder) -> Opens:
    """The same in pickle protocol 5, which keeps any order of axes, and not in a zip."""
    return _save(f, _nested_arrays(f), pickle_protocol=5, _use_new_zipfile_serialization=False)


@case
def numpy_array_on_its_own(f: Folder) -> Opens:
    """torch.save(array)."""
    return _save(f, array(f, width(f), 2))


@case
def module_on_its_own(f: Folder) -> Opens:
    """torch.save(model), with parameters and buffers in nested modules."""
    size = width(f)
    block = torch.nn.Sequential(torch.nn.BatchNorm1d(size), torch.nn.ReLU())
    return _save_module(f, torch.nn.Sequential(torch.nn.Linear(width(f), size), block))


@case
def module_with_more_than_its_state(f: Folder) -> Opens:
    """An LSTM repeats its parameters in a list. A cache and a mask are listed beside the state."""
    shared = torch.nn.Linear(2, width(f), bias=False)
    model = torch.nn.ModuleDict({"rnn": torch.nn.LSTM(2, 2), "first": shared, "again": shared})
    model.register_buffer("cache", torch.ones(3), persistent=False)
    shared.mask = torch.zeros(2)
    state = _save_module(f, model)
    others = {"cache": model.cache, "first.mask": shared.mask, "again.mask": shared.mask}
    return Opens({**state.tensors, **described(others)}, state.path)


@case
def first_release_layout(f: Folder) -> Opens:
    """A .pth that is a tar archive, as the oldest published ResNet weights are."""
    return _save_tar(f, OrderedDict(state_dict(f)))


@case
def first_release_views(f: Folder) -> Opens:
    """A tar archive with a parameter, a transposed tensor and a view of a storage."""

    class Parameter:
        """Pickles as a parameter did then: as a call of its class."""

        def __reduce__(self) -> tuple[Any, ...]:
            return torch.nn.Parameter, (torch.from_numpy(array(f, width(f))),)

    table = torch.from_numpy(array(f, 5, width(f)))
    return _save_tar(f, {"net": {"bias": Parameter(), "views": [table.T, table[2:]]}, "epoch": 3})


@case
def first_release_cut(f: Folder) -> Fails:
    """A tar archive that ends inside its storages."""
    content = tar_layout(state_dict(f))
    f.write("resnet.pth", content[: content.rindex(pickle.dumps([], protocol=2)) - 9])
    return Fails(["resnet.pth", "truncated"], "resnet.pth")


@case
def npz_with_bfloat16(f: Folder) -> Opens:
    """An .npz of BF16 weights, which NumPy records as two untyped bytes each."""
    weight = array(f, width(f), 8, dtype=ml_dtypes.bfloat16)
    norm = array(f, 8)
    np.savez(f.place("weights.npz"), weight=weight, norm=norm)
    return Opens(described({"weight": weight, "norm": norm}), "weights.npz")
