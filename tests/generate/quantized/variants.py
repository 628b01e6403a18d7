"""The first families' layouts, as other writers name, place or describe them."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from transformers import BitsAndBytesConfig

from . import awq_gemm, bnb, compressed, gptq
from .cases import BUT_FOR_ZEROS, EXACT, Case, Json, library, prefixed
from .draw import Draw, config_file, linear
from .imports import bare_package

bare_package("auto_round")
vars(bare_package("auto_round.utils")).update(get_packing_device=torch.device)

from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp  # noqa: E402
from gptqmodel.nn_modules.qlinear.fp8 import TorchFP8Linear, quantize_fp8_weight  # noqa: E402

_AWQ = {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm", "zero_point": True}
_GPT2 = {"model_type": "gpt2"}
_CONV1D = "transformer.h.0.attn.c_attn"


def _awq(seed: int, name: str, about: str, files: dict[str, Json], module: str = "") -> Case:
    draw = Draw(seed, name)
    module = module or draw.modules[0]
    parts = awq_gemm.quantize(draw.weight(32, 64, dtype=torch.float16), 32)
    answer = awq_gemm.dequantize_gemm(
        parts["qweight"], parts["qzeros"], parts["scales"].float(), 4, 32
    )
    oracle = library("autoawq", "dequantize_gemm")
    case = Case(
        name, "awq", about, library("autoawq", "WQLinear_GEMM"), oracle, files, precision=EXACT
    )
    case.add_quantized(f"{module}.weight", prefixed(module, parts), answer.T)
    return case


def _as_conv1d(case: Case) -> Case:
    """transformers transposes a Conv1D before it quantises it."""
    case.expected[f"{_CONV1D}.weight"] = case.expected[f"{_CONV1D}.weight"].T
    return case


def _awq_cases(seed: int) -> Iterator[Case]:
    files = {
        "config.json": {"model_type": "internvl_chat", "llm_config": {"quantization_config": _AWQ}}
    }
    yield _awq(seed, "awq-llm-config", "The settings lie under llm_config.", files)
    settings = {"zero_point": True, "q_group_size": 32, "w_bit": 4, "version": "GEMM"}
    files = {"config.json": {"model_type": "llama"}, "quant_config.json": settings}
    yield _awq(seed, "awq-early", "Only quant_config.json, under AutoAWQ's names.", files)
    settings = {"quant_method": "auto-round", "packing_format": "auto_round:auto_awq", "sym": False}
    files = config_file(settings | {"bits": 4, "group_size": 32, "data_type": "int"})
    yield _awq(seed, "awq-auto-round", "AutoRound's name for this layout.", files)
    yield _as_conv1d(_awq(seed, "awq-conv1d", "GPT-2.", config_file(_AWQ, _GPT2), _CONV1D))

    mlp, about = "gpt_neox.layers.0.mlp", "act.scales divides the inputs of the next weight."
    case = _awq(seed, "awq-scaled-activation", about, config_file(_AWQ), f"{mlp}.dense_4h_to_h")
    divisors = case.stored[f"{mlp}.act.scales"] = (
        1 + Draw(seed, case.name).weight(64).abs().half() * 20
    )
    case.expected[f"{mlp}.dense_4h_to_h.weight"] /= divisors.float()
    yield case


def _gptq(
    seed: int, name: str, about: str, base: Json | None = None, module: str = "", **more
) -> Case:
    draw = Draw(seed, name)
    config = gptq.configure(4, 32, **more)
    case = replace(gptq.start(name, about, config, base), precision=EXACT)
    gptq.add(
        case, module or draw.modules[0], draw.weight(16, 64, dtype=torch.float16), config, draw
    )
    return case


def _auto_round(seed: int, name: str, packing: str, kernels: object, symmetric: bool) -> Case:
    draw = Draw(seed, name)
    settings = {"quant_method": "auto-round", "packing_format": packing, "data_type": "int"}
    settings |= {"bits": 4, "group_size": 32, "sym": symmetric, "iters": 200}
    settings["extra_config"] = {
        draw.modules[1]: {"bits": 8},
        "lm_head": {"bits": 16, "data_type": "float"},
    }
    writer = library("auto-round", "QuantLinear")
    case = Case(name, "gptq", f"AutoRound's {packing}.", writer, writer, config_file(settings))
    for module, bits in zip(draw.modules, (4, 8), strict=False):
        weight = draw.weight(32, 64, dtype=torch.float16)
        scales = weight.float().unflatten(1, (-1, 32)).abs().amax(2) / 2 ** (bits - 1)
        spread = 0 if symmetric else 3
        zeros = 2 ** (bits - 1) + torch.from_numpy(
            draw.rng.integers(-spread, spread + 1, scales.shape)
        )
        layer = kernels.QuantLinear(bits, 32, 64, 32, False)
        layer.device = "cpu"
        layer.pack(linear(weight), scales, zeros, device="cpu")
        parts = dict(layer.state_dict())
        layer.scales = layer.scales.float()
        case.add_quantized(f"{module}.weight", prefixed(module, parts), layer(torch.eye(64)).T)
    return replace(case, precision=BUT_FOR_ZEROS)


def _gptq_cases(seed: int) -> Iterator[Case]:
    yield _as_conv1d(_gptq(seed, "gptq-conv1d", "GPT-2.", _GPT2, _CONV1D))
    for name, stored, said in (("eight", "gptq_v2", "gptq"), ("seven", "gptq", "gptq_v2")):
        about = f"Symmetric zero points as {stored} stores them, though the config says {said}."
        case = _gptq(seed, f"gptq-symmetric-{name}", about, format=gptq.FORMAT(stored))
        settings = case.files.pop("quantize_config.json") | {
            "format": said,
            "checkpoint_format": said,
        }
        yield replace(case, files=config_file(settings))
    yield _auto_round(seed, "gptq-auto-round", "auto_round:auto_gptq", qlinear_torch_zp, True)
    yield _auto_round(seed, "gptq-auto-round-asym", "auto_round", qlinear_torch, False)

    case = _gptq(seed, "error-gptq-rotated", "")
    case.files["quantize_config.json"]["rotation"] = "hadamard"
    yield case.refused(
        case.name, "Only quantize_config.json says so.", "rotation", "quantize_config.json"
    )


def _gptqmodel_fp8(seed: int, method: str, block: tuple[int, int] | None = None) -> Case:
    name = f"fp8-gptqmodel-{method}"
    draw = Draw(seed, name)
    codes, scales = quantize_fp8_weight(
        draw.weight(32, 64), weight_scale_method=method, weight_block_size=block
    )
    own = {
        "weight_scale_method": method,
        "weight_block_size": block,
        "weight_scale_semantics": "inverse",
    }
    layer = TorchFP8Linear(8, -1, True, False, 64, 32, **own)
    layer.weight, layer.weight_scale_inv = codes, scales
    settings = {"quant_method": "fp8", "method": "fp8", "bits": 8, "format": "float8_e4m3fn", **own}
    writer = library("gptqmodel", "quantize_fp8_weight")
    oracle = library("gptqmodel", "TorchFP8Linear.dequantize_weight")
    case = Case(
        name,
        "fp8",
        "Its weight_scale_inv divides.",
        writer,
        oracle,
        config_file(settings),
        precision=EXACT,
    )
    parts = prefixed(draw.modules[0], {"weight": codes, "weight_scale_inv": scales})
    case.add_quantized(
        f"{draw.modules[0]}.weight", parts, layer.dequantize_weight(dtype=torch.float32).T
    )
    return case


def _by_torch(name: str, about: str, files: dict[str, Json]) -> Case:
    """For a writer whose own decoder needs a GPU."""
    return Case(
        name, "fp8", about, library("torch", "to"), library("torch", "mul"), files, precision=EXACT
    )


def _fp8_cases(seed: int) -> Iterator[Case]:
    yield _gptqmodel_fp8(seed, "row")
    yield _gptqmodel_fp8(seed, "block", (8, 16))

    draw = Draw(seed, "fp8-mistral")
    files = {
        "params.json": {
            "dim": 32,
            "quantization": {"qformat_weight": "fp8_e4m3", "qscheme_act": "TENSOR"},
        }
    }
    case = _by_torch("fp8-mistral", "Mistral's params.json and qscale_weight.", files)
    module, scale = "layers.0.attention.wq", draw.scalar().bfloat16() / 100
    codes = (draw.weight(9, 32) / scale).clamp(-448, 448).to(torch.float8_e4m3fn)
    parts = prefixed(module, {"weight": codes, "qscale_weight": scale})
    case.add_quantized(f"{module}.weight", parts, codes.float() * scale.float())
    case.add_plain({f"{module}.qscale_act": draw.scalar().bfloat16()})
    yield replace(case, file_name="consolidated.safetensors")

    about = "Square experts, whose scales look like those of rows and belong to the columns."
    case = _by_torch("fp8-fbgemm-experts", about, config_file({"quant_method": "fbgemm_fp8"}))
    name, weight = "model.layers.0.feed_forward.experts.down_proj", draw.weight(2, 16, 16).float()
    scales = weight.abs().amax(1, keepdim=True) / 448
    codes = (weight / scales).to(torch.float8_e4m3fn)
    case.add_quantized(name, {name: codes, f"{name}_scale": scales.mT}, codes.float() * scales)
    yield case


def _bnb_conv1d(seed: int) -> Case:
    files = config_file(BitsAndBytesConfig(load_in_4bit=True).to_dict(), _GPT2)
    writer, oracle = (
        library("bitsandbytes", "Linear4bit"),
        library("bitsandbytes", "dequantize_4bit"),
    )
    case = Case("bnb-conv1d", "bitsandbytes", "GPT-2.", writer, oracle, files, precision=EXACT)
    parts = bnb.quantize(Draw(seed, case.name).weight(24, 64), "nf4", False, 64)
    case.add_quantized(f"{_CONV1D}.weight", prefixed(_CONV1D, parts), bnb.dequantize(parts))
    return _as_conv1d(case)


def _compressed_cases(seed: int) -> Iterator[Case]:
    case = compressed.single(seed, "ct-mxfp8", "E8M0 scales.", [compressed.preset("MXFP8")])
    yield replace(case, precision=EXACT)
    about = "Early releases wrote compression_config, and zero points for symmetric weights."
    case = compressed.single(seed, "ct-early", about, [compressed.preset("W8A8")])
    config, module = case.files["config.json"], case.first_module()
    config["compression_config"] = config.pop("quantization_config")
    case.stored[f"{module}.weight_zero_point"] = 0 * case.stored[f"{module}.weight_scale"].to(
        torch.int8
    )
    yield replace(case, precision=EXACT)


def cases(seed: int) -> Iterator[Case]:
    yield from _awq_cases(seed)
    yield from _gptq_cases(seed)
    yield from _fp8_cases(seed)
    yield _bnb_conv1d(seed)
    yield from _compressed_cases(seed)
