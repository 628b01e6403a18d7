"""Tokens a second on SmolLM2: the Llama example beside llama.cpp.

usage: tokens.py MODELS EXAMPLE LLAMA_RIVAL

Each run is a new process. Its time is from its first token's output to its last one's.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

# The model goes on counting, so that no run ends early.
PROMPT = "1, 2, 3, 4, 5, 6, 7, 8, 9,"
TOKENS = 256
ROUNDS = 5


def tokens_a_second(command: list[str]) -> float:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        assert process.stdin and process.stdout
        process.stdin.write(PROMPT.encode())
        process.stdin.close()
        times = []
        size = 0
        while piece := os.read(process.stdout.fileno(), 4096):
            times.append(time.perf_counter())
            size += len(piece)
    # Each token of a count is one character.
    if process.returncode != 0 or size < TOKENS:
        sys.exit(f"{command} failed or ended early")
    return (TOKENS - 1) / (times[-1] - times[0])


def main(models: Path, example: str, rival: str) -> None:
    print("| Weights | llama.cpp's tokens a second | The example's | Ratio |")
    print("| --- | --- | --- | --- |")
    for dtype in ("BF16", "Q8_0", "Q4_0", "Q4_K_M"):
        gguf = models / f"{dtype}.gguf"
        model = models / "safetensors" if dtype == "BF16" else gguf
        commands = [
            [rival, str(gguf), str(TOKENS), PROMPT],
            [example, "--model", str(model), "--tokens", str(TOKENS)],
        ]
        rounds = [[tokens_a_second(command) for command in commands] for _ in range(ROUNDS)]
        its, our = (statistics.median(speeds) for speeds in zip(*rounds, strict=True))
        ratio = statistics.median(our / its for its, our in rounds)
        print(f"| {dtype} | {its:.1f} | {our:.1f} | {ratio:.2f}x |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
