"""optimum-quanto's state dicts."""

from collections.abc import Iterator

import torch
from optimum.quanto import freeze, qfloat8, qint4, qint8, quantization_map, quantize

from .cases import EXACT, Case, library
from .draw import Draw


def _case(seed: int, name: str, about: str, weights: object, *layers: torch.nn.Module) -> Case:
    model = torch.nn.Sequential(*layers)
    Draw(seed, name).fill(model)
    quantize(model, weights=weights)
    freeze(model)
    writer = library("optimum-quanto", "state_dict")
    oracle = library("optimum-quanto", "dequantize")
    files = {"quantization_map.json": quantization_map(model)}
    case = Case(name, "quanto", about, writer, oracle, files, precision=EXACT)
    state = model.state_dict()
    for number, layer in enumerate(model):
        parts = {key: part for key, part in state.items() if key.startswith(f"{number}.weight.")}
        case.add_quantized(f"{number}.weight", parts, layer.weight.dequantize())
    case.add_plain({key: tensor for key, tensor in state.items() if key not in case.stored})
    return case


def cases(seed: int) -> Iterator[Case]:
    yield _case(seed, "quanto-float8", "A scale for each row.", qfloat8, torch.nn.Linear(32, 9))
    layers = torch.nn.Linear(40, 9), torch.nn.Conv2d(3, 5, 3)
    yield _case(seed, "quanto-int8", "A linear layer and a convolution.", qint8, *layers)
    case = _case(seed, "error-quanto-int4", "", qint4, torch.nn.Linear(256, 4))
    yield case.refused(case.name, "Its groups hide the weight's shape.", "quanto", "shape")
