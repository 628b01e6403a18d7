"""The command line."""

import argparse
import importlib
import os
from pathlib import Path

FAMILIES = (
    *("fp8", "compressed", "gpt_oss", "gptq", "awq_gemm", "bnb", "apple_mlx", "model_opt"),
    *("variants", "model_opt_variants", "comfy", "quanto", "torch_ao", "ggml", "onnx_runtime"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="generate.quantized", description="Writes the cases.")
    parser.add_argument("out", type=Path, help="the folder that receives a folder for each case")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--family", choices=FAMILIES, action="append", help="default: all")
    arguments = parser.parse_args()

    # Set before the libraries load: nothing here needs a network or a compiler.
    os.environ.update(HF_HUB_OFFLINE="1", TORCHDYNAMO_DISABLE="1", TQDM_DISABLE="1")
    # onnxruntime otherwise reports its use over the network.
    os.environ.update(ORT_DISABLE_TELEMETRY="1")
    from .cases import write

    for family in arguments.family or FAMILIES:
        for case in importlib.import_module(f".{family}", __package__).cases(arguments.seed):
            print(f"{case.name}: {write(case, arguments.out / case.name)}", flush=True)


if __name__ == "__main__":
    main()
