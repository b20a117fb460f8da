"""Detecting simple changes of a fact: the same sentence negated, or with another number, version or name.

Marking a true fact as outdated is worse than missing a change, which `rivals` still reports.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from agent_memory.claims.sentences import CACHED_NOTES, sentences
from agent_memory.text.terms import fold, stem

Verdict = Literal["changes", "restates"]
WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[#$€£]?[^\W\u3040-\u30ff\u4e00-\u9fff]+(?:[-./:,@]+\w+)*[+#%]*")
_NEGATION = re.compile(r"\b(?:no longer|not|never)\b|n['’]t\b|(?<=\bcan)not\b", re.IGNORECASE)
NUMBER = re.compile(r"[v$€£]?\d[\d.,:]*[a-z%]{0,3}", re.IGNORECASE)
_UNIT_GAP = re.compile(r"(?<=\d) (?=(?:[kmgt]i?b|ms)\b)", re.IGNORECASE)
_FILLER = frozenset(("the", "a", "an", "now", "again", "do", "does"))
# A number after these words identifies a thing, as in "PR 12". A name after a scope word says whom the fact applies to.
# Neither is a value that changed.
_NUMBERED = frozenset(("pr", "issu", "ticket", "step", "phase", "sprint", "build", "shard", "host", "day"))
_SCOPES = frozenset(("for", "of", "in"))
_LEADS_TO_A_NAME = frozenset(("is", "are", "use", "with", "on", "to"))


@dataclass(frozen=True)
class _Statement:
    written: tuple[str, ...]
    negated: bool

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(stem(fold(word)) for word in self.written)


def compare(older: str, newer: str) -> Verdict | None:
    """A note has changed if its first statement has, or if another has and all the others are repeated."""
    new, verdicts = list(_statements(newer)), list[Verdict | None]()
    for statement in _statements(older):
        verdicts.append(_verdict(statement, new))
        # True of most pairs, so the rest is seldom read.
        if verdicts[0] is None:
            return None
    if "changes" not in verdicts:
        return "restates" if verdicts and None not in verdicts else None
    return "changes" if verdicts[0] == "changes" or None not in verdicts else None


def changed_sentence(older: str, newer: str) -> str:
    """The older note's first sentence that the newer one changes, or else all of it."""
    new = list(_statements(newer))
    return next(
        (one for one in sentences(older) if (old := _statement(one)) and _verdict(old, new) == "changes"), older
    )


def says_which(word: str) -> bool:
    """Whether the name or number after it identifies a thing, and so is no value."""
    return stem(word) in _NUMBERED | _SCOPES


def _verdict(old: _Statement, newer: Sequence[_Statement]) -> Verdict | None:
    # Filtering by length first saves stemming most statements.
    newer = [new for new in newer if len(new.written) == len(old.written)]
    same = [new for new in newer if new.keys == old.keys]
    if any(new.negated == old.negated for new in same):
        return "restates"
    return "changes" if same or any(_swaps_a_value(old, new) for new in newer) else None


def _swaps_a_value(old: _Statement, new: _Statement) -> bool:
    if len(old.keys) < 3 or old.negated or new.negated:
        return False
    at, *more = (i for i, (was, now) in enumerate(zip(old.keys, new.keys, strict=True)) if was != now)
    if more or at == 0:
        return False
    pair, before = (old.written[at], new.written[at]), old.keys[at - 1]
    if all(map(NUMBER.fullmatch, pair)):
        return before not in _NUMBERED
    # Early in a sentence, or beside a number, a name says what the sentence is about.
    if 2 * at < len(old.keys) or before in _SCOPES or any(map(NUMBER.fullmatch, old.written)):
        return False
    are_names = not any(word.isalpha() and (word.islower() or not word.isascii()) for word in pair)
    return are_names + (before in _LEADS_TO_A_NAME) + (at == len(old.keys) - 1) >= 2


def _statements(text: str) -> Iterator[_Statement]:
    return filter(None, map(_statement, sentences(text)))


@lru_cache(maxsize=CACHED_NOTES)
def _statement(sentence: str) -> _Statement | None:
    """Questions and exclamations state nothing."""
    plain, negations = _NEGATION.subn(" ", _UNIT_GAP.sub("", sentence))
    written = tuple(word for word in WORD.findall(plain) if word.lower() not in _FILLER)
    return _Statement(written, bool(negations % 2)) if written and not sentence.endswith(("?", "!")) else None
