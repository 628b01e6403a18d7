"""ONNX models as onnxruntime's quantisers write them."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization as ort
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from .cases import EXACT, Case, library
from .draw import Draw

Arrays = dict[str, np.ndarray]


def _model(draw: Draw, operator: str, shapes: dict[str, tuple[int, ...]], x: list[int]):
    """One node, which takes `x` and initializers of these shapes."""
    weights = [
        numpy_helper.from_array(draw.weight(*shape, dtype=torch.float32).numpy(), name)
        for name, shape in shapes.items()
    ]
    is_gather = operator == "Gather"
    node = helper.make_node(
        operator, [*shapes, "x"] if is_gather else ["x", *shapes], ["y"], "node"
    )
    given = helper.make_tensor_value_info(
        "x", TensorProto.INT64 if is_gather else TensorProto.FLOAT, x
    )
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "toy", [given], [result], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def _through_a_file(quantize: Callable, model: onnx.ModelProto, *more, **options):
    with tempfile.TemporaryDirectory() as folder:
        quantize(model, Path(folder, "model.onnx"), *more, **options)
        return onnx.load(Path(folder, "model.onnx"))


def _dequantize_linear(stored: Arrays, codes: str, scale: str, zero: str, axis: int) -> np.ndarray:
    node = helper.make_node("DequantizeLinear", [codes, scale, zero], ["y"], axis=axis)
    return ReferenceEvaluator(node).run(None, {n: stored[n] for n in (codes, scale, zero)})[0]


def _start(name: str, about: str, model: onnx.ModelProto, oracle: str) -> tuple[Case, Arrays]:
    case = Case(
        name, "onnx", about, library("onnxruntime", "quantization"), oracle, {}, precision=EXACT
    )
    case.file_name, case.save = "model.onnx", partial(onnx.save, model)
    return case, {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def _linear(name: str, about: str, model: onnx.ModelProto, axes: dict[str, int]) -> Case:
    """`axes` has the axis of each weight's scales."""
    case, stored = _start(name, about, model, library("onnx", "the reference DequantizeLinear"))
    # By its specification, QLinearConv's bias has the product of the other two scales.
    if "offset_quantized" in stored and "offset_quantized_scale" not in stored:
        stored["offset_quantized_scale"] = stored["kernel_scale"] * stored.pop("x_scale")
        stored["offset_quantized_zero_point"] = np.zeros_like(stored["offset_quantized"])
    for weight, axis in axes.items():
        stem = weight if f"{weight}_scale" in stored else f"{weight}_quantized"
        parts = f"{weight}_quantized", f"{stem}_scale", f"{stem}_zero_point"
        case.add_quantized(weight, {}, torch.tensor(_dequantize_linear(stored, *parts, axis)))
        stored = {key: array for key, array in stored.items() if key not in parts}
    case.add_plain({key: torch.tensor(array) for key, array in stored.items()})
    return case


def _by_running(name: str, about: str, model: onnx.ModelProto, x: np.ndarray) -> Case:
    """With this input, the model's output is its weight."""
    case, _ = _start(name, about, model, library("onnxruntime", "InferenceSession"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    case.add_quantized("proj", {}, torch.tensor(session.run(None, {"x": x})[0]))
    case.precision = {"exact": False, "tolerance": 1e-6}
    return case


def _in_blocks(model: onnx.ModelProto, **options) -> onnx.ModelProto:
    quantizer = MatMulNBitsQuantizer(model, block_size=16, **options)
    quantizer.process()
    return quantizer.model.model


class _Images(ort.CalibrationDataReader):
    def __init__(self, draw: Draw) -> None:
        self._images = iter([{"x": draw.weight(1, 3, 8, 8, dtype=torch.float32).numpy()}])

    def get_next(self) -> Arrays | None:
        return next(self._images, None)


def cases(seed: int) -> Iterator[Case]:
    draw = Draw(seed, "onnx")
    dynamic = partial(_through_a_file, ort.quantize_dynamic)

    def matmul(inputs, outputs):
        return _model(draw, "MatMul", {"proj": (inputs, outputs)}, [inputs, inputs])

    def table():
        return _model(draw, "Gather", {"proj": (9, 40)}, [9])

    yield _linear(
        "onnx-dynamic", "X_quantized is listed as X.", dynamic(matmul(16, 9)), {"proj": 1}
    )
    model = dynamic(matmul(16, 16), per_channel=True)
    yield _linear("onnx-dynamic-channels", "A square weight's columns.", model, {"proj": 1})
    yield _linear("onnx-dynamic-gather", "A table in U8.", dynamic(table()), {"proj": 1})
    for name, layout in (("qdq", ort.QuantFormat.QDQ), ("operators", ort.QuantFormat.QOperator)):
        model = _model(draw, "Conv", {"kernel": (3, 3, 3, 3), "offset": (3,)}, [1, 3, 8, 8])
        model = _through_a_file(ort.quantize_static, model, _Images(draw), layout, per_channel=True)
        about = "A convolution with a scale for each output, and its bias in I32."
        yield _linear(f"onnx-static-{name}", about, model, {"kernel": 0, "offset": 0})

    identity = np.eye(40, dtype=np.float32)
    about = "MatMulNBits with a padded last block and packed zero points."
    yield _by_running("onnx-nbits-4", about, _in_blocks(matmul(40, 9)), identity)
    model = _in_blocks(matmul(40, 9), bits=8, is_symmetric=True)
    yield _by_running("onnx-nbits-8", "MatMulNBits with no zero points.", model, identity)
    model = _in_blocks(matmul(40, 9), quant_format=ort.QuantFormat.QDQ)
    yield _by_running(
        "onnx-blocks-4", "U4 in blocks, with rows that start mid-byte.", model, identity
    )
    model = _in_blocks(table(), op_types_to_quantize=("Gather",), is_symmetric=True)
    yield _by_running("onnx-gather-4", "GatherBlockQuantized.", model, np.arange(9))

    model = dynamic(matmul(16, 9))
    model.graph.initializer.append(numpy_helper.from_array(np.ones(16, np.float32), "proj_signs"))
    case = _linear("error-onnx-neighbour", "", model, {"proj": 1})
    yield case.refused(case.name, "No node explains the tensor beside it.", "proj_signs")
    quantizer = MatMulBnb4Quantizer(matmul(64, 4), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    case, _ = _start("error-onnx-operator", "", quantizer.model.model, "")
    case.quantized.add("proj_Bnb4")
    yield case.refused(case.name, "An operator that is not supported.", "MatMulBnb4")
