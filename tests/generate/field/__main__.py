"""Command line: python -m generate.field OUT_DIR --seed N"""

import argparse
import hashlib
import json
import os
import random
import shutil
import warnings
from pathlib import Path

from . import (  # noqa: F401 (importing them registers their cases)
    choice_cases,
    config_cases,
    distributed_cases,
    download_cases,
    gguf_cases,
    header_cases,
    hub_cases,
    index_cases,
    keras_cases,
    precedence_cases,
    pytorch_cases,
    whole_file_cases,
)
from .folder import CASES, Fails, Folder, Opens


def describe(name: str, about: str, outcome: Opens | Fails) -> dict[str, object]:
    """Return the content of case.json."""
    head: dict[str, object] = {"open": outcome.path, "about": about}
    if isinstance(outcome, Fails):
        # Messages quote paths, so a word in the folder's name would match any message.
        if any(word.lower() in name for word in outcome.mentions):
            raise ValueError(f"the name {name} gives away a word that the message must contain")
        return head | {"expect": "error", "kind": outcome.kind, "mentions": outcome.mentions}
    tensors = {
        key: {"dtype": t.dtype, "shape": t.shape, "sha256": hashlib.sha256(t.data).hexdigest()}
        for key, t in sorted(outcome.tensors.items())
    }
    return head | {"expect": "ok", "tensors": tensors}


def record_links(folder: Folder) -> None:
    """Replace the case's symbolic links with a links.json."""
    links = {}
    for path in sorted(filter(Path.is_symlink, folder.root.rglob("*"))):
        links[path.relative_to(folder.root).as_posix()] = os.readlink(path)
        path.unlink()
        if not any(path.parent.iterdir()):
            os.removedirs(path.parent)  # Git keeps no empty folders.
    if links:
        folder.write("links.json", json.dumps(links, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the field cases.")
    parser.add_argument("out_dir", type=Path, help="case folders already there are replaced")
    parser.add_argument("--seed", type=int, default=1, help="varies shapes and values")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # The libraries warn of the old forms that these cases need.

    for build in CASES:
        name = build.__name__.replace("_", "-")
        folder = Folder(args.out_dir / name, random.Random(f"{args.seed}/{name}"))
        if folder.root.exists():
            shutil.rmtree(folder.root)
        description = describe(name, build.__doc__ or "", build(folder))
        record_links(folder)
        folder.write("case.json", json.dumps(description, indent=2) + "\n")
    print(f"wrote {len(CASES)} cases")


if __name__ == "__main__":
    main()
