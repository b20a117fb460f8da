"""Keys that notes with nearly the same words have in common, and sketches that tell the rest apart unread.

The keys come from prefix filtering. With each sentence's words in one fixed order, two sentences that differ in at most
two words on each side share two of their first four. So the pairs of those four are the keys.
"""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple
from zlib import crc32

from agent_memory.claims import alternatives, lexicon
from agent_memory.claims.wording import Gist, claim_of, gist_of, whole_sentences

_MASK = 2**63 - 1
_MIXER = 0x9E3779B97F4A7C15
# A sentence's sketch: a bit for each word, a checksum of its values and denials, and whether it is all of its note.
_WORD_BITS = 48
_WORDS = 2**_WORD_BITS - 1
_VALUES = (2**14 - 1) << _WORD_BITS
_ALONE = 1 << 62
_NOTE_WORDS = 30
# In a longer sentence, two differing words are seldom both among the first, so fewer keys do.
_LONG = 7
_LATER_SENTENCES = 3
_MAY_CORRECT = re.compile(r"\d|\b(?:now|not|no|never|instead|from)\b|n't")
_COMMON = lexicon.VERBS | lexicon.GENERIC_NOUNS | lexicon.ATTRIBUTE_NOUNS


class Sketch(NamedTuple):
    sentence: int
    note: int


class Fingerprint(NamedTuple):
    """A note is filed by its first claim. It looks under more keys, as a correction often adds words."""

    keys: list[int]
    sketch: Sketch
    sought: list[tuple[list[int], Sketch]]


def fingerprint(text: str, project: str) -> Fingerprint:
    """Notes of different projects share no key."""
    salt = _word(project)[1]
    parts = whole_sentences(text) or [""]
    claims = [part for part in parts if not _is_chatter(part)] or parts
    note = sum({1 << crc32(word) % 63 for word in text[:400].lower().encode().split()[:_NOTE_WORDS]})
    gist = gist_of(claim_of(claims[0]))
    hashes, first = _sketch(gist, note, alone=len(parts) == 1)
    # "We moved from Poetry to uv" may share nothing but the tool with the note that it outdates.
    tools = [(_word(word)[1] ^ salt) & _MASK for word in gist.words if alternatives.is_known(word)][:2]
    # A heading is no claim: "Deployment notes. The service has 3 replicas."
    later = [part for part in claims[1:] if len(hashes) < 3 or _MAY_CORRECT.search(part)][:_LATER_SENTENCES]
    long = len(hashes) > _LONG
    sought = [(_keys(hashes, 4 if long else 5, 4, salt) + tools, first)]
    for part in later:
        own, sketch = _sketch(gist_of(claim_of(part)), note, alone=False)
        sought.append((_keys(own, 3, 2, salt), sketch))
    return Fingerprint(_keys(hashes, 3 if long else 4, 3, salt) + tools, first, sought)


def resemblance(own: Sketch, sentence: int, note: int) -> float:
    """Above zero where another note is worth reading: the two are alike as a whole, or may disagree on one claim."""
    mine, theirs = own.sentence & _WORDS, sentence & _WORDS
    shared = (mine & theirs).bit_count()
    added, lost = mine.bit_count() - shared, theirs.bit_count() - shared
    if own.sentence & sentence & _ALONE:
        close = min(added, lost) <= min(shared + 1, 3) and max(added, lost) <= 4 + shared // 2
    else:
        may_disagree = (own.sentence ^ sentence) & _VALUES or added == lost == 1
        close = bool(may_disagree) and shared >= 2 and added + lost <= min(shared, 3)
    whole = (own.note & note).bit_count() / ((own.note | note).bit_count() or 1)
    return whole + shared / (shared + added + lost or 1) if close or whole >= 0.7 else 0.0


def _is_chatter(sentence: str) -> bool:
    return sentence.endswith(("!", "?")) or not lexicon.CHATTER_FORMS.isdisjoint(
        sentence[:40].lower().replace(",", "").split()
    )


def _sketch(gist: Gist, note: int, *, alone: bool) -> tuple[list[int], Sketch]:
    hashes = [hashed for _, hashed in sorted(map(_word, set(gist.words)))]
    words = sum({1 << hashed % _WORD_BITS for hashed in hashes})
    values = (crc32(" ".join(gist.values).encode()) << _WORD_BITS) & _VALUES
    return hashes, Sketch(words | values | alone * _ALONE, note)


def _keys(hashes: Sequence[int], paired: int, short: int, salt: int) -> list[int]:
    """Short sentences may share one word only: "We deploy on Heroku", "We deploy on Fly.io"."""
    keys = [first * _MIXER + second for first, second in combinations(hashes[:paired], 2)]
    keys += hashes if 0 < len(hashes) <= short else [sum(hashes)]
    return [(key ^ salt) & _MASK for key in keys]


@lru_cache(maxsize=50_000)
def _word(word: str) -> tuple[int, int]:
    """Its place in the order, in which words that are likely to be rare come first, and its hash."""
    hashed = int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest())
    return (0 if word in _COMMON else -min(len(word), 6)), hashed
