"""Tokens a second on SmolLM2: the Llama example beside llama.cpp.

usage: tokens.py MODELS EXAMPLE LLAMA_BASELINE

Each side answers the same prompt several times in one process, and times itself.
The first run includes the JVM's compiling, and the last does not.
"""

import re
import statistics
import subprocess
import sys
from pathlib import Path

ROUNDS = 3
RUNS = 3
SPEEDS = re.compile(r"prompt: (\d+) at ([\d.]+) .*; then (\d+) at ([\d.]+) ")

# Each character of a count is one token. The model goes on counting, so no run ends early.
COUNT = ", ".join(str(number) for number in range(1, 200))

# The tokens of the prompt, and those made after the first.
PHASES = {"Prompt": (512, 1), "Generation": (26, 256)}


def speeds(command: list[str], phase: str) -> list[float]:
    """Of the first run and the last."""
    prompt_tokens, made_tokens = PHASES[phase]
    command = [*command, str(made_tokens + 1)]
    prompt = COUNT[:prompt_tokens]
    printed = subprocess.run(command, input=prompt, capture_output=True, text=True, check=True)
    runs = SPEEDS.findall(printed.stderr)
    if [(int(run[0]), int(run[2])) for run in runs] != [PHASES[phase]] * RUNS:
        sys.exit(f"{command} timed other numbers of tokens: {runs}")
    return [float(run[1] if phase == "Prompt" else run[3]) for run in (runs[0], runs[-1])]


def main(models: Path, example: str, baseline: str) -> None:
    print("| Work | llama.cpp's tokens a second | The example's | Ratio | In the first run |")
    print("| --- | --- | --- | --- | --- |")
    for phase in PHASES:
        ratios = []
        for dtype in ("BF16", "Q8_0", "Q4_K_M"):
            gguf = str(models / f"{dtype}.gguf")
            theirs = [baseline, gguf, str(RUNS)]
            ours = [example, "--model", gguf, "--print", "ids", "--runs", str(RUNS), "--tokens"]
            rounds = [(speeds(theirs, phase), speeds(ours, phase)) for _ in range(ROUNDS)]
            its, our = (statistics.median(each[side][1] for each in rounds) for side in (0, 1))
            first, last = (statistics.median(b[run] / a[run] for a, b in rounds) for run in (0, 1))
            ratios.append(last)
            cells = f"{its:.1f} | {our:.1f} | {last:.2f}x | {first:.2f}x"
            print(f"| {phase}, {dtype} | {cells} |", flush=True)
        print(f"| {phase}, geometric mean | | | {statistics.geometric_mean(ratios):.2f}x | |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
