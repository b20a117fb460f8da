"""Splitting a long note into the passages that are searched, and finding each one's features."""

from collections.abc import Iterator
from dataclasses import dataclass

import regex

from agent_memory.records import Span
from agent_memory.text.dates import mentions_time
from agent_memory.text.terms import fold

# Sizes are in bytes, which predict tokens in any script. Small encoders are trained on 128 tokens, about 600 bytes.
WHOLE_BYTES = 600
# A few sentences. In a longer passage, a single sentence has too little effect on the vector.
_PASSAGE_BYTES = 360
# A paragraph this short is a title, and stays with what follows it.
_TITLE_BYTES = 40
_SENTENCE_END = regex.compile(r"(?<=[.!?][\"'’”)\]]?)(?<!\b(?:e\.g|i\.e|vs|\d)\.)\s+|(?<=[。！？])\s*|\n\s*")
_BLANK_LINE = regex.compile(r"\n\s*\n\s*\Z")
_SPACE = regex.compile(r"\s+")
# "Ana: ...", "[10:32] Ana Silva: ...", "**Ana** (lead): ...", "user: ...".
_LABEL = regex.compile(
    r"\s*(?:[\[(][^\])\n]{1,40}[\])]\s*)?[*@<]*(\p{L}[\p{L}.'’-]{1,24}(?: \p{Lu}[\p{L}.'’-]{0,24}){0,2})[*>]*"
    r"(?: \([^)\n]{1,40}\))?(?::\**\s|：)"
)
_QUESTION_MARK = regex.compile(r"\w\?+!*(?![\w.?=:])|？")


@dataclass(frozen=True, slots=True)
class Features:
    """Ranking features of a passage: its speaker, whether it asks a question, and whether it mentions a time."""

    # The folded words of the label that the text opens with, separated by spaces.
    subject: str = ""
    asks: bool = False
    dated: bool = False


def split_passages(text: str) -> list[Span]:
    """Whole sentences, packed into passages that cover the text. A paragraph starts a new one where it can."""
    if _size(text) <= WHOLE_BYTES:
        return [Span(0, len(text))]
    spans = []
    start = size = 0
    for begin, end in _units(text):
        grown = size + _size(text[begin:end])
        new_paragraph = size > _TITLE_BYTES and _BLANK_LINE.search(text, start, begin)
        if size and (grown > _PASSAGE_BYTES or new_paragraph):
            spans.append(_trimmed(text, start, begin))
            start, grown = begin, grown - size
        size = grown
    spans.append(_trimmed(text, start, len(text)))
    return [span for span in spans if span.end > span.start] or [Span(0, len(text))]


def find_features(text: str) -> Features:
    subject = " ".join(map(fold, label[1].split())) if (label := _LABEL.match(text)) else ""
    return Features(subject, bool(_QUESTION_MARK.search(text)), mentions_time(text))


def _units(text: str) -> Iterator[tuple[int, int]]:
    """Sentences; the words of one that is too long; slices of a word that is too long."""
    for sentence in _split(text, 0, len(text), _SENTENCE_END):
        if _size(text[slice(*sentence)]) <= WHOLE_BYTES:
            yield sentence
            continue
        for start, end in _split(text, *sentence, _SPACE):
            step = _PASSAGE_BYTES if text[start:end].isascii() else _PASSAGE_BYTES // 4
            yield from ((at, min(at + step, end)) for at in range(start, end, step))


def _split(text: str, start: int, end: int, boundary: regex.Pattern[str]) -> Iterator[tuple[int, int]]:
    for match in boundary.finditer(text, start, end):
        if match.end() > start:
            yield start, match.end()
            start = match.end()
    if start < end:
        yield start, end


def _trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return Span(end - len(piece.lstrip()), start + len(piece.rstrip()))


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
