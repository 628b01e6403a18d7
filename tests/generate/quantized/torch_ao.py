"""torchao's safetensors layout. Its header says which tensors form each weight."""

from collections.abc import Callable, Iterator

import torch
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor, per_tensor_amax_to_scale
from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
from torchao.quantization import (
    Float8Tensor,
    Int8Tensor,
    IntxUnpackedToInt8Tensor,
    MappingType,
    PerRow,
    PerTensor,
)

from .cases import EXACT, Case, library
from .draw import Draw


def _case(seed: int, name: str, about: str, shape: tuple[int, ...], quantize: Callable) -> Case:
    draw = Draw(seed, name)
    weight = quantize(draw.weight(*shape, dtype=torch.float32))
    key = f"{draw.modules[0]}.weight" if len(shape) == 2 else f"{draw.layer}.experts.down_proj"
    plain = draw.bystanders()
    stored, metadata = flatten_tensor_state_dict({key: weight, **plain})
    writer = library("torchao", "flatten_tensor_state_dict")
    oracle = library("torchao", "dequantize")
    case = Case(name, "torchao", about, writer, oracle, {}, metadata=metadata, precision=EXACT)
    case.add_quantized(key, stored, weight.dequantize().float())
    case.add_plain(plain)
    return case


def _nvfp4(weight: torch.Tensor) -> NVFP4Tensor:
    second = per_tensor_amax_to_scale(weight.abs().max())
    return NVFP4Tensor.to_nvfp4(weight, per_tensor_scale=second, is_swizzled_scales=True)


def _smoothed(weight: torch.Tensor) -> Int8Tensor:
    return Int8Tensor.from_hp(weight, PerRow(), act_pre_scale=weight[0].abs())


def cases(seed: int) -> Iterator[Case]:
    asymmetric = {"mapping_type": MappingType.ASYMMETRIC}
    rows = [
        ("float8", "A scale for each row.", (9, 32), Float8Tensor.from_hp),
        (
            "float8-experts",
            "One scale for stacked experts.",
            (3, 5, 32),
            lambda w: Float8Tensor.from_hp(w, granularity=PerTensor()),
        ),
        ("int8", "Zero points.", (9, 40), lambda w: Int8Tensor.from_hp(w, PerRow(), **asymmetric)),
        (
            "intx",
            "3-bit codes in bytes, in groups.",
            (9, 64),
            lambda w: IntxUnpackedToInt8Tensor.from_hp(w, (1, 16), torch.int3, **asymmetric),
        ),
        ("mxfp8", "E8M0 scales.", (9, 96), lambda w: MXTensor.to_mx(w, torch.float8_e4m3fn)),
        (
            "mxfp4",
            "E8M0 scales in tiles.",
            (9, 160),
            lambda w: MXTensor.to_mx(w, torch.float4_e2m1fn_x2, is_swizzled_scales=True),
        ),
        ("nvfp4", "Scales in tiles, and a second scale.", (130, 80), _nvfp4),
    ]
    for name, about, shape, quantize in rows:
        yield _case(seed, f"torchao-{name}", about, shape, quantize)
    case = _case(seed, "error-torchao-smoothed", "", (9, 40), _smoothed)
    yield case.refused(case.name, "A factor for each input lies apart.", "act_pre_scale")
