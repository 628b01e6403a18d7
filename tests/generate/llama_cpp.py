"""Cases that llama.cpp's own tools quantise, split and merge, with the gguf package's answers.

Command line: python -m generate.llama_cpp OUT_DIR --llama-cpp PREFIX

They are too large to commit; `make interop-gguf` writes and checks them.
"""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from .answers import Answer
from .draw import Draw
from .gguf_cases import read_metadata, read_tensors
from .suite import Opens, Suite

_WIDTH = 256
_LAYERS = 4
_VOCABULARY = 2000
_MATRICES = [
    f"blk.{layer}.{role}.weight"
    for layer in range(_LAYERS)
    for role in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
]
# Every type that both llama-quantize can write and the gguf package can decode.
_TYPES = (
    "F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S "
    "IQ3_XXS IQ3_S IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4 NVFP4"
).split()


@dataclass(frozen=True)
class Tools:
    prefix: Path

    def run(self, tool: str, *arguments: str | Path) -> None:
        command = [self.prefix / "bin" / f"llama-{tool}", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert result.returncode == 0, f"llama-{tool} failed:\n{result.stdout}{result.stderr}"


def _finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _write_model(path: Path, draw: Draw) -> None:
    """A Llama with random weights, whose rows are long enough for every block type."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(128)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_block_count(_LAYERS)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_token_list([f"▁{number}" for number in range(_VOCABULARY)])
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(_MATRICES, (_WIDTH, _WIDTH))
    shapes |= {"token_embd.weight": (_VOCABULARY, _WIDTH), "output_norm.weight": (_WIDTH,)}
    for name, shape in shapes.items():
        writer.add_tensor(name, draw.rng.normal(0, 0.05, shape).astype(np.float32))
    _finish(writer)


def _write_importance(path: Path, draw: Draw) -> None:
    """The importance matrix without which the smallest types cannot be made."""
    writer = gguf.GGUFWriter(path, "imatrix")
    writer.add_array("imatrix.datasets", ["noise"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 128)
    for name in _MATRICES:
        writer.add_tensor(f"{name}.in_sum2", draw.rng.uniform(1, 9, (1, _WIDTH)).astype(np.float32))
        writer.add_tensor(f"{name}.counts", np.ones((1, 1), np.float32))
    _finish(writer)


def _answers(folder: Path) -> dict[str, Answer]:
    found = {name: a for part in folder.glob("*.gguf") for name, a in read_tensors(part).items()}
    assert len(found) == len(_MATRICES) + 2 and all("f32_sha256" in a for a in found.values())
    return found


def _make_suite(tools: Tools, scratch: Path, draw: Draw) -> Suite:
    suite = Suite("gguf")
    model, importance, mixed = (scratch / f"{name}.gguf" for name in ("f32", "imatrix", "mixed"))
    _write_model(model, draw)
    _write_importance(importance, draw)
    choices = [f"{name}={dtype}" for name, dtype in zip(_MATRICES, _TYPES, strict=False)]
    options = [word for choice in choices for word in ("--tensor-type", choice)]
    tools.run("quantize", "--imatrix", importance, *options, model, mixed, "Q4_K_M")
    absent = set(_TYPES) - {answer["dtype"] for answer in read_tensors(mixed).values()}
    assert not absent, f"llama-quantize did not write {absent}"

    @suite.case
    def quantised(folder: Path, draw: Draw) -> Opens:
        """The usual Q4_K_M mixture."""
        path = folder / "model-Q4_K_M.gguf"
        tools.run("quantize", model, path, "Q4_K_M")
        return Opens(path, _answers(folder), read_metadata(path))

    @suite.case
    def every_type_split(folder: Path, draw: Draw) -> Opens:
        """Every type, split by count and opened by the last part."""
        tools.run("gguf-split", "--split-max-tensors", "7", mixed, folder / "model")
        return Opens(max(folder.glob("*.gguf")), _answers(folder))

    @suite.case
    def every_type_split_by_size(folder: Path, draw: Draw) -> Opens:
        """The same with no tensors in the first part, opened by its folder."""
        options = ("--split-max-size", "1M", "--no-tensor-first-split")
        tools.run("gguf-split", *options, mixed, folder / "model")
        return Opens(folder, _answers(folder))

    @suite.case
    def quantised_in_parts(folder: Path, draw: Draw) -> Opens:
        """Split first, then quantised with --keep-split."""
        tools.run("gguf-split", "--split-max-tensors", "20", model, scratch / "parts")
        first = scratch / "parts-00001-of-00002.gguf"
        tools.run("quantize", "--keep-split", first, folder / "model.gguf", "Q5_K_M")
        return Opens(min(folder.glob("*.gguf")), _answers(folder))

    @suite.case
    def merged(folder: Path, draw: Draw) -> Opens:
        """Split and merged again, which leaves the split keys behind."""
        path = folder / "model.gguf"
        tools.run("gguf-split", "--split-max-tensors", "20", mixed, scratch / "apart")
        tools.run("gguf-split", "--merge", scratch / "apart-00001-of-00002.gguf", path)
        return Opens(path, _answers(folder), read_metadata(path))

    return suite


def main() -> None:
    parser = argparse.ArgumentParser(prog="generate.llama_cpp", description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("--llama-cpp", type=Path, required=True, metavar="PREFIX")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        suite = _make_suite(Tools(args.llama_cpp), Path(scratch), Draw(args.seed, "llama.cpp"))
        print(f"llama.cpp: {suite.write(args.out_dir, args.seed)} cases")


if __name__ == "__main__":
    main()
