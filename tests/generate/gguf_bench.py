"""A GGUF of tables that ggml quantised, each far larger than a CPU's caches.

Command line: python -m generate.gguf_bench OUT_FILE --llama-cpp PREFIX
"""

import argparse
from pathlib import Path

import gguf
import numpy as np

from .ggml import Ggml

_ROWS, _DISTINCT_ROWS, _WIDTH = 32_768, 512, 8960


def main() -> None:
    parser = argparse.ArgumentParser(prog="generate.gguf_bench", description=__doc__)
    parser.add_argument("out_file", type=Path)
    parser.add_argument("--llama-cpp", type=Path, required=True, metavar="PREFIX")
    args = parser.parse_args()

    ggml, writer = Ggml(args.llama_cpp), gguf.GGUFWriter(args.out_file, "llama")
    values = np.random.default_rng(1).normal(0, 0.05, (_DISTINCT_ROWS, _WIDTH)).astype(np.float32)
    for dtype in ("Q4_0", "Q8_0", "Q4_K", "Q6_K"):
        rows = ggml.quantize(dtype, values).reshape(_DISTINCT_ROWS, -1)
        table = np.tile(rows, (_ROWS // _DISTINCT_ROWS, 1))
        writer.add_tensor(dtype, table, raw_dtype=gguf.GGMLQuantizationType[dtype])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
