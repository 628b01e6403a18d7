"""ComfyUI's formats, quantised and decoded by comfy-kitchen, and marked as ComfyUI marks them."""

import json
from collections.abc import Iterator

import torch
from comfy_kitchen.backends.eager import quantization as kitchen

from .cases import EXACT, Case, Json, Tensors, library, prefixed
from .draw import Draw

_PREFIX = "model.diffusion_model."
_MODULE = "double_blocks.0.img_mlp.0"

Quantized = tuple[Tensors, torch.Tensor]


def _nvfp4(weight: torch.Tensor) -> Quantized:
    second = weight.abs().max() / (448 * 6)
    codes, scales = kitchen.quantize_nvfp4(weight, second, pad_16x=True)
    parts = {"weight": codes, "weight_scale": scales, "weight_scale_2": second}
    return parts, kitchen.dequantize_nvfp4(codes, second, scales, torch.float32)


def _mxfp8(weight: torch.Tensor) -> Quantized:
    codes, scales = kitchen.quantize_mxfp8(weight, pad_32x=True)
    parts = {"weight": codes, "weight_scale": scales.view(torch.uint8)}
    return parts, kitchen.dequantize_mxfp8(codes, scales, torch.float32)


def _fp8(weight: torch.Tensor, dtype: torch.dtype, scale_name: str = "weight_scale") -> Quantized:
    scale = weight.abs().max() / torch.finfo(dtype).max
    codes = kitchen.quantize_per_tensor_fp8(weight, scale, dtype)
    answer = kitchen.dequantize_per_tensor_fp8(codes, scale, torch.float32)
    return {"weight": codes, scale_name: scale}, answer


def _int8(weight: torch.Tensor) -> Quantized:
    codes, scale = kitchen.quantize_int8_tensorwise(weight)
    return {"weight": codes, "weight_scale": scale}, kitchen.dequantize_int8_simple(codes, scale)


def _convrot(weight: torch.Tensor, group: int) -> Quantized:
    codes, scales = kitchen.quantize_int8_convrot_weight(weight, group)
    answer = kitchen.dequantize_int8_convrot_weight(codes, scales, group)
    return {"weight": codes, "weight_scale": scales}, answer


def _case(name: str, about: str, weight: torch.Tensor, quantized: Quantized, scheme: str) -> Case:
    writer = library("comfy-kitchen", "the eager back end")
    case = Case(name, scheme, about, writer, writer, {}, precision=EXACT)
    case.file_name = "painter.safetensors"
    parts, answer = quantized
    module = _PREFIX + _MODULE
    rows, columns = weight.shape
    case.add_quantized(f"{module}.weight", prefixed(module, parts), answer[:rows, :columns])
    case.add_plain({f"{module}.bias": weight[:, 0].bfloat16()})
    return case


def _in_header(case: Case, settings: Json, module: str = _PREFIX + _MODULE) -> Case:
    layers = {"format_version": "1.0", "layers": {module: settings}}
    case.metadata = {"_quantization_metadata": json.dumps(layers)}
    return case


def _in_marker(case: Case, settings: Json) -> Case:
    marker = torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)
    case.stored[f"{_PREFIX}{_MODULE}.comfy_quant"] = marker
    return case


def cases(seed: int) -> Iterator[Case]:
    def make(name, about, shape, quantize, scheme="comfyui"):
        weight = Draw(seed, name).weight(*shape, dtype=torch.float32)
        return _case(name, about, weight, quantize(weight), scheme)

    about = "ModelOpt's names and shapes, but other orders of nibbles and scales."
    nvfp4 = _in_header(make("comfy-nvfp4", about, (128, 64), _nvfp4), {"format": "nvfp4"})
    yield nvfp4
    about = "Padded rows, which the bias shows, and scales in several padded tiles."
    yield _in_marker(make("comfy-nvfp4-padded", about, (140, 80), _nvfp4), {"format": "nvfp4"})
    about = "The header leaves out the prefix of the names."
    yield _in_header(make("comfy-mxfp8", about, (32, 160), _mxfp8), {"format": "mxfp8"}, _MODULE)
    case = make("comfy-fp8", "E5M2 codes.", (9, 40), lambda w: _fp8(w, torch.float8_e5m2))
    yield _in_marker(case, {"format": "float8_e5m2", "full_precision_matrix_mult": True})
    int8 = make("comfy-int8", "One scale.", (9, 40), _int8)
    yield _in_marker(int8, {"format": "int8_tensorwise"})
    case = make("comfy-int8-convrot", "Rotated groups.", (9, 192), lambda w: _convrot(w, 64))
    case.precision = {"exact": False, "tolerance": 1e-6}
    yield _in_marker(case, {"format": "int8_tensorwise", "convrot": True, "convrot_groupsize": 64})

    def scaled(weight):
        return _fp8(weight, torch.float8_e4m3fn, "scale_weight")

    about = "The older fp8_scaled files have scale_weight, and an empty marker."
    case = make("comfy-scaled-fp8", about, (9, 40), scaled, "fp8")
    case.stored[f"{_PREFIX}scaled_fp8"] = torch.zeros(0, dtype=torch.float8_e4m3fn)
    case.add_plain({f"{_PREFIX}{_MODULE}.scale_input": torch.ones(())})
    yield case

    case = make("error-comfy-format", "", (9, 40), _int8)
    case = _in_marker(case, {"format": "convrot_w4a4"})
    yield case.refused(case.name, "A format that is not known.", "convrot_w4a4")
    case = nvfp4.refused("error-comfy-unmarked", "Its header is lost.", "ComfyUI", "ModelOpt")
    case.metadata = {"format": "pt"}
    yield case
