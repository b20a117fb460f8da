"""Hashes of lines of code, by which an edit finds the turn that wrote them. The lines themselves are never stored."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from hashlib import blake2b
from statistics import fmean

# Counted without spaces and punctuation. Shorter lines, such as `return nil, err`, are in every file.
_MIN_CHARS, _MIN_STATEMENT_CHARS = 14, 24
_MAX_STATEMENT_LINES = 12
_MAX_TEXT_CHARS = 200_000
# Enough that a project's lines seldom collide, and too few to confirm a guess at a long one.
_HASH_BYTES = 5
_LAYOUT = re.compile(r"[\W_]+")
_ASCII_LAYOUT = bytes(code for code in range(128) if not chr(code).isalnum())
_WORD = re.compile(r"[^\W_]+")
# A line was edited, and not deleted, if the new lines have this share of its words, or its edit kept this share of
# all the words that it replaced. In real sessions, such an edit mostly carried the same work on.
_EDITED_WORDS, _REWRITTEN_WORDS = 0.6, 0.2


class Trace(IntEnum):
    """What a turn did. It is kept above the bits of the hash of the line, the file's name or the branch."""

    WROTE = 0
    EDITED = 1
    DELETED = 2
    # By a command such as `git checkout` or `rm`. "*" stands for all files, and a folder ends in "/".
    DISCARDED_FILE = 3
    DELETED_BRANCH = 4

    def of(self, what: int | str) -> int:
        return self << 8 * _HASH_BYTES | (hash_of(what) if isinstance(what, str) else what)

    def among(self, traces: Iterable[int]) -> set[int]:
        """The hashes in those of this kind."""
        return {one - self.of(0) for one in traces if one >> 8 * _HASH_BYTES == self}


def hash_of(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=_HASH_BYTES).digest())


def discards_of(paths: Iterable[str]) -> set[int]:
    """The traces that a turn may leave when it throws away the changes of these files."""
    return {Trace.DISCARDED_FILE.of(name) for path in paths for name in ("*", *re.findall(r"[^/]+/?", path))}


def all_lines(text: str) -> set[int]:
    return {hash_ for hash_, _ in _units(text.splitlines())}


def old_lines(edits: Sequence[tuple[str, str]]) -> list[int]:
    """The traces of the lines that these edits, each a text before and after, took out and put nowhere else."""
    gone: dict[int, str] = {}
    words, rewritten = set[str](), set[int]()
    for before, after in edits:
        old, new = (text[:_MAX_TEXT_CHARS].splitlines() for text in (before, after))
        units, kept = {hash_: " ".join(old[at.start : at.stop]) for hash_, at in _units(old)}, set(_hashes(after))
        gone = {hash_: text for hash_, text in (gone | units).items() if hash_ not in kept}
        removed, written = (
            _WORD.findall(" ".join(set(one).difference(other))) for one, other in ((old, new), (new, old))
        )
        words.update(written)
        if len(set(removed).intersection(written)) >= _REWRITTEN_WORDS * len(set(removed)):
            rewritten.update(units)
    shares = {hash_: fmean(word in words for word in _WORD.findall(text)) for hash_, text in gone.items()}
    edited = rewritten.union(hash_ for hash_, share in shares.items() if share >= _EDITED_WORDS)
    return [(Trace.EDITED if hash_ in edited else Trace.DELETED).of(hash_) for hash_ in gone]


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
    # Whole files pass through here, and `translate` is several times quicker than the pattern.
    bare = [
        one.encode().translate(None, _ASCII_LAYOUT).decode() if one.isascii() else _LAYOUT.sub("", one) for one in lines
    ]
    opened = [sum(map(line.count, "([{")) - sum(map(line.count, ")]}")) for line in lines]
    for start, line in enumerate(bare):
        for end in {start + 1, _statement_end(lines, opened, start)}:
            unit = "".join(bare[start:end])
            if len(unit) >= (_MIN_CHARS if unit == line else _MIN_STATEMENT_CHARS):
                yield hash_of(unit), range(start, end)


def _statement_end(lines: Sequence[str], opened: Sequence[int], start: int) -> int:
    """After the line that closes its brackets and its chain of calls. A long block counts as its first line alone."""
    depth = 0
    for at in range(start, min(start + _MAX_STATEMENT_LINES, len(lines))):
        depth += opened[at]
        if depth <= 0 and not (at + 1 < len(lines) and lines[at + 1].lstrip().startswith(".")):
            return at + 1
    return start + 1
