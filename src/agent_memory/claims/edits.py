"""Recognising a note that is an edited copy of an earlier one.

A note about another thing of the same kind is often a copy too, but it mostly differs from its first words on. The
limits were chosen with `python -m benchmarks revisions`.
"""

import re
from itertools import pairwise
from typing import Literal

from agent_memory.claims.changes import NUMBER, WORD, says_which
from agent_memory.claims.sentences import LONGEST_NOTE, content_words

Edit = Literal["wording", "figure", "name"]
# A copy starts with this many of the same words, and keeps this many of the earlier note's, and this share of them.
_MIN_OPENING, _MIN_KEPT, _MIN_KEPT_SHARE = 2, 5, 0.6
_MAX_VALUES = 2
_QUOTED = re.compile(r"`[^`]+`")
_PLAIN_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]*(?:-[^\W\d_A-Z]+)*")


def find_edit(older: str, newer: str) -> Edit | None:
    """`figure` or `name` if the copy has others in the place of one or two, and keeps the rest. Names are from code."""
    old, new = (WORD.findall(text, 0, LONGEST_NOTE) for text in (older, newer))
    was, now = ([word.lower() for word in own] for own in (old, new))
    lost, kept = set(was).difference(now), set(was).intersection(now)
    at = next((at for at, (one, other) in enumerate(zip(was, now, strict=False)) if one != other), 0)
    if not lost or at < _MIN_OPENING or len(kept) < max(_MIN_KEPT, _MIN_KEPT_SHARE * len(set(was))):
        return None
    swaps_values = (
        len(lost) <= _MAX_VALUES
        and was[at] in lost
        and now[at] not in kept
        and _is_value(old[at], older)
        and _is_value(new[at], newer)
    )
    # Another name with another figure is another thing, as is a name right after "The topic", or after "for".
    names_another = (
        len({bool(NUMBER.match(word)) for word in lost}) > 1
        or len(content_words(" ".join(was[:at]))) < _MIN_OPENING
        or any(word in lost and says_which(before) for before, word in pairwise(was))
    )
    if names_another or not swaps_values:
        return "wording"
    return "figure" if NUMBER.match(was[at]) else "name"


def swaps_code(older: str, newer: str) -> bool:
    """Whether the newer note lacks a path or a word of a quoted command that the older has, other than a figure."""
    lost = set(WORD.findall(older, 0, LONGEST_NOTE)).difference(WORD.findall(newer, 0, LONGEST_NOTE))
    return any(not NUMBER.match(word) and ("/" in word or _is_quoted(word, older)) for word in lost)


def _is_value(word: str, text: str) -> bool:
    return not _PLAIN_WORD.fullmatch(word) or _is_quoted(word, text)


def _is_quoted(word: str, text: str) -> bool:
    return any(word in WORD.findall(code) for code in _QUOTED.findall(text))
