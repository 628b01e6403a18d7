"""The bytes of safetensors, index and GGUF files, sound or not."""

import hashlib
import json
import struct
from collections.abc import Iterable
from dataclasses import dataclass

INDEX = "model.safetensors.index.json"
SINGLE = "model.safetensors"
DEFAULT_METADATA = {"format": "pt"}
GGUF_ALIGNMENT = 32
GGUF_TYPE_IDS = {"F32": 0, "F16": 1, "Q8_0": 8, "BF16": 30}
Q8_0_BLOCK = 32


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]
    data: bytes


Tensors = dict[str, Tensor]
Shards = dict[str, Tensors]
"""Tensors by the name of the file that holds them."""


def merged(shards: Shards) -> Tensors:
    return {name: tensor for shard in shards.values() for name, tensor in shard.items()}


def numbered(stem: str, count: int, suffix: str = ".safetensors") -> list[str]:
    return [f"{stem}-{number:05}-of-{count:05}{suffix}" for number in range(1, count + 1)]


def json_object(members: Iterable[tuple[str, object]]) -> str:
    """Serialise compactly. Unlike a dict, the members may repeat a key."""

    def dump(value: object) -> str:
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)

    return "{" + ",".join(f"{dump(key)}:{dump(value)}" for key, value in members) + "}"


def frame(header: str, data: bytes, padding: int = 0, misalign: int = 0) -> bytes:
    """Join a safetensors file whose data starts `misalign` bytes past a multiple of 8."""
    text = header.encode() + b" " * padding
    text += b" " * ((misalign - len(text)) % 8)
    return struct.pack("<Q", len(text)) + text + data


def safetensors(
    entries: Iterable[tuple[str, Tensor]],
    metadata: object = DEFAULT_METADATA,
    padding: int = 0,
    misalign: int = 0,
) -> bytes:
    members: list[tuple[str, object]] = [("__metadata__", metadata)]
    data = b""
    for name, tensor in entries:
        span = [len(data), len(data) + len(tensor.data)]
        members.append((name, {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": span}))
        data += tensor.data
    return frame(json_object(members), data, padding, misalign)


def weight_map(shards: Shards) -> dict[str, str]:
    """Map each name to the last shard that holds it."""
    return dict(sorted({name: file for file, shard in shards.items() for name in shard}.items()))


def total_size(shards: Shards) -> int:
    return sum(len(tensor.data) for tensor in merged(shards).values())


def index_text(shards: Shards) -> str:
    index = {"metadata": {"total_size": total_size(shards)}, "weight_map": weight_map(shards)}
    return json.dumps(index, indent=2) + "\n"


def gguf(tensors: Tensors, split: tuple[int, int, int] | None = None) -> bytes:
    """Serialise GGUF version 3. `split` is (part from zero, parts, tensors in all parts)."""

    def string(text: str) -> bytes:
        return struct.pack("<Q", len(text.encode())) + text.encode()

    def aligned(data: bytes) -> bytes:
        return data + bytes(-len(data) % GGUF_ALIGNMENT)

    uint16_id, int32_id, string_id = 2, 5, 8
    fields = []
    if split is None or split[0] == 0:
        fields.append(string("general.architecture") + struct.pack("<I", string_id) + string("toy"))
    if split is not None:
        fields.append(string("split.no") + struct.pack("<IH", uint16_id, split[0]))
        fields.append(string("split.count") + struct.pack("<IH", uint16_id, split[1]))
        fields.append(string("split.tensors.count") + struct.pack("<Ii", int32_id, split[2]))

    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(fields)) + b"".join(fields)
    data = b""
    for name, tensor in tensors.items():
        rank = len(tensor.shape)
        header += string(name) + struct.pack(f"<I{rank}Q", rank, *reversed(tensor.shape))
        header += struct.pack("<IQ", GGUF_TYPE_IDS[tensor.dtype], len(data))
        data = aligned(data + tensor.data)
    return aligned(header) + data


def gguf_parts(shards: Shards) -> dict[str, bytes]:
    return {
        file: gguf(shard, (number, len(shards), len(merged(shards))))
        for number, (file, shard) in enumerate(shards.items())
    }


def lfs_pointer(content: bytes) -> str:
    # The digest is cut short so that Git hosts do not look for the object when this is pushed.
    digest = hashlib.sha256(content).hexdigest()[:48]
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"


def apple_double() -> bytes:
    """The sidecar in which macOS keeps a file's attributes on a foreign file system."""
    header = struct.pack(">II16sH", 0x00051607, 0x00020000, b"Mac OS X".ljust(16), 1)
    finder_info = struct.pack(">III", 9, len(header) + 12, 32) + bytes(32)
    return (header + finder_info).ljust(4096, b"\0")
