"""Tokens a second on SmolLM2: the Llama example beside llama.cpp.

usage: tokens.py MODELS EXAMPLE LLAMA_BASELINE

Each run is a new process, which times itself after loading the model.
So the example's figures include the JVM's compiling.
"""

import re
import statistics
import subprocess
import sys
from pathlib import Path

ROUNDS = 5
SPEED = re.compile(r"(\d+) at ([\d.]+) tokens a second")

# Each character of a count is one token. The model goes on counting, so no run ends early.
COUNT = ", ".join(str(number) for number in range(1, 200))

# For each phase: the prompt, the tokens to make, which of the printed speeds counts, and its tokens.
PHASES = {
    "Prompt": (COUNT[:512], 2, 0, 512),
    "Generation": (COUNT[:26], 257, 1, 256),
}


def tokens_a_second(command: list[str], phase: str) -> float:
    prompt, tokens, place, timed_tokens = PHASES[phase]
    run = subprocess.run(
        [*command, str(tokens)], input=prompt, capture_output=True, text=True, check=True
    )
    count, speed = SPEED.findall(run.stderr)[place]
    if int(count) != timed_tokens:
        sys.exit(f"{command} timed {count} tokens, not {timed_tokens}")
    return float(speed)


def main(models: Path, example: str, baseline: str) -> None:
    print("| Work | llama.cpp's tokens a second | The example's | Ratio |")
    print("| --- | --- | --- | --- |")
    for phase in PHASES:
        ratios = []
        for dtype in ("BF16", "Q8_0", "Q4_K_M"):
            gguf = str(models / f"{dtype}.gguf")
            commands = [[baseline, gguf], [example, "--model", gguf, "--tokens"]]
            rounds = [[tokens_a_second(it, phase) for it in commands] for _ in range(ROUNDS)]
            its, our = (statistics.median(speeds) for speeds in zip(*rounds, strict=True))
            ratios.append(statistics.median(our / its for its, our in rounds))
            print(f"| {phase}, {dtype} | {its:.1f} | {our:.1f} | {ratios[-1]:.2f}x |", flush=True)
        print(f"| {phase}, geometric mean | | | {statistics.geometric_mean(ratios):.2f}x |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
