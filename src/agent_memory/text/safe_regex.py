"""Running a caller's regular expression without letting it block the server."""

import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress

import regex

from agent_memory.errors import InvalidInputError
from agent_memory.schemas.documents import PATTERN_CHARS

# A token bucket of CPU time: a pattern starts with this much, and earns more as it advances through the text. An
# ordinary one runs at ten times this rate; a runaway one is stopped within a second.
_CREDIT_SECONDS = 0.6
_CHARS_PER_SECOND = 1_000_000
# Releasing the GIL costs milliseconds when another thread is busy, so only a long search does it.
_GIL_SECONDS = 0.01
_LINES_PER_CHARGE = 16
# A line costs as much as this many characters, however short it is.
_LINE_CHARS = 20
_WINDOW_CHARS = 500_000
_OVERLAP_CHARS = 50_000
# The engine expands each counted repeat when it compiles, and no timeout covers that. This many take about 20 ms.
_MAX_EXPANDED_SIZE = 100_000
_PARTS = regex.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(?P<least>\d[\d\s]*)(?:,[\d\s]*)?\}|.", regex.DOTALL)
_COUNT = regex.compile(r"\{(?:\s|#[^\n]*\n)*+((?:\d(?:\s|#[^\n]*\n)*+)+)")
# With comments or nested sets, brackets no longer show what a repeat applies to.
_UNUSUAL_SYNTAX = regex.compile(r"\(\?#|\(\?[\w-]*(?:x|V1)|\[:")
# With whole-text anchors, lookarounds or possessive repeats, a line may match by itself but not inside a longer text.
_DEPENDS_ON_CONTEXT = regex.compile(r"\\[ABGKRXZz]|\(\?(?![:]|i\)|P<)|\(\*|[*+?}]\+|\{[^\d,]")


class SafeRegex:
    """Create one for each use, since it tracks the CPU time that it has taken."""

    def __init__(self, source: str) -> None:
        if len(source) > PATTERN_CHARS:
            raise InvalidInputError(f"The pattern has over {PATTERN_CHARS:,} characters. Shorten it.")
        if _expanded_size(source) > _MAX_EXPANDED_SIZE:
            raise InvalidInputError(
                "The pattern repeats too much. Use smaller counts in {...}, and nest fewer repeats."
            )
        try:
            self._compiled = regex.compile(source, regex.MULTILINE, cache_pattern=False)
        except Exception as error:
            # On some bad patterns the parser raises other exceptions than its own.
            cause = error if isinstance(error, regex.error) else "it cannot be compiled"
            raise InvalidInputError(
                f"The pattern is not a valid regular expression: {cause}. Put \\ before ( [ * + ? to match them."
            ) from None
        if self._compiled.flags & regex.REVERSE:
            raise InvalidInputError("The pattern cannot search backwards. Leave out (?r).")
        self._literal = source if regex.fullmatch(r"[\w :,/@=-]+", source) else None
        self._can_prefilter = not _DEPENDS_ON_CONTEXT.search(source)
        self._credit = _CREDIT_SECONDS
        self._charged_at = time.thread_time()

    def first_in_each(self, lines: list[str]) -> list[int]:
        """For each line, about where its first match is, or -1. A line also matches if its normalised form does."""
        offsets = self._first_in_each(lines)
        normalized = {
            index: plain
            for index, line in enumerate(lines)
            if offsets[index] < 0 and not line.isascii() and (plain := _normalize(line)) != line
        }
        for index, offset in zip(normalized, self._first_in_each(list(normalized.values())), strict=True):
            offsets[index] = offset
        return offsets

    def _first_in_each(self, lines: list[str]) -> list[int]:
        if self._literal is not None:
            return [line.find(self._literal) for line in lines]
        offsets = [-1] * len(lines)
        self._charged_at = time.thread_time()
        candidates = self._prefilter(lines)
        self._charge(sum(map(len, lines)) + _LINE_CHARS * len(candidates))
        for start in range(0, len(candidates), _LINES_PER_CHARGE):
            batch = candidates[start : start + _LINES_PER_CHARGE]
            for index in batch:
                offsets[index] = match.start() if (match := self._search(lines[index], 0, len(lines[index]))) else -1
            self._charge(sum(len(lines[index]) + _LINE_CHARS for index in batch))
        return offsets

    def _prefilter(self, lines: list[str]) -> Sequence[int]:
        """The lines that may match. One search over many lines is ten times as fast as a search of each."""
        if not self._can_prefilter or not lines:
            return range(len(lines))
        text, deadline = "\n".join(lines), time.monotonic() + _GIL_SECONDS
        found: list[int] = []
        index = position = 0
        with suppress(TimeoutError, MemoryError, RuntimeError):
            while index < len(lines) and time.monotonic() < deadline:
                if not (match := self._compiled.search(text, position, concurrent=False, timeout=_GIL_SECONDS)):
                    return found
                found.append(index := index + text.count("\n", position, match.start()))
                index, position = index + 1, text.find("\n", match.start()) + 1
        return [*found, *range(index, len(lines))]

    def starts(self, text: str) -> Iterator[int]:
        """Where each match begins. Matches may run over several lines."""
        position = 0
        while position < len(text):
            self._charged_at = time.thread_time()
            window_end = position + _WINDOW_CHARS
            match = self._search(text, position, min(len(text), window_end + _OVERLAP_CHARS))
            found = match if match and match.start() < window_end else None
            after = max(found.end(), found.start() + 1, position + 1) if found else window_end
            self._charge(after - position + 50)
            if found:
                yield found.start()
            position = after

    def _search(self, text: str, start: int, end: int) -> regex.Match[str] | None:
        try:
            try:
                return self._compiled.search(text, start, end, concurrent=False, timeout=_GIL_SECONDS)
            except TimeoutError:
                self._charge(end - start)
                return self._compiled.search(text, start, end, concurrent=True, timeout=_CREDIT_SECONDS)
        except (TimeoutError, MemoryError, RuntimeError):
            raise _too_slow() from None

    def _charge(self, characters: int) -> None:
        moment = time.thread_time()
        self._credit += characters / _CHARS_PER_SECOND - (moment - self._charged_at)
        self._credit, self._charged_at = min(self._credit, _CREDIT_SECONDS), moment
        if self._credit < 0:
            raise _too_slow()


def _normalize(line: str) -> str:
    """macOS and PDFs write an accent apart from its letter, and word processors put in no-break spaces."""
    return unicodedata.normalize("NFC", line).replace("\u00a0", " ").replace("\u202f", " ")


def _too_slow() -> InvalidInputError:
    return InvalidInputError(
        "The pattern takes too long to match and was stopped. Simplify it: drop a leading .* and repeats of repeats."
    )


def _expanded_size(source: str) -> int:
    """An upper bound on the nodes that the pattern compiles to."""
    if _UNUSUAL_SYNTAX.search(source):
        size = len(source) << min(source.count(")+"), 64)
        for count in _COUNT.findall(source):
            size *= int(regex.sub(r"#.*|\s", "", count)) + 1
        return size
    # For each open group: its size so far, and the size of its last item, which a repeat would apply to.
    groups = [[0, 0]]
    for part in _PARTS.finditer(source):
        if part[0] == "(":
            groups.append([0, 0])
        elif part["least"] or part[0] == "+":
            more = groups[-1][1] * int("".join((part["least"] or "1").split()))
            groups[-1] = [groups[-1][0] + more, groups[-1][1] + more]
        else:
            item = 1 + (groups.pop()[0] if part[0] == ")" and len(groups) > 1 else 0)
            groups[-1] = [groups[-1][0] + item, item]
    return sum(size for size, _ in groups)
