"""Judging whether a later note outdates an earlier one, from how alike they are and how the later one is worded.

Likeness cannot tell a change from an addition, so the writer is asked, and a reader sees both notes.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from agent_memory.claims.sentences import CACHED_NOTES, LONGEST_NOTE, content_words, statements

# A note addresses a statement if it has at least this share of its words.
_MIN_ADDRESSED = 0.3
# Beside the cosine, in the choice of a note's sentence: for shared words, and for each kind of value that both have.
_WORDS_WEIGHT, _UNIT_WEIGHT = 0.5, 0.12
# Beyond this cosine, two notes are as often items of one list as versions of one fact.
_SAME_SUBJECT = 0.3
# A note with fewer content words than this is short.
_SHORT_WORDS = 12
# More crowding than this says no more.
_CROWDED = 0.4
# A longer note tells a story, in which many things change.
_ANNOUNCING_CHARS = 600
# Where a verb is active and has the writer as its subject: "Raised", "and raised", "so we raised".
_CLAUSE = r"(?:^(?:[-*] )?|[.;:!]\s+|\b(?:and|so|then|also|we|I|have|just)\s+)"
_NOT_PASSIVE = r"\s+(?!(?:by|in|with|on|at|as|when|after|if)\b)"
_CLAUSE_WORD = r"(?>(?:[^\s.,;:]|[.,;:](?=\S))+)"
_REPORT = re.compile(
    rf"{_CLAUSE}(?:[a-z]{{2,}}ed|set|put|gave|cut|made|took|went|got){_NOT_PASSIVE}", re.IGNORECASE | re.MULTILINE
)
_RESIZED = """changed|moved|upgraded|downgraded|bumped|raised|lifted|increased|doubled|widened|extended|relaxed|lowered
  |reduced|halved|cut|shortened|tightened"""
_REPLACED = "switched|migrated|replaced|swapped|renamed|converted|reverted|removed|dropped|deleted|retired|stopped"
_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
# Not "now", which brings in an addition as often as a change.
_CHANGE = re.compile(
    rf"{_CLAUSE}(?:{_RESIZED}|{_REPLACED}){_NOT_PASSIVE} | \b(?:no\ longer|from\ (?:now|here)\ on)\b", _FLAGS
)
_CONTRAST = re.compile(
    r"""\b(?:instead|rather\ than|no\ (?:longer|more)|any\ ?more|these\ days|previous\w*|old|former\w*|used\ to|gone
      |as\ of|from\ (?:now|\S+(?:\ \S+)?\ to))\b | -> | →""",
    _FLAGS,
)
# The two wordings that were right nine times in ten. "Now", "no longer", "instead of" and "switched" alone were not.
_FROM_TO = re.compile(
    rf"""\b(?:{_RESIZED}|{_REPLACED}|went|goes|migration)(?:\ {_CLAUSE_WORD}){{0,6}}?
      \ from((?:\ {_CLAUSE_WORD}){{1,3}}?)\ to((?:\ {_CLAUSE_WORD}){{1,2}})""",
    _FLAGS,
)
_NEW_FIGURE = re.compile(
    rf"""{_CLAUSE}(?:{_RESIZED}){_NOT_PASSIVE}
      ((?:(?!(?:to|into|with|by|in|as|and|so|which|after|since|because)\b){_CLAUSE_WORD}\ ?){{1,8}})""",
    _FLAGS,
)
_FIGURE = re.compile(r"(?<![\w.])v?\d+(?:[.:,]\d+)*")
_RULE = re.compile(r"\b(?:never|always|must|should|do not|don't)\b", re.IGNORECASE)
_UNITS = re.compile(
    r"""(?<![\w.])(?:\d[\d.,:]*|an?|one|two|three|four|five|six|seven|eight|nine|ten)\s?
        (?:(?P<time>m?s|sec\w*|min\w*|h|hours?|days?|weeks?|months?|years?)|(?P<size>[kmgt]i?b|[mg]i)
          |(?P<share>%|percent)|(?P<clock>utc))(?!\w)
    | (?P<port>(?:port\ |:)\d{4,5}\b) | (?P<version>\b\d+\.\d+\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_IDENTIFIER = re.compile(r"\b[A-Za-z]\w*(?:[._/:]\w+)+|\b[A-Za-z][a-z]+[A-Z]\w+|(?<!\S)--\w+")


class Signals(NamedTuple):
    # The later note's cosine with the earlier one's closest sentence, up to `_SAME_SUBJECT`.
    meaning: float
    # The rest of that cosine, if the earlier note has a figure and the later one another.
    new_figure: float
    # How far the earlier note stands out among the neighbours. A note that is close to many is one more of their kind.
    lead: float
    # A change is usually a report of work, often contrasts with the past, and seldom lays down a rule.
    reports_work: float
    contrasts: float
    is_rule: float
    # How much a sentence that announces a change has in common with one of the earlier note.
    announces: float
    # New identifiers are a sign of another thing of the same kind.
    new_names: float
    # A short note with many close neighbours is one of a list, unless it has a figure or the wording of a change.
    is_bare: float


# A logistic regression on the tuning sets, by `python -m benchmarks rivals`. More signals only learn a writer's style.
_BIAS = -6.81
_WEIGHTS = Signals(
    meaning=14.42,
    new_figure=5.01,
    lead=2.57,
    reports_work=0.87,
    contrasts=0.39,
    is_rule=-1.27,
    announces=4.71,
    new_names=-0.62,
    is_bare=-5.24,
)


class Wording(NamedTuple):
    reports_work: bool
    contrasts: bool
    is_rule: bool
    # The words of each sentence that announces a change.
    changing: tuple[frozenset[str], ...]
    names: frozenset[str]


def signals(older: str, newer: str, meaning: float, lead: float, crowding: float) -> Signals:
    wording = wording_of(newer)
    shares = (_share(one, other) for one in wording.changing for other in statements(older).values())
    lacks = (not (wording.reports_work or wording.contrasts or wording.changing)) + (None not in _units(newer))
    return Signals(
        meaning=min(meaning, _SAME_SUBJECT),
        new_figure=max(meaning - _SAME_SUBJECT, 0) * _has_new_figure(older, newer),
        lead=lead,
        reports_work=wording.reports_work,
        contrasts=wording.contrasts,
        is_rule=wording.is_rule,
        announces=max(shares, default=0),
        new_names=min(sum(name not in older for name in wording.names), 3),
        is_bare=max(1 - len(content_words(newer)) / _SHORT_WORDS, 0) * lacks * min(crowding, _CROWDED),
    )


def log_odds(found: Signals) -> float:
    """That the later note outdates the earlier."""
    return _BIAS + sum(weight * value for weight, value in zip(_WEIGHTS, found, strict=True))


def announces_change(older: str, newer: str) -> bool:
    """Whether the note names the earlier one's value as given up, or reports a new figure for its subject."""
    if len(newer) > _ANNOUNCING_CHARS:
        return False
    theirs = content_words(older)
    # A phrase that both notes have is no news.
    moves = (map(content_words, found.groups()) for found in _FROM_TO.finditer(newer) if found[0] not in older)
    if any(was and was <= theirs and now - theirs for was, now in moves):
        return True
    subjects = (content_words(found[1]) for found in _NEW_FIGURE.finditer(newer) if found[0] not in older)
    if not any(words and len(words & theirs) >= len(words) / 2 for words in subjects):
        return False
    return _has_new_figure(older, newer)


def closest_sentence(text: str, other: str, meanings: Sequence[float] = ()) -> str:
    """The sentence of the text that the other is about. `meanings` has the other's cosine with each sentence."""
    theirs, own = content_words(other), statements(text)
    if len(own) < 2:
        return next(iter(own), text)
    units = _units(other)
    scores = {
        sentence: meaning
        + _WORDS_WEIGHT * _share(words, theirs)
        + _UNIT_WEIGHT * len(units and units & _units(sentence))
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
def wording_of(text: str) -> Wording:
    text = text[:LONGEST_NOTE]
    return Wording(
        reports_work=bool(_REPORT.search(text)),
        contrasts=bool(_CONTRAST.search(text)),
        is_rule=bool(_RULE.search(text)),
        changing=tuple(words for sentence, words in statements(text).items() if _CHANGE.search(sentence)),
        names=frozenset(_IDENTIFIER.findall(text)),
    )


def _has_new_figure(older: str, newer: str) -> bool:
    figures = set(_FIGURE.findall(older, 0, LONGEST_NOTE))
    return bool(figures) and not figures.issuperset(_FIGURE.findall(newer, 0, LONGEST_NOTE))


def _share(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / math.sqrt(len(one) * len(other) or 1)


@lru_cache(maxsize=CACHED_NOTES)
def _units(text: str) -> frozenset[str | None]:
    """The kinds of values in it. Any digit counts as one kind."""
    text = text[:LONGEST_NOTE]
    kinds = frozenset(found.lastgroup for found in _UNITS.finditer(text))
    return kinds | {None} if any(map(str.isdigit, text)) else kinds
