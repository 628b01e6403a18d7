"""Quantising, beside ggml's encoders and llama.cpp's converter and quantiser (Linux)."""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

# The recipe that gives each type to a matrix, and a row length that lets it.
ENCODERS = {
    "Q8_0": ("q8_0", 768),
    "Q4_0": ("q4_0", 768),
    "Q5_0": ("q5_0", 768),
    "Q5_1": ("q5_k_s", 96),
    "Q4_K": ("q4_k_s", 768),
    "Q5_K": ("q5_k_s", 768),
    "Q6_K": ("q6_k", 768),
}


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure(*command: str | Path) -> Usage:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        assert status == 0, log.read().decode(errors="replace")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def quantize(arguments: argparse.Namespace, source: Path, target: Path, recipe: str) -> Usage:
    target.unlink(missing_ok=True)
    return measure(arguments.tensormap, "convert", source, target, "--quantize", recipe)


def report_memory(arguments: argparse.Namespace, scratch: Path) -> None:
    usage = quantize(arguments, arguments.table, scratch / "table.gguf", "q4_k_m")
    (scratch / "table.gguf").unlink()
    # A child starts with its parent's peak, so this is an upper bound.
    print(f"The table to Q4_K: at most {usage.peak_bytes / 1e6:.0f} MB, in {usage.seconds:.1f} s")


def report_model(arguments: argparse.Namespace, scratch: Path) -> None:
    source, full_size = arguments.smollm / "safetensors", scratch / "bf16.gguf"
    converter = [sys.executable, arguments.sources / "convert_hf_to_gguf.py", source]
    quantizer = arguments.llama_cpp / "bin" / "llama-quantize"
    ours, theirs = [], []
    for _ in range(arguments.rounds):
        ours.append(quantize(arguments, source, scratch / "ours.gguf", "q4_k_m").seconds)
        converting = measure(*converter, "--outtype", "bf16", "--outfile", full_size)
        quantizing = measure(quantizer, full_size, scratch / "theirs.gguf", "Q4_K_M")
        theirs.append(converting.seconds + quantizing.seconds)
    own, other = statistics.median(ours), statistics.median(theirs)
    print(f"SmolLM2 to Q4_K_M: {own:.2f} s, llama.cpp {other:.2f} s, {other / own:.1f}x as fast")


def encode_with_ggml(library: Path, name: str, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The blocks, and the CPU seconds that they took."""
    encode = getattr(ctypes.CDLL(str(library)), f"quantize_row_q{name[1:]}_ref")
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    blocks = np.ones(weights.size // elements * size, np.uint8)
    start = time.process_time()
    encode(weights.ctypes, blocks.ctypes, ctypes.c_int64(weights.size))
    return blocks, time.process_time() - start


def report_encoders(arguments: argparse.Namespace, scratch: Path) -> None:
    """Our time is the whole command's, with its I/O. ggml's is the encoder's alone."""
    model = gguf.GGUFReader(arguments.smollm / "BF16.gguf")
    matrices = [tensor for tensor in model.tensors if tensor.name.startswith("blk.")]
    decoded = [gguf.dequantize(t.data, t.tensor_type).ravel() for t in matrices if len(t.shape) > 1]
    weights = np.concatenate(decoded)[: arguments.weights // 768 * 768]
    source, target = scratch / "weights.safetensors", scratch / "weights.gguf"
    print("| Type | CPU seconds | ggml's | Share | RMS error | ggml's | Same bytes |")
    for name, (recipe, columns) in ENCODERS.items():
        save_file({"weight": weights.reshape(-1, columns)}, source)
        rounds = range(arguments.rounds)
        own = statistics.median(
            quantize(arguments, source, target, recipe).cpu_seconds for _ in rounds
        )
        references = [encode_with_ggml(arguments.ggml, name, weights) for _ in rounds]
        other = statistics.median(seconds for _, seconds in references)
        stored = gguf.GGUFReader(target).tensors[0]
        assert stored.tensor_type.name == name
        both = [stored.data, references[0][0].reshape(stored.data.shape)]
        errors = [gguf.dequantize(blocks, stored.tensor_type).ravel() - weights for blocks in both]
        rms = " | ".join(f"{np.sqrt(np.mean(np.square(error))):.6f}" for error in errors)
        times = f"{own:.3f} | {other:.3f} | {own / other:.2f}"
        print(f"| {name} | {times} | {rms} | {np.array_equal(*both)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tensormap", type=Path)
    parser.add_argument(
        "--table", type=Path, required=True, help="a large checkpoint with no config"
    )
    parser.add_argument("--smollm", type=Path, required=True, help="has safetensors/ and BF16.gguf")
    parser.add_argument("--sources", type=Path, required=True, help="llama.cpp's sources")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="has bin/llama-quantize")
    parser.add_argument("--ggml", type=Path, required=True, help="libggml-base")
    parser.add_argument("--weights", type=int, default=32 << 20, help="how many each encoder gets")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.table.parent) as scratch:
        for report in (report_memory, report_model, report_encoders):
            report(arguments, Path(scratch))


if __name__ == "__main__":
    main()
