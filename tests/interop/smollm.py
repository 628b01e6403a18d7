"""SmolLM2 from Kotlin, beside transformers and safetensors, as one file and as shards.

usage: smollm.py LLAMA_COMMAND DIGESTS_COMMAND
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors import safe_open
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "The capital of France is",
    'def fibonacci(n):\n    """Return the',
    "Grüße aus 東京 🙂 means",
    "<|im_start|>user\nWhat is two plus two?<|im_end|>\n<|im_start|>assistant\n",
]


def run(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True
    ).stdout


def expect_equal(ours: object, theirs: object, what: str) -> None:
    if ours != theirs:
        sys.exit(f"{what} differs:\n  Kotlin: {ours!r}\n  Python: {theirs!r}")


def sha256(tensor: torch.Tensor) -> str:
    return hashlib.sha256(tensor.flatten().view(torch.uint8).numpy()).hexdigest()


def check_tensors(digests: str, folder: Path) -> None:
    files = list(folder.glob("*.safetensors"))
    expected = []
    for file in files:
        with safe_open(file, "pt") as shard:
            for name in shard.keys():
                tensor = shard.get_tensor(name)
                described = [name, shard.get_slice(name).get_dtype(), str(list(tensor.shape))]
                expected.append([*described, file.name, sha256(tensor), sha256(tensor.float())])
    found = [line.split("\t") for line in run(digests, folder).splitlines()]
    for ours, theirs in zip(found, sorted(expected), strict=True):
        expect_equal(ours, theirs, theirs[0])
    print(
        f"{len(found)} tensors in {len(files)} file(s): bytes and floats are those of safetensors"
    )


def check_tokens(llama: str, single: Path, sharded: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(single)
    model = AutoModelForCausalLM.from_pretrained(single, dtype=torch.float32)
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=32, do_sample=False)
        ids = output[0, inputs["input_ids"].shape[1] :].tolist()
        for folder in (single, sharded):
            ours = run(llama, "--model", folder, "--print", "ids", stdin=prompt)
            expect_equal([int(id_) for id_ in ours.split()], ids, f"{prompt!r} from {folder}")
        print(f"{len(ids)} tokens are those of transformers, from one file and shards: {prompt!r}")
        if not prompt.isascii():
            # Without --model, it finds the snapshot in the cache.
            text = tokenizer.decode(ids, skip_special_tokens=True)
            expect_equal(run(llama, stdin=prompt), text + "\n", f"the text after {prompt!r}")


def main(llama: str, digests: str) -> None:
    logging.disable_progress_bar()
    single = Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    with tempfile.TemporaryDirectory() as temporary:
        sharded = Path(temporary)
        model = AutoModelForCausalLM.from_pretrained(single, dtype="auto")
        model.save_pretrained(sharded, max_shard_size="60MB")
        shutil.copy(single / "tokenizer.json", sharded)
        if len(list(sharded.glob("*.safetensors"))) < 3:
            sys.exit("transformers did not split the model")
        check_tensors(digests, single)
        check_tensors(digests, sharded)
        check_tokens(llama, single, sharded)


if __name__ == "__main__":
    main(*sys.argv[1:])
