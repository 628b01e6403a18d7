"""Zip code that the NumPy and PyTorch cases share."""

import zipfile
from collections.abc import Callable
from pathlib import Path


def rezip(
    path: Path,
    method: int,
    change: Callable[[str, bytes], bytes | None] = lambda _, data: data,
) -> None:
    """Pack an archive again as a zip tool would: sorted, with an entry for each folder.

    `change` returns the new bytes of a member, or None to leave it out.
    """
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    folders = {name.rpartition("/")[0] + "/" for name in members if "/" in name}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in sorted((members | dict.fromkeys(folders, b"")).items()):
            if data is not None:
                archive.writestr(zipfile.ZipInfo(name), data, method)
