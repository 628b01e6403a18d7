"""The Llama example's logits on SmolLM2 in each dtype, beside transformers' on the same weights.

usage: smollm_gguf.py MODELS LLAMA_COMMAND LLAMA_BASELINE

Float weights must agree closely. Quantised ones, whose products round the vectors, must be at least
as near as llama.cpp's.
"""

import subprocess
import sys
from pathlib import Path

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "<|im_start|>user\nGrüße aus 東京: what's 12 + 345?<|im_end|>\n<|im_start|>assistant\n"
TOLERANCE = 1e-3


def load_gguf(model, file):
    """Gives `model` the floats that the gguf package decodes from `file`."""
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors}
    for name, parameter in model.named_parameters():
        tensor = stored[names.get_name(name, [".weight"])]
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp's converter interleaves the halves of each head.
            values = values.unflatten(0, (-1, config.head_dim // 2, 2)).transpose(1, 2)
        parameter.data = values.reshape(parameter.shape)


def distance_of(command, expected):
    run = subprocess.run(command, input=PROMPT, encoding="utf-8", capture_output=True, check=True)
    return (torch.tensor([float(word) for word in run.stdout.split()]) - expected).abs().max()


def main(models, llama, baseline):
    source = models / "safetensors"
    inputs = AutoTokenizer.from_pretrained(source)(PROMPT, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    for path in [source, *sorted(models.glob("*.gguf"))]:
        if path != source:
            load_gguf(model, path)
        with torch.no_grad():
            expected = model(**inputs).logits[0, -1]
        distance = distance_of([llama, "--model", path, "--print", "logits"], expected)
        is_quantised = path.name.startswith("Q")
        limit = distance_of([baseline, path, "1", "0"], expected) if is_quantised else TOLERANCE
        print(f"{path.name}: the logits are {distance:.1e} off at most; the limit is {limit:.1e}")
        if not distance <= limit:
            sys.exit("that is too far")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
