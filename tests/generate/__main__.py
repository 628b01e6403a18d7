"""Command line: python -m generate OUT_DIR --seed N"""

import argparse
import os
from pathlib import Path

from . import (
    gguf_cases,
    hdf5_cases,
    numpy_cases,
    onnx_cases,
    pytorch_cases,
    pytorch_object_cases,
    pytorch_writer_cases,
    safetensors_cases,
    tenso_cases,
    zt_cases,
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="generate", description="Write the reference corpus.")
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR", help="a new or empty directory")
    parser.add_argument(
        "--seed", type=int, required=True, help="decides values, shapes, names and order"
    )
    parser.add_argument(
        "--tenso-v2",
        type=Path,
        metavar="DIR",
        default=os.environ.get("TENSO_V2_DIR"),
        help="where tenso 0.5.0 is installed (default: $TENSO_V2_DIR)",
    )
    parser.add_argument("--format", nargs="*", metavar="NAME", help="only these formats")
    args = parser.parse_args()
    if args.tenso_v2 is None or not (args.tenso_v2 / "tenso-0.5.0.dist-info").is_dir():
        parser.error("run `pip install --no-deps --target DIR tenso==0.5.0`; pass --tenso-v2 DIR")
    if args.out_dir.exists() and any(args.out_dir.iterdir()):
        parser.error(f"{args.out_dir} is not empty")

    for suite in (
        safetensors_cases.suite,
        gguf_cases.suite,
        zt_cases.suite,
        pytorch_cases.suite,
        pytorch_object_cases.suite,
        pytorch_writer_cases.suite,
        numpy_cases.suite,
        onnx_cases.suite,
        hdf5_cases.suite,
        tenso_cases.make_suite(args.tenso_v2),
    ):
        if not args.format or suite.format in args.format:
            print(f"{suite.format}: {suite.write(args.out_dir, args.seed)} cases")


if __name__ == "__main__":
    main()
