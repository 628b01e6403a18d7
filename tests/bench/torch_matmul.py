"""Times PyTorch's linear layer in F32, for jvm/bench's ProductsBench.

usage: torch_matmul.py ROWS COLUMNS VECTORS THREADS

The answer to each line of input is the seconds that one multiplication took.
"""

import sys
import time

import torch


def main(rows: int, columns: int, vectors: int, threads: int) -> None:
    torch.set_num_threads(threads)
    weights = torch.randn(rows, columns)
    x = torch.randn(vectors, columns)
    results = torch.empty(vectors, rows)
    for _ in sys.stdin:
        start = time.perf_counter()
        torch.mm(x, weights.T, out=results)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
