"""New code or a command, cut down to the few plain words that notes are searched with."""

import re
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise

import regex

from agent_memory.text.terms import STOP_WORDS, fold, stem, words

_PART = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{M}]+")
_QUALIFIER = re.compile(r"::|->|[./:@\\]")
_LETTERS = re.compile(r"[^\W\d_]{3}")
# As in `strcpy`. Shorter ones, such as `json` and `cmd`, are everywhere.
_COINED_LETTERS = 6


def plain_words(code: str) -> list[str]:
    """Notes are prose, so `maxPollRecords` is searched as "max poll records"."""
    parts = (part.lower() for part in _PART.findall(code))
    return [part for part in parts if len(part) > 1 and part not in STOP_WORDS]


def names_in(code: str, is_word: Callable[[str], bool]) -> dict[str, str]:
    """By their terms. `self.session.query` also gives `session.query`. A name of one part must be in a call."""
    names: dict[str, str] = {}
    for word in words(code):
        whole, is_call = code[word.start : word.end], code.startswith("(", word.end)
        if (word.is_identifier or is_call) and not whole.startswith("-"):
            pieces = _QUALIFIER.split(whole)
            for name in filter(_LETTERS.search, (whole, *pieces, *map(".".join, pairwise(pieces)))):
                is_coined = is_call and len(name) >= _COINED_LETTERS and not is_word(name)
                names |= {one.terms[0]: name for one in words(name) if one.is_identifier or is_coined}
    return names


def telling_words(code: str, task_terms: Collection[str], names: Mapping[str, float]) -> list[str]:
    """Its words, starting with the lines that have most of the task's terms and of these weighted names."""

    def weight(line: str) -> float:
        of_task = sum(term in task_terms for term in {stem(fold(word)) for word in plain_words(line)})
        return of_task + sum(own for name, own in names.items() if name in line)

    return plain_words(" ".join(sorted(code.splitlines(), key=weight, reverse=True)))
