"""Fails unless every Kotlin, Java and Rust block of the docs is an excerpt of compiled code.

Indentation, blank lines and a block's leading imports are ignored. A Rust block may also be an
excerpt of a doctest, without its hidden lines.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent

# Where the sources lie that Gradle, Maven or Cargo compile.
SOURCES = {
    "kotlin": ["jvm/**/src/**/*.kt", "tests/consumers/*/src/**/*.kt", "tests/consumers/*/*.kts"],
    "java": ["jvm/**/src/**/*.java", "tests/consumers/*/src/**/*.java"],
    "rust": [f"rust/*/{folder}/**/*.rs" for folder in ("src", "examples", "tests")],
}
ALIASES = {"kt": "kotlin", "kts": "kotlin", "rs": "rust"}
DOCTEST_TAGS = {"", "rust", "no_run", "should_panic"}

FENCE = re.compile(r"(`{3,}|~{3,})\s*([\w-]*)")
IMPORT = re.compile(r"import |use .*;$")
DOC_COMMENT = re.compile(r"//[/!](.*)")


class Block(NamedTuple):
    line_number: int
    language: str
    lines: list[str]


def blocks(lines: Iterable[str]) -> Iterator[Block]:
    """The fenced blocks of some Markdown. One that is never closed runs to the end."""
    numbered = enumerate((line.strip() for line in lines), start=1)
    for number, line in numbered:
        if opening := FENCE.match(line):
            body = []
            for _, inner in numbered:
                if inner.startswith(opening[1]):
                    break
                body.append(inner)
            language = opening[2].lower()
            yield Block(number, ALIASES.get(language, language), body)


def normalised(lines: Iterable[str]) -> str:
    """One text is a run of whole lines of another if this form of it is a substring."""
    return "\n" + "".join(f"{line.strip()}\n" for line in lines if line.strip())


def compiled_texts(path: Path) -> Iterator[str]:
    lines = path.read_text(encoding="utf-8").splitlines()
    yield normalised(lines)
    if path.suffix == ".rs":
        comments = (match[1] for line in lines if (match := DOC_COMMENT.match(line.strip())))
        for doctest in blocks(comments):
            if doctest.language in DOCTEST_TAGS:
                yield normalised(line for line in doctest.lines if not re.match(r"#( |$)", line))


def without_imports(lines: list[str]) -> list[str]:
    code = (index for index, line in enumerate(lines) if line and not IMPORT.match(line))
    return lines[next(code, 0) :]


def first_difference(lines: list[str], texts: list[str]) -> str | None:
    """The first line of a block at which no source continues as the block does."""
    for index, line in enumerate(lines):
        start = normalised(lines[: index + 1])
        texts = [text for text in texts if start in text]
        if not texts:
            return line
    return None


def main() -> int:
    texts = {
        language: [text for glob in globs for p in ROOT.glob(glob) for text in compiled_texts(p)]
        for language, globs in SOURCES.items()
    }
    samples = failures = 0
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")]):
        for block in blocks(page.read_text(encoding="utf-8").splitlines()):
            if block.language not in texts:
                continue
            samples += 1
            line = first_difference(without_imports(block.lines), texts[block.language])
            if line is not None:
                failures += 1
                print(
                    f"{page.relative_to(ROOT)}:{block.line_number}: this block departs from every"
                    f" compiled {block.language} source at: {line}"
                )
    print(f"{samples - failures} of {samples} code samples are excerpts of compiled sources")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
