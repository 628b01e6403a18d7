"""A program that never calls warm, on a FUSE mount that adds 5 ms to each read.

Its mappings, whole reads and products run beside a plain FileChannel.map. The mount also
counts the bytes that three rows of a large table take.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.warming import (
    MIB,
    MOUNTS,
    OURS,
    PLAIN,
    PLAIN_BYTES_ON_FUSE,
    Contender,
    argument_parser,
    compare,
    mounted,
    on_jvm,
)

COLUMNS = 1024
ROW_BYTES = 2 * COLUMNS
# The rows of a layer's matrices. 34 layers make 306 tensors and 330 MB.
LAYER = (1, 1, 512, 128, 128, 512, 1152, 1152, 1152)
LAYERS = 34
TABLE_ROWS = 300 * MIB // ROW_BYTES


def write_model(path: Path, rows_by_name: dict[str, int]) -> Path:
    """BF16 matrices of ones."""
    entries = {}
    offset = 0
    for name, rows in rows_by_name.items():
        offsets = [offset, offset + rows * ROW_BYTES]
        entries[name] = {"dtype": "BF16", "shape": [rows, COLUMNS], "data_offsets": offsets}
        offset = offsets[1]
    header = json.dumps(entries).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for rows in rows_by_name.values():
            file.write(b"\x80\x3f" * COLUMNS * rows)
    return path


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    if not arguments.slowfs.exists():
        print("Skipping read-ahead: it needs Linux, fuse3 and libfuse3-dev.")
        return
    data = arguments.data.resolve()
    data.mkdir(parents=True, exist_ok=True)
    # As in a model, the order of the names is not that of the layers.
    layers = {
        f"layers.{layer}.{number}": rows
        for layer in range(LAYERS)
        for number, rows in enumerate(LAYER)
    }
    rehearsal = write_model(data / "rehearsal.safetensors", {"a": 512, "b": 512})
    model = write_model(data / "model.safetensors", layers)
    table = write_model(data / "table.safetensors", {"table": TABLE_ROWS, "after": 8192})

    jvm = partial(on_jvm, arguments.classpath, rehearsal)
    contenders: dict[str, Contender] = {
        PLAIN: partial(jvm, "plain", PLAIN_BYTES_ON_FUSE),
        OURS: partial(jvm, "map", sys.maxsize),
        "tensormap, whole reads": partial(jvm, "read", sys.maxsize),
        "tensormap, dotRows": partial(jvm, "dot", sys.maxsize),
    }
    with (
        tempfile.NamedTemporaryFile("r") as log,
        mounted(arguments.slowfs, data, MOUNTS["fuse"], Path(log.name)) as point,
    ):
        if point is None:
            print("Skipping read-ahead: this user cannot mount FUSE here.")
            return
        jvm("rows", sys.maxsize, point / table.name)
        served = sum(int(line.split()[1]) for line in log)
        print(f"Opening a table of 300 MiB and gathering three rows reads {served / 1e6:.2f} MB.\n")
        title = f"{len(layers)} tensors on FUSE, 5 ms a read, with no call of warm"
        compare(title, contenders, point / model.name, rounds=3, backing=model)


if __name__ == "__main__":
    main()
