"""ModelOpt's other algorithms, its fused experts, and the exports that cannot be told apart."""

import json
from collections.abc import Iterator
from dataclasses import replace

import modelopt.torch.quantization as mtq
import torch
from modelopt.torch.export.diffusers_utils import swizzle_nvfp4_scales
from modelopt.torch.quantization.qtensor import NVFP4QTensor

from .cases import BUT_FOR_ZEROS, Case, Tensors, library, prefixed
from .draw import Draw, config_file
from .model_opt import exported

_NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4"}


def _nvfp4(weight: torch.Tensor) -> tuple[Tensors, torch.Tensor]:
    packed, scales, second = NVFP4QTensor.quantize(weight, 16)
    answer = packed.dequantize(scale=scales, double_scale=second, block_sizes={-1: 16})
    return {
        "weight": packed._quantized_data,
        "weight_scale": scales,
        "weight_scale_2": second,
    }, answer


def _start(name: str, about: str, settings: dict = _NVFP4) -> Case:
    writer = library("nvidia-modelopt", "NVFP4QTensor")
    return Case(
        name, "modelopt", about, writer, writer, config_file(settings), precision=BUT_FOR_ZEROS
    )


def _one_weight(seed: int, name: str, module: str, settings: dict = _NVFP4) -> Case:
    case = _start(name, "", settings)
    parts, answer = _nvfp4(Draw(seed, name).weight(128, 64, dtype=torch.float32))
    case.add_quantized(f"{module}.weight", prefixed(module, parts), answer)
    return case


def _experts(seed: int) -> Case:
    """The exporter transposes such experts, quantises them, and transposes the parts back."""
    case = _start("modelopt-fused-experts", "Experts that are inputs by outputs, as in Llama 4.")
    parts, answer = _nvfp4(Draw(seed, case.name).weight(2, 9, 48, dtype=torch.float32))
    name = "model.layers.0.feed_forward.experts.gate_up_proj"
    stored = {name: parts["weight"].mT, f"{name}_weight_scale": parts["weight_scale"].mT}
    case.add_quantized(
        name, stored | {f"{name}_weight_scale_2": parts["weight_scale_2"]}, answer.mT
    )
    case.add_plain({f"{name}_input_scale": torch.ones(())})
    return case


def cases(seed: int) -> Iterator[Case]:
    blocks = {
        "quantizer_name": "*_proj.weight_quantizer",
        "cfg": {"num_bits": (4, 3), "block_sizes": {-1: 8, -2: 8}},
    }
    in_blocks = mtq.FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG
    recipes = {
        "nvfp4-weights-only": (
            "W4A16_NVFP4 stores its weights as NVFP4 does.",
            mtq.W4A16_NVFP4_CFG,
        ),
        "fp8-blocks": ("FP8_PB_WO.", in_blocks | {"quant_cfg": [*in_blocks["quant_cfg"], blocks]}),
        "mxfp8": ("E8M0 scales.", mtq.MXFP8_DEFAULT_CFG),
        "mxfp4": ("E8M0 scales, and no second scale.", mtq.MXFP4_DEFAULT_CFG),
        "int8": ("W8A16.", mtq.INT8_WEIGHT_ONLY_CFG),
    }
    for name, (about, recipe) in recipes.items():
        yield replace(
            exported(seed, f"modelopt-{name}", about, recipe, widths=[64]), precision=BUT_FOR_ZEROS
        )
    yield _experts(seed)

    case = _one_weight(seed, "error-modelopt-tiled", "blocks.0.attn.to_q")
    case.stored = swizzle_nvfp4_scales(case.stored)
    case.metadata = {"quantization_config": json.dumps(_NVFP4)}
    yield case.refused(
        case.name, "Only the header hints that the scales are in tiles.", "enable_swizzle_layout"
    )
    settings = _NVFP4 | {"config_groups": {"group_0": {"targets": ["Conv3d"]}}}
    case = _one_weight(seed, "error-modelopt-convolution", "decoder.resample.1", settings)
    yield case.refused(case.name, "A convolution is stored flat.", "convolution")
