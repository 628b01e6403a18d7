"""Write a checkpoint of many tiny tensors, named as a mixture of experts names them.

Usage: many_tensors.py FOLDER TENSORS SHARDS
"""

import json
import sys
from pathlib import Path

_TENSOR_BYTES = 8


def _name(number: int) -> str:
    layer, rest = divmod(number, 256 * 6)
    expert, part = divmod(rest, 6)
    projection = ("down_proj", "gate_proj", "up_proj")[part // 2]
    return (
        f"model.layers.{layer}.mlp.experts.{expert}.{projection}.weight{'_scale_inv' * (part % 2)}"
    )


def write_shard(path: Path, header: bytes, data_bytes: int) -> None:
    """Write a safetensors file whose data is all zeros."""
    header += b" " * (-len(header) % 8)
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(data_bytes))


def write(folder: Path, tensors: int, shards: int) -> None:
    """Write the shards, then the index, sorted and indented as transformers writes it."""
    folder.mkdir(parents=True, exist_ok=True)
    weight_map: dict[str, str] = {}
    for shard in range(shards):
        file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        numbers = range(tensors * shard // shards, tensors * (shard + 1) // shards)
        header = {
            name: {
                "dtype": "BF16",
                "shape": [2, 2],
                "data_offsets": [position * _TENSOR_BYTES, (position + 1) * _TENSOR_BYTES],
            }
            for position, name in enumerate(sorted(map(_name, numbers)))
        }
        text = json.dumps(header, separators=(",", ":")).encode()
        write_shard(folder / file, text, len(header) * _TENSOR_BYTES)
        weight_map.update(dict.fromkeys(header, file))
    index = {"metadata": {"total_size": tensors * _TENSOR_BYTES}, "weight_map": weight_map}
    text = json.dumps(index, indent=2, sort_keys=True).encode()
    (folder / "model.safetensors.index.json").write_bytes(text)


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
