"""Finding rivals: earlier notes on the same subject, which a new note may contradict.

Similarity cannot tell a change from an addition, so the writer is asked, and a reader sees both notes.
"""

import math
from collections.abc import Mapping
from functools import cache
from itertools import repeat
from typing import NamedTuple

from agent_memory.claims.sentences import content_words, statements

# Weights in a rival's strength: the cosine, the words of the whole notes, and those of their closest statements.
_MEANING, _WHOLE, _STATEMENT = 0.47, 0.2, 0.33
# A note addresses a statement if it has at least this share of its words.
_MIN_ADDRESSED = 0.3


class Rival(NamedTuple):
    # From 0 to 1.
    strength: float
    sentence: str


class Rarity:
    """Compares sets of words by how rare the shared ones are in a store."""

    def __init__(self, counts: Mapping[str, int], total: int) -> None:
        self._weights = {word: math.log(1 + total / max(count, 1)) for word, count in counts.items()}
        self._rarest = math.log(1 + total)
        self._mass = cache(self._sum)

    def likeness(self, one: frozenset[str], other: frozenset[str]) -> float:
        """The cosine of the two sets, with each word weighted by its rarity."""
        shared = one & other
        return self._sum(shared) / math.sqrt(self._mass(one) * self._mass(other)) if shared else 0.0

    def _sum(self, words: frozenset[str]) -> float:
        return sum(map(self._weights.get, words, repeat(self._rarest)))


def rivalry(older: str, newer: str, rarity: Rarity, cosine: float | None) -> Rival:
    """`cosine` is that of the two notes, where both have vectors."""
    theirs = content_words(newer)
    whole = rarity.likeness(content_words(older), theirs)
    claims = {theirs, *statements(newer).values()}
    best, sentence = 0.0, next(iter(statements(older)), older)
    for candidate, own in statements(older).items():
        if not own.isdisjoint(theirs) and (likeness := max(rarity.likeness(own, claim) for claim in claims)) > best:
            best, sentence = likeness, candidate
    # Without vectors, word overlap stands in for the cosine. It is about half as high, so both overlaps are added.
    meaning = min(whole + best, 1) if cosine is None else cosine
    return Rival(_MEANING * meaning + _WHOLE * whole + _STATEMENT * best, sentence)


def unaddressed(older: str, newer: str) -> list[str]:
    """The older note's statements that the newer one does not address, apart from the closest one."""
    theirs = content_words(newer)
    shares = {one: len(own & theirs) / len(own) for one, own in statements(older).items() if len(own) > 1}
    subject = max(shares, key=shares.__getitem__, default=None)
    return [sentence for sentence, share in shares.items() if sentence != subject and share < _MIN_ADDRESSED]
