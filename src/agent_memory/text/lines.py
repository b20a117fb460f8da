"""Hashes of lines of code, by which an edit finds the turn that wrote them. The lines themselves are never stored."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b

# Counted without spaces and punctuation. Shorter lines, such as `return nil, err`, are in every file.
_MIN_CHARS, _MIN_STATEMENT_CHARS = 14, 24
_MAX_STATEMENT_LINES = 12
_MAX_TEXT_CHARS = 200_000
# Enough that a project's lines seldom collide, and too few to confirm a guess at a long one.
_HASH_BYTES = 5
_LAYOUT = re.compile(r"[\W_]+")


def new_lines(before: str, after: str) -> list[int]:
    """The hashes of the lines that `after` has and `before` has not, whatever a formatter has done to either."""
    old = set(_hashes(before))
    return [one for one in dict.fromkeys(_hashes(after)) if one not in old]


def _hashes(text: str) -> Iterator[int]:
    """Of each line, and of each statement that spans several, since a formatter may wrap or join them."""
    lines = text[:_MAX_TEXT_CHARS].splitlines()
    bare = [_LAYOUT.sub("", line) for line in lines]
    opened = [sum(map(line.count, "([{")) - sum(map(line.count, ")]}")) for line in lines]
    for start, line in enumerate(bare):
        for unit in {line, "".join(bare[start : _statement_end(lines, opened, start)])}:
            if len(unit) >= (_MIN_CHARS if unit == line else _MIN_STATEMENT_CHARS):
                yield int.from_bytes(blake2b(unit.encode(errors="replace"), digest_size=_HASH_BYTES).digest())


def _statement_end(lines: Sequence[str], opened: Sequence[int], start: int) -> int:
    """After the line that closes its brackets and its chain of calls. A long block counts as its first line alone."""
    depth = 0
    for at in range(start, min(start + _MAX_STATEMENT_LINES, len(lines))):
        depth += opened[at]
        if depth <= 0 and not (at + 1 < len(lines) and lines[at + 1].lstrip().startswith(".")):
            return at + 1
    return start + 1
