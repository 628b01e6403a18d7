"""SmolLM2 in five shards, on a FUSE mount that adds 5 ms to each read, each time in a new JVM.

Our time includes loading the library. The plain mapping is timed on the first shard alone.
"""

import sys
from functools import partial
from pathlib import Path

from bench.warming import (
    MOUNTS,
    OURS,
    PLAIN,
    Contender,
    argument_parser,
    compare,
    files_of,
    mounted,
    on_jvm,
)
from huggingface_hub import save_torch_state_dict
from safetensors.torch import load_file


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--model", type=Path, required=True, help="SmolLM2's model.safetensors")
    arguments = parser.parse_args()
    if not arguments.slowfs.exists():
        print("Skipping the cold model: it needs Linux, fuse3 and libfuse3-dev.")
        return
    data = arguments.data.resolve()
    data.mkdir(parents=True, exist_ok=True)
    save_torch_state_dict(load_file(arguments.model), data, max_shard_size="60MB")

    jvm = partial(on_jvm, arguments.classpath, None)
    contenders: dict[str, Contender] = {
        PLAIN: lambda folder: jvm("plain", sys.maxsize, files_of(folder)[0]),
        OURS: partial(jvm, "warm", sys.maxsize),
    }
    for parallel in MOUNTS.values():
        with mounted(arguments.slowfs, data, parallel) as point:
            if point is None:
                print("Skipping the cold model: this user cannot mount FUSE here.")
                return
            title = f"{len(files_of(data))} shards on FUSE, up to {parallel} reads at once"
            compare(title, contenders, point, rounds=5, backing=data)


if __name__ == "__main__":
    main()
