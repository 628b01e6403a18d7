"""For each line of input, time Python's safetensors reading an index and all its headers.

Usage: open_safetensors.py FOLDER
"""

import json
import sys
import time
from pathlib import Path

from safetensors import safe_open


def count_tensors(folder: Path) -> int:
    index = json.loads((folder / "model.safetensors.index.json").read_bytes())
    count = 0
    for shard in set(index["weight_map"].values()):
        with safe_open(folder / shard, framework="numpy") as file:
            count += len(file.keys())
    return count


if __name__ == "__main__":
    for _ in sys.stdin:
        start = time.perf_counter()
        count = count_tensors(Path(sys.argv[1]))
        print(time.perf_counter() - start, count, flush=True)
