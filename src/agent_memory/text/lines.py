"""Hashes of lines of code, by which an edit finds the turn that wrote them. The lines themselves are never stored."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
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


def hashes_by_line(text: str, wanted: Collection[int]) -> dict[int, set[int]]:
    """The hashes of a file's wanted lines, each with the numbers of the lines that it covers."""
    start = max(min(wanted) - 1 - _MAX_STATEMENT_LINES, 0)
    found: defaultdict[int, set[int]] = defaultdict(set)
    for hash_, places in _units(text.split("\n")[start : max(wanted) + _MAX_STATEMENT_LINES]):
        if numbers := {start + at + 1 for at in places if start + at + 1 in wanted}:
            found[hash_] |= numbers
    return found


def _hashes(text: str) -> Iterator[int]:
    return (hash_ for hash_, _ in _units(text[:_MAX_TEXT_CHARS].splitlines()))


def _units(lines: Sequence[str]) -> Iterator[tuple[int, range]]:
    """Each line's hash, and that of each statement that spans several, since a formatter may wrap or join them."""
    bare = [_LAYOUT.sub("", line) for line in lines]
    opened = [sum(map(line.count, "([{")) - sum(map(line.count, ")]}")) for line in lines]
    for start, line in enumerate(bare):
        for end in {start + 1, _statement_end(lines, opened, start)}:
            unit = "".join(bare[start:end])
            if len(unit) >= (_MIN_CHARS if unit == line else _MIN_STATEMENT_CHARS):
                digest = blake2b(unit.encode(errors="replace"), digest_size=_HASH_BYTES).digest()
                yield int.from_bytes(digest), range(start, end)


def _statement_end(lines: Sequence[str], opened: Sequence[int], start: int) -> int:
    """After the line that closes its brackets and its chain of calls. A long block counts as its first line alone."""
    depth = 0
    for at in range(start, min(start + _MAX_STATEMENT_LINES, len(lines))):
        depth += opened[at]
        if depth <= 0 and not (at + 1 < len(lines) and lines[at + 1].lstrip().startswith(".")):
            return at + 1
    return start + 1
