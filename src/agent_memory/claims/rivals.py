"""Judging whether a later note outdates an earlier one, from how alike they are and how the later one is worded.

Likeness cannot tell a change from an addition, so the writer is asked, and a reader sees both notes.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from agent_memory.claims.sentences import CACHED_NOTES, LONGEST_NOTE, content_words, statements

# A note addresses a statement if it has at least this share of its words.
_MIN_ADDRESSED = 0.3
# Beside the cosine, in the choice of a note's sentence: for shared words, and for each kind of value that both have.
_WORDS_WEIGHT, _UNIT_WEIGHT = 0.5, 0.12
# A longer note tells a story, in which many things change.
_ANNOUNCING_CHARS = 600
# Where a verb is active and has the writer as its subject: "Raised", "and raised", "so we raised".
_CLAUSE = r"(?:^(?:[-*] )?|[.;:!]\s+|\b(?:and|so|then|also|we|I|have|just)\s+)"
_NOT_PASSIVE = r"\s+(?!(?:by|in|with|on|at|as|when|after|if)\b)"
_CLAUSE_WORD = r"(?:[^\s.,;:]|[.,;:](?=\S))++"
_REPORT = re.compile(
    rf"{_CLAUSE}(?:[a-z]{{2,}}ed|set|put|gave|cut|made|took|went|got){_NOT_PASSIVE}", re.IGNORECASE | re.MULTILINE
)
_CHANGE_VERB = rf"""{_CLAUSE}(?:switched|moved|migrated|replaced|swapped|changed|renamed|converted|reverted|upgraded
  |downgraded|bumped|raised|lifted|increased|doubled|widened|extended|relaxed|lowered|reduced|halved|cut|shortened
  |tightened|removed|dropped|deleted|retired|stopped){_NOT_PASSIVE}"""
_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
# Not "now", which brings in an addition as often as a change.
_CHANGE = re.compile(rf"{_CHANGE_VERB} | \b(?:no\ longer|from\ (?:now|here)\ on)\b", _FLAGS)
_SUBJECT = rf"(?:^|[.;:,]\ |\b(?:so|and)\ )((?:(?!(?:so|and|can)\ ){_CLAUSE_WORD}\ ){{1,8}}?)"
_OBJECT = rf"((?:(?!(?:to|into|with|by|in|as|and|so|which|after|since|because)\b){_CLAUSE_WORD}\ ?){{1,8}})"
# The words for the thing that a note says has changed, and the share of them that an outdated note has.
_CHANGED_THINGS = {
    re.compile(_CHANGE_VERB + _OBJECT, _FLAGS): 0.5,
    re.compile(rf"{_SUBJECT}no\ longer\b", _FLAGS): 0.5,
    # With one new word, this is often another thing of the same kind.
    re.compile(rf"{_SUBJECT}now\b(?![^.;]*\b(?:also|too|as\ well|own|same|separate))", _FLAGS): 1,
}
_INSTEAD = re.compile(rf"(?<!\S)({_CLAUSE_WORD}),? instead of((?: {_CLAUSE_WORD}){{1,2}})", re.IGNORECASE)
_RULE = re.compile(r"\b(?:never|always|must|should|do not|don't)\b", re.IGNORECASE)
_UNITS = re.compile(
    r"""(?<![\w.])(?:\d[\d.,:]*|an?|one|two|three|four|five|six|seven|eight|nine|ten)\s?
        (?:(?P<time>m?s|sec\w*|min\w*|h|hours?|days?|weeks?|months?|years?)|(?P<size>[kmgt]i?b|[mg]i)
          |(?P<share>%|percent)|(?P<clock>utc))(?!\w)
    | (?P<port>(?:port\ |:)\d{4,5}\b) | (?P<version>\b\d+\.\d+\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_WORD = re.compile(r"\w+")
_IDENTIFIER = re.compile(r"\b[A-Za-z]\w*(?:[._/:]\w+)+|\b[A-Za-z][a-z]+[A-Z]\w+|(?<!\S)--\w+")


class Likeness(NamedTuple):
    """How a note compares with one of its neighbours, and how that one stands among the others."""

    # The cosine of the two notes.
    meaning: float
    # The mean similarity of each of the note's tokens with the neighbour's closest.
    tokens: float
    # How much better its tokens match the note's than those of any other neighbour. Negative for all but the best.
    lead: float
    # How much of the note only this neighbour matches. Much of that means the same form, and often another subject.
    sole_match: float


class Signals(NamedTuple):
    """A `Likeness`, and what the wording shows."""

    meaning: float
    tokens: float
    lead: float
    sole_match: float
    # A change is usually a report of work, and seldom lays down a rule, explains, quotes code or leaves work open.
    reports_work: float
    is_rule: float
    explains: float
    quotes_code: float
    is_todo: float
    # The earlier note is work that was still open.
    was_todo: float
    # How much a sentence that announces a change has in common with one of the earlier note.
    announces: float
    # Copied phrases and new identifiers are signs of another thing of the same kind.
    copied: float
    new_names: float


# A logistic regression on the tuning sets, by `python -m benchmarks rivals`.
_BIAS = -5.58
_WEIGHTS = Signals(
    meaning=1.28,
    tokens=15.31,
    lead=22.31,
    sole_match=-26.97,
    reports_work=1.08,
    is_rule=-1.92,
    explains=-0.96,
    quotes_code=-1.06,
    is_todo=-3.64,
    was_todo=1.76,
    announces=6.72,
    copied=-10.36,
    new_names=-0.61,
)


class _Wording(NamedTuple):
    reports_work: bool
    is_rule: bool
    # The words of each sentence that announces a change.
    changing: tuple[frozenset[str], ...]
    names: frozenset[str]


def signals(older: str, newer: str, likeness: Likeness) -> Signals:
    wording = _wording(newer)
    shares = (_share(one, other) for one in wording.changing for other in statements(older).values())
    older, newer = older[:LONGEST_NOTE], newer[:LONGEST_NOTE]
    phrases = _phrases(newer)
    return Signals(
        *likeness,
        reports_work=wording.reports_work,
        is_rule=wording.is_rule,
        explains=" because " in newer,
        quotes_code="`" in newer,
        is_todo=newer.startswith("TODO"),
        was_todo=older.startswith("TODO"),
        announces=max(shares, default=0),
        copied=len(phrases & _phrases(older)) / (len(phrases) or 1),
        new_names=min(sum(name not in older for name in wording.names), 3),
    )


def log_odds(found: Signals) -> float:
    """That the later note outdates the earlier."""
    return _BIAS + sum(weight * value for weight, value in zip(_WEIGHTS, found, strict=True))


def announces_change(older: str, newer: str) -> bool:
    """Whether the note says in so many words that it changes a thing of which the earlier one speaks."""
    if len(newer) > _ANNOUNCING_CHARS:
        return False
    theirs = content_words(older)
    choices = (map(content_words, found) for found in _INSTEAD.findall(newer))
    return any(chosen - theirs and given_up & theirs for chosen, given_up in choices) or any(
        len(words & theirs) >= share * len(words)
        for pattern, share in _CHANGED_THINGS.items()
        for found in pattern.finditer(newer)
        # A phrase that both notes have is no news.
        if found[0] not in older and (words := content_words(found[1]))
    )


def closest_sentence(text: str, other: str, meanings: Sequence[float] = ()) -> str:
    """The sentence of the text that the other is about. `meanings` has the other's cosine with each sentence."""
    theirs, own = content_words(other), statements(text)
    if len(own) < 2:
        return next(iter(own), text)
    units = _units(other)
    scores = {
        sentence: meaning + _WORDS_WEIGHT * _share(words, theirs) + _UNIT_WEIGHT * len(units & _units(sentence))
        for (sentence, words), meaning in zip(own.items(), meanings or [0] * len(own), strict=True)
    }
    # A sentence that the other repeats is not in question.
    return max(scores, key=lambda sentence: (sentence not in statements(other), scores[sentence]))


def unaddressed(older: str, newer: str) -> list[str]:
    """The older note's statements that the newer one does not address, apart from the closest one."""
    theirs = content_words(newer)
    shares = {one: len(own & theirs) / len(own) for one, own in statements(older).items() if len(own) > 1}
    subject = max(shares, key=shares.__getitem__, default=None)
    return [sentence for sentence, share in shares.items() if sentence != subject and share < _MIN_ADDRESSED]


@lru_cache(maxsize=CACHED_NOTES)
def _wording(text: str) -> _Wording:
    text = text[:LONGEST_NOTE]
    return _Wording(
        reports_work=bool(_REPORT.search(text)),
        is_rule=bool(_RULE.search(text)),
        changing=tuple(words for sentence, words in statements(text).items() if _CHANGE.search(sentence)),
        names=frozenset(_IDENTIFIER.findall(text)),
    )


def _share(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / math.sqrt(len(one) * len(other) or 1)


@lru_cache(maxsize=16)
def _phrases(text: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(_WORD.findall(text.lower())))


@lru_cache(maxsize=CACHED_NOTES)
def _units(text: str) -> frozenset[str | None]:
    """The kinds of values in it. Any digit counts as one kind."""
    text = text[:LONGEST_NOTE]
    kinds = frozenset(found.lastgroup for found in _UNITS.finditer(text))
    return kinds | {None} if any(map(str.isdigit, text)) else kinds
