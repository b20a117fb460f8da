"""Preparing a text to be stored: removing secrets and colour codes, measuring it, and choosing its chunking."""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from agent_memory import limits
from agent_memory.errors import InvalidInputError
from agent_memory.schemas.documents import DocumentRequest
from agent_memory.store.queries.document_texts import TextStats
from agent_memory.text.chunking import CHUNK_BYTES, ChunkingOptions
from agent_memory.text.outline import Syntax, method_for
from agent_memory.text.secrets import redact_in_parts

# One emoji makes Python store a whole string at four bytes a character. Split into parts of this size, only the parts
# that have one pay for it.
_PART_CHARS = 500_000
# A terminal's colour code joins the word after it, which would hide that word from search and from redaction.
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


class Content:
    """A text that is kept in parts of whole lines, and can be sliced like one string."""

    def __init__(self, parts: Iterable[str], redacted: tuple[str, ...] = ()) -> None:
        self.parts = tuple(parts)
        self.redacted = redacted
        self.stats = measure(self.parts)
        self._starts = [0, *accumulate(map(len, self.parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, wanted: slice) -> str:
        start, end, _ = wanted.indices(len(self))
        touched = range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, end))
        return "".join(self.parts[i][max(0, start - self._starts[i]) : end - self._starts[i]] for i in touched)


def clean(text: str) -> Content:
    size = sum(len(part.encode()) for part in split(text))
    if size > limits.DOCUMENT_BYTES:
        limit = limits.DOCUMENT_BYTES >> 20
        raise InvalidInputError(f"The text has {size:,} bytes as UTF-8 and the limit is {limit} MB. Split it.")
    parts = list(redact_in_parts(_COLOUR.sub("", text), _PART_CHARS))
    if all(part.text.isspace() for part in parts):
        raise InvalidInputError("It holds no text.")
    kinds = dict.fromkeys(kind for part in parts for kind in part.kinds)
    return Content((part.text for part in parts), tuple(kinds))


def measure(parts: Iterable[str]) -> TextStats:
    checksum = hashlib.sha256()
    size = characters = line_ends = 0
    last = ""
    for part in parts:
        checksum.update(data := part.encode())
        size, characters, line_ends = size + len(data), characters + len(part), line_ends + part.count("\n")
        last = part[-1:] or last
    return TextStats(checksum=checksum.hexdigest(), size=size, characters=characters, lines=line_ends + (last != "\n"))


def chunking_for(options: DocumentRequest, syntax: Syntax, sample: str) -> ChunkingOptions:
    """`sample` is the text or its start."""
    automatic = "regex" if options.pattern else method_for(syntax, sample)
    return ChunkingOptions(
        syntax=syntax,
        chunking=automatic if options.chunking == "auto" else options.chunking,
        chunk_size=options.chunk_size or CHUNK_BYTES,
        pattern=options.pattern,
    )


def split(text: str) -> Iterator[str]:
    """The text in parts of whole lines."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _PART_CHARS) + 1 or len(text)
        yield text[start:end]
        start = end
