"""A program's output in a prompt, cut down to its errors."""

import re
from collections.abc import Iterable, Sequence

# The first errors name the cause and the last ones sum up. The embedder reads about 1,000 characters in all.
_FIRST_ERRORS, _LAST_ERRORS = 3, 2
LINE_CHARS = 300
_OTHER_OUTPUT_CHARS = 400

ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|^[^\n]*\r(?!\n|$)", re.MULTILINE)
TIME = r"\d{4}[-/]\d\d[-/]\d\d(?:[T\ ]\d\d:\d\d\S*)?|\d\d:\d\d:\d\d\S*|[A-Z][a-z]{2}\ +\d+\ \d\d:\d\d:\d\d"
LEVEL = r"TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERR(?:OR)?|SEVERE|CRITICAL|FATAL|FAIL(?:ED|URE)?|PASS(?:ED)?"
EXCEPTION = re.compile(r"(?:\w+\.)+[A-Z]\w+: |(?:\w+ ){0,2}\w*(?:Error|Exception)\b.{0,30}: |[A-Z]{4,}:")
_FRAME = re.compile(r'\s*(?:at\s|File\s"|from\s\S+:\d|Traceback\b|raise\s|throw\s|\.{3}|[-=_]{3}(?! FAIL))')
# Each branch starts with a plain letter, and the words are matched in lower case, which makes a search much quicker.
_FAILURE = re.compile(
    r"error|exception|fail(?<!\wfail)|fatal|panic|denied|refused|timed? ?out|killed|cannot|could not|can't|unable to"
    r"|not found|no such|invalid|unexpected|exceeded|err(?<!\werr)\b|violat|mismatch"
)
_FAILURE_IN_CAPITALS = re.compile(r"E(?<!.E)\s\s|E(?<!\wE)[A-Z]{4,}\b|WARN(?<!\wWARN)")
_ROUTINE = re.compile(rf"^\W*(?:{TIME})|\b(?:TRACE|DEBUG|INFO)\b")
_NOISE = re.compile(rf"{TIME}|\b(?:{LEVEL})\b|[-=_~^*─#█]{{3,}}")


def condense(pasted: Sequence[str]) -> str:
    lines = without_frames(pasted)
    errors = _distinct(line for line in lines if is_error(line))
    others = _distinct(line for line in lines if not is_error(line) and not _ROUTINE.search(line))
    chosen = errors[:_FIRST_ERRORS] + errors[_FIRST_ERRORS:][-_LAST_ERRORS:]
    return " ".join((*chosen, " ".join(others)[:_OTHER_OUTPUT_CHARS])).strip()


def without_frames(output: Sequence[str]) -> list[str]:
    # Python prints a frame's source line below it.
    return [
        line
        for above, line in zip(("", *output), output, strict=False)
        if not _FRAME.match(line) and not (above.lstrip().startswith('File "') and line.startswith("    "))
    ]


def is_error(line: str) -> bool:
    return bool(
        _FAILURE.search(line.lower()) or _FAILURE_IN_CAPITALS.search(line) or (":" in line and EXCEPTION.match(line))
    )


def _distinct(lines: Iterable[str]) -> list[str]:
    """Lines that differ only in their numbers count once."""
    cleaned = (" ".join(_NOISE.sub(" ", line).split())[:LINE_CHARS] for line in lines)
    return list({re.sub(r"\d+", "0", line): line for line in cleaned if line}.values())
