"""A program's output, cut down to its errors. Hooks use this, so it needs only the standard library."""

import re
from collections.abc import Iterable, Sequence

# The first errors name the cause and the last ones sum up. The embedder reads about 1,000 characters in all.
_FIRST_ERRORS, _LAST_ERRORS = 3, 2
_LINE_CHARS = 300
_OTHER_OUTPUT_CHARS = 400

ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|^[^\n]*\r(?!\n|$)", re.MULTILINE)
TIME = r"\d{4}[-/]\d\d[-/]\d\d(?:[T\ ]\d\d:\d\d\S*)?|\d\d:\d\d:\d\d\S*|[A-Z][a-z]{2}\ +\d+\ \d\d:\d\d:\d\d"
LEVEL = r"TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERR(?:OR)?|SEVERE|CRITICAL|FATAL|FAIL(?:ED|URE)?|PASS(?:ED)?"
EXCEPTION = re.compile(r"(?:\w+\.)+[A-Z]\w+: |(?:\w+ ){0,2}\w*(?:Error|Exception)\b.{0,30}: |[A-Z]{4,}:")
_FRAME = re.compile(r'\s*(?:at\s|File\s"|from\s\S+:\d|Traceback\b|raise\s|throw\s|\.{3}|[-=_]{3})')
# Each branch starts with a plain letter, and the words are matched in lower case, which makes a search much quicker.
_FAILURE = re.compile(
    r"error|exception|fail(?<!\wfail)|fatal|panic|denied|refused|timed? ?out|killed|cannot|could not|can't|unable to"
    r"|not found|no such|invalid|unexpected|exceeded|err(?<!\werr)\b|violat|mismatch"
)
_FAILURE_IN_CAPITALS = re.compile(r"E(?<!.E)\s\s|E(?<!\wE)[A-Z]{4,}\b|WARN(?<!\wWARN)")
_STATES_AN_ERROR = re.compile(
    r"(?i:error|exception|fatal|panic\w*)\b[^:]{0,20}:\s*\S|^E\s\s|^\W*(?:FAIL|ERR)"
    r"|: (?i:command not found|no such|permission denied|undefined)"
)
_ROUTINE = re.compile(rf"^\W*(?:{TIME})|\b(?:TRACE|DEBUG|INFO)\b")
_NOISE = re.compile(rf"{TIME}|\b(?:{LEVEL})\b|[-=_~^*─#█]{{3,}}")
_PLACE = re.compile(r"(?<!\S)(?:\S*[/\\]\S*|\S+\.\w+[:(]\d\S*)")
# What differs between two runs with one fault: folders, addresses, and numbers other than an error's own.
_INCIDENTAL = re.compile(
    r"(?i)((?:error|errno|status|code|http\S*)\W{1,3}\d+\b)|(?<![^\s'\"(])[^\s'\"(]*[/\\]|\b(?:0x)?[\da-f]*\d[\da-f]*(?:m?s)?\b"
)


def condense(pasted: Sequence[str]) -> str:
    lines = _without_frames(pasted)
    errors = _distinct(line for line in lines if _is_error(line))
    others = _distinct(line for line in lines if not _is_error(line) and not _ROUTINE.search(line))
    chosen = errors[:_FIRST_ERRORS] + errors[_FIRST_ERRORS:][-_LAST_ERRORS:]
    return " ".join((*chosen, " ".join(others)[:_OTHER_OUTPUT_CHARS])).strip()


def error_lines(output: str) -> list[str]:
    """Of a command that failed: the line that names the cause, and then those that sum up."""
    shown = (line[:_LINE_CHARS] for line in _without_frames(output.splitlines()))
    lines = [line for line in shown if any(map(str.isalpha, line))]
    errors = [
        line for line in lines if (_is_error(line) or ": undefined " in line) and not re.match(r"(?i)\W*warn", line)
    ]
    # A test's source or a log may only mention errors.
    stated = [line for line in errors if _STATES_AN_ERROR.search(line)]
    distinct = list({signature(line): " ".join(line.split()) for line in stated or errors or lines[-1:]}.values())
    return distinct[:1] + distinct[1:][-_LAST_ERRORS:]


def signature(error_line: str) -> str:
    """The same for each time that one fault is met."""
    bare = _INCIDENTAL.sub(lambda found: found[1] or " ", re.sub(TIME, " ", error_line))
    return " ".join(re.findall(r"\w+", bare.casefold()))


def without_places(error_line: str) -> str:
    """A note about a file does not explain every error in it."""
    return _PLACE.sub(" ", error_line)


def without_type(error_line: str) -> str:
    """People quote an error's message, and seldom its class or number."""
    return re.sub(r"(?i)^.{0,60}?(?:error|exception|fatal)[^:]{0,12}:|\[errno \d+\]", " ", error_line)


def _without_frames(output: Sequence[str]) -> list[str]:
    # Python prints a frame's source line below it.
    return [
        line
        for above, line in zip(("", *output), output, strict=False)
        if not _FRAME.match(line) and not (above.lstrip().startswith('File "') and line.startswith("    "))
    ]


def _is_error(line: str) -> bool:
    return bool(
        _FAILURE.search(line.lower()) or _FAILURE_IN_CAPITALS.search(line) or (":" in line and EXCEPTION.match(line))
    )


def _distinct(lines: Iterable[str]) -> list[str]:
    """Lines that differ only in their numbers count once."""
    cleaned = (" ".join(_NOISE.sub(" ", line).split())[:_LINE_CHARS] for line in lines)
    return list({re.sub(r"\d+", "0", line): line for line in cleaned if line}.values())
