"""Downloads gone wrong."""

from .files import SINGLE, frame, json_object, lfs_pointer
from .folder import Fails, Folder, case


@case
def pointer_instead_of_weights(f: Folder) -> Fails:
    """A clone made without Git LFS holds a pointer in place of the weights."""
    f.single()
    f.edit(SINGLE, lfs_pointer)
    return Fails([SINGLE, "LFS"])


@case
def web_page_instead_of_shard(f: Folder) -> Fails:
    """A sign-in page was saved under a shard's name."""
    _, last = f.indexed(2)
    f.write(last, "<!DOCTYPE html>\n<html><title>Sign in</title><p>Please sign in.</p></html>\n")
    return Fails([last, "HTML"])


@case
def shard_cut_in_data(f: Folder) -> Fails:
    """A shard lacks its last few bytes, which a mapping would read as zeros."""
    _, middle, _ = f.indexed(3)
    f.edit(middle, lambda content: content[:-5])
    return Fails([middle, "truncated"])


@case
def file_cut_in_header(f: Folder) -> Fails:
    """The file ends inside its header."""
    f.single()
    f.edit(SINGLE, lambda content: content[:100])
    return Fails([SINGLE, "truncated"], SINGLE)


@case
def file_cut_past_4_gib(f: Folder) -> Fails:
    """24 bytes arrived of a tensor of 2^32 + 24; in 32-bit arithmetic the file looks whole."""
    size = 2**32 + 24
    entry = {"dtype": "F32", "shape": [2, size // 8], "data_offsets": [0, size]}
    f.write(SINGLE, frame(json_object([("embed.weight", entry)]), f.tensor("F32", 6).data))
    return Fails([SINGLE, "truncated"])


@case
def file_of_no_bytes(f: Folder) -> Fails:
    """The download created the file and wrote nothing."""
    f.write(SINGLE, b"")
    return Fails([SINGLE, "empty"])


@case
def shard_never_filled(f: Folder) -> Fails:
    """A shard was allocated at its full size and holds only zeros."""
    first, _ = f.indexed(2)
    f.edit(first, lambda content: bytes(len(content)))
    return Fails([first, "zero"])


@case
def resumed_download_overlaps(f: Folder) -> Fails:
    """A resumed download repeated some bytes: the file is too long and its data is shifted."""
    f.single()
    f.edit(SINGLE, lambda content: content[:-200] + content[-237:])
    return Fails([SINGLE])
