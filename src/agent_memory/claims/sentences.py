"""Splitting a note into sentences and their content words."""

import re
from collections.abc import Mapping
from functools import lru_cache

from agent_memory.text.terms import CACHED_WORDS, words

# Only this much of a note is compared. A longer one is a report, which one changed figure hardly outdates.
LONGEST_NOTE = 3000
# Enough for one batch of an import and the notes that it is compared with.
CACHED_NOTES = 512
_SENTENCE = re.compile(r"(?>(?:[^.!?;\n。`]++|`[^`\n]{1,200}`|`|[.!?;](?=\S)|(?<=e\.g|i\.e)\.)+)[.!?。]?")


def sentences(text: str) -> list[str]:
    """Each is an exact piece of the text."""
    return [sentence for part in _SENTENCE.findall(text, 0, LONGEST_NOTE) if (sentence := part.strip())]


@lru_cache(maxsize=CACHED_NOTES)
def statements(text: str) -> Mapping[str, frozenset[str]]:
    """Each sentence with its content words: stemmed, with the parts of identifiers, and without stop words."""
    return {sentence: frozenset().union(*map(_keys, sentence.split())) for sentence in sentences(text)}


@lru_cache(maxsize=CACHED_NOTES)
def content_words(text: str) -> frozenset[str]:
    return frozenset().union(*statements(text).values())


@lru_cache(maxsize=CACHED_WORDS)
def _keys(token: str) -> tuple[str, ...]:
    return tuple(key for word in words(token) for key in word.keys)
