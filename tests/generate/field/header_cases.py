"""Headers from other writers."""

from .files import INDEX, SINGLE, index_text, merged, safetensors
from .folder import Fails, Folder, Opens, case


@case
def unaligned_data(f: Folder) -> Opens:
    """The data starts at an odd offset, and wide tensors follow narrow ones with no padding."""
    tensors = {
        "scale": f.tensor("F32", 5),
        "mask": f.tensor("U8", 3),
        "bias": f.tensor("F16", 3),
        "table": f.tensor("F64", 2, 3),
    }
    f.write(SINGLE, safetensors(tensors.items(), misalign=3))
    return Opens(tensors)


@case
def null_metadata_long_padding(f: Folder) -> Opens:
    """__metadata__ is null in one shard and {} in the other, before pages of padding."""
    shards = f.indexed(2)
    first, last = shards
    f.write(first, safetensors(shards[first].items(), metadata=None))
    f.write(last, safetensors(shards[last].items(), metadata={}, padding=9000))
    return Opens(merged(shards))


@case
def numbers_in_metadata(f: Folder) -> Opens:
    """A training script wrote numbers into __metadata__, where strings belong."""
    tensors = f.layer()
    f.write(SINGLE, safetensors(tensors.items(), metadata={"epoch": 3, "loss": 0.25}))
    return Opens(tensors)


@case
def header_key_twice(f: Folder) -> Fails:
    """One header defines a name twice, over different bytes."""
    entries = [("lm_head.weight", f.tensor("F32", 2, 3)) for _ in range(2)]
    f.write(SINGLE, safetensors([*entries, *f.layer().items()]))
    return Fails([SINGLE, "lm_head.weight"])


@case
def scalar_and_hollow_tensors(f: Folder) -> Opens:
    """A scalar, and tensors of no elements in the middle and at the very end of the file."""
    tensors = {
        "logit_scale": f.tensor("F32"),
        "unused.bias": f.tensor("F32", 0),
        "proj.weight": f.tensor("F32", 2, 3),
        "unused.weight": f.tensor("F16", 4, 0),
    }
    f.write_shards({SINGLE: tensors})
    return Opens(tensors)


@case
def names_beyond_the_bmp(f: Folder) -> Opens:
    """Names that JNI's modified UTF-8 mangles: raw in the shards, escaped in the index."""
    shards = {
        "style-\U0001f98a.safetensors": {"token.\U0001f98a.weight": f.tensor("F32", 2, 3)},
        "base.safetensors": {"\U00020bb7.\u91cd\u307f": f.tensor("F16", 4)},
    }
    f.write_shards(shards)
    f.write(INDEX, index_text(shards))
    return Opens(merged(shards))
