"""llama.cpp's tokens and logits on the GGUF files that the command writes, beside transformers'.

Command line: python -m interop.gguf_models TENSORMAP LLAMA_LOGITS [SMOLLM]

SMOLLM has SmolLM2 as safetensors, and the files that llama.cpp's own tools make of it.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import torch
from generate.tiny_models import MODELS, TEXT
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

TOLERANCE = 1e-3
PROSE = (
    "The river rises in the northern hills and flows south for some two hundred miles before it "
    "reaches the sea. For centuries it carried grain and timber to the coast, and the towns along "
    "its banks grew rich on the tolls. When the railway came, the barges vanished within a decade. "
)


@dataclass(frozen=True)
class Programs:
    tensormap: str
    llama_logits: str

    def convert(self, *arguments: str | Path) -> str:
        """Gives what the command says besides its result."""
        done = subprocess.run(
            [self.tensormap, "convert", *arguments], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    def run(self, model: Path, text: str) -> tuple[list[int], torch.Tensor]:
        done = subprocess.run([self.llama_logits, model], input=text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
        words = np.frombuffer(done.stdout, np.int32)
        tokens, logits = np.split(words[1:], [words[0]])
        return tokens.tolist(), torch.tensor(logits.view(np.float32)).reshape(len(tokens), -1)


def logits_of(folder: Path, tokens: list[int]) -> torch.Tensor:
    model, problems = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(problems.values()), problems
    with torch.no_grad():
        logits: torch.Tensor = model(torch.tensor([tokens])).logits[0]
    return logits


def distance(found: torch.Tensor, expected: torch.Tensor) -> float:
    return float((found - expected).norm() / expected.norm())


def check_tiny(programs: Programs, folder: Path) -> None:
    # The parts of a split file must run as well as one file does.
    programs.convert(folder, folder.with_suffix(".gguf"), "--cast", "f32", "--shard-size", "50KB")
    first_part = min(folder.parent.glob(f"{folder.name}-00001-of-*.gguf"))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    # llama.cpp's SentencePiece puts a space after each special token, and transformers does not.
    marked = TEXT + ("<think>so</s>x" if "<think>" in tokenizer.get_vocab() else "</s>")
    tokens, logits = programs.run(first_part, marked)
    assert tokens == tokenizer(marked).input_ids, (tokens, tokenizer(marked).input_ids)
    expected = logits_of(folder, tokens)
    assert distance(logits, expected) < TOLERANCE, distance(logits, expected)

    back = folder.with_name(f"{folder.name}-back")
    assert "tokenizer" in programs.convert(first_part, back)
    assert distance(logits_of(back, tokens), expected) < 1e-5

    quantized, decoded = folder.with_name("q8_0.gguf"), folder.with_name(f"{folder.name}-decoded")
    programs.convert(folder, quantized, "--quantize", "q8_0", "--overwrite")
    programs.convert(quantized, decoded)
    assert distance(programs.run(quantized, marked)[1], expected) < 0.1
    assert distance(logits_of(decoded, tokens), expected) < 0.1
    print(f"{folder.name}: the same tokens, and logits within {distance(logits, expected):.1e}")


def tensors_of(path: Path) -> dict[str, tuple[int, bytes]]:
    return {t.name: (t.tensor_type, t.data.tobytes()) for t in gguf.GGUFReader(path).tensors}


def check_smollm(programs: Programs, models: Path, scratch: Path) -> None:
    source, theirs, ours = models / "safetensors", models / "Q4_K_M.gguf", scratch / "Q4_K_M.gguf"
    programs.convert(source, ours, "--quantize", "q4_k_m")
    text = f"<|im_start|>user\n{PROSE}{TEXT}<|im_end|>\n"
    # The class that the folder names would put GPT-2's splitting in place of the file's.
    tokens = PreTrainedTokenizerFast.from_pretrained(source)(text).input_ids
    expected = logits_of(source, tokens).log_softmax(-1)

    def divergence(model: Path) -> float:
        found_tokens, logits = programs.run(model, text)
        assert found_tokens == tokens
        return float((expected.exp() * (expected - logits.log_softmax(-1))).sum(-1).mean())

    own, other = divergence(ours), divergence(theirs)
    own_tensors, other_tensors = tensors_of(ours), tensors_of(theirs)
    same = sum(own_tensors.get(name) == stored for name, stored in other_tensors.items())
    print(f"SmolLM2: KL divergence {own:.5f} in {ours.stat().st_size} bytes")
    print(f"llama.cpp's own: {other:.5f} in {theirs.stat().st_size} bytes")
    print(f"{same} of {len(other_tensors)} tensors have the same bytes")
    assert own <= 1.05 * other and ours.stat().st_size <= 1.001 * theirs.stat().st_size


def main(arguments: list[str]) -> None:
    programs = Programs(*arguments[:2])
    with tempfile.TemporaryDirectory() as scratch:
        for model in MODELS:
            model.write(Path(scratch, model.name))
            check_tiny(programs, Path(scratch, model.name))
        for models in arguments[2:]:
            check_smollm(programs, Path(models), Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1:])
