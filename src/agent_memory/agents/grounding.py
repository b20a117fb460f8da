"""Cheap checks that a model's sentence says no more than its sources. They catch invention, not misreading."""

import re
import unicodedata
from collections.abc import Sequence

from agent_memory.agents.llm import errors
from agent_memory.agents.prompts import INSTRUCTIONS
from agent_memory.text.terms import STOP_WORDS

_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W_\u3040-\u9fff\uac00-\ud7af]+")
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_THOUSANDS = re.compile(r"(?<=\d)[,_](?=\d{3}\b)")
# A path, address, flag or name from code: what an agent would paste into a command.
_CODE = re.compile(r"(?<![\w./-])(?:--\w[\w-]+|[\w./:-]*\w\w(?:_|\.(?=[a-z]{2})|://|/\w+/)[\w./-]*\w)", re.A)
_REDACTED = re.compile(r"\[REDACTED:\w+\]")
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve"
# A model may count things for itself, but a time that it spells out must be the source's.
_DURATION = re.compile(r"\b(?!one\b)(\w+)[ -](?:second|minute|hour|day|week|month|year)s?\b", re.I)
# Words that share their first letters count as one, which stands in for stemming in any language.
_STEM_CHARS = 5
# A shorter sentence can be an honest paraphrase with no word in common.
_JUDGED_WORDS = 5
_LEAST_SHARED = 0.3
_ECHO_WORDS = 6
_SENTENCE_WORDS = 3


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def stems(text: str) -> set[str]:
    """The words that carry meaning, roughly: short Latin ones are mostly grammar."""
    return {word[:_STEM_CHARS] for word in words(text) if len(word) > 3 or not word.isascii() or word.isdigit()}


def mentions(source: str, name: str) -> bool:
    return bool(sought := words(name)) and f" {' '.join(sought)} " in f" {' '.join(words(source))} "


def check_grounded(claim: str, source: str, least_shared: float = _LEAST_SHARED) -> None:
    """Raise unless the claim could have come from the source."""
    claim = _REDACTED.sub("", claim)
    said = words(claim)
    if not said:
        raise errors.nonsense("it was empty")
    spelled = _spelled_numbers(" ".join(_DURATION.findall(claim)))
    if (_numbers(claim) | spelled) - _numbers(source) - _spelled_numbers(source):
        raise errors.nonsense("it has a number that its sources do not")
    folded = source.casefold()
    if any(name.casefold() not in folded for name in _CODE.findall(claim)):
        raise errors.nonsense("it has a name or path that its sources do not")
    own_runs = _runs(words(source), _ECHO_WORDS)
    if (_runs(said, _ECHO_WORDS) & _INSTRUCTION_RUNS) - own_runs:
        raise errors.nonsense("it repeats its instructions")
    if len(_runs(said, 3)) < (len(said) - 2) * 0.7 and not _runs(said, _ECHO_WORDS) <= own_runs:
        raise errors.nonsense("it repeats itself")
    meant = stems(claim)
    if len(meant) >= _JUDGED_WORDS and len(meant & stems(source)) < least_shared * len(meant):
        raise errors.nonsense("it is not about its sources")


def check_combines(claim: str, sources: Sequence[str]) -> None:
    """Raise unless the claim is a sentence that takes something from two of the sources."""
    meant = stems(claim)
    shares = [meant & stems(source) for source in sources]
    if sum(not word.isdigit() for word in words(claim)) < _SENTENCE_WORDS or not meant:
        raise errors.nonsense("it is not a sentence")
    if sum(map(bool, shares)) < 2 and len(meant) >= _JUDGED_WORDS:
        raise errors.nonsense("it draws on one memory only")
    if meant in shares:
        raise errors.nonsense("it only repeats a memory")


def origins(claim: str, question: str, sources: Sequence[str]) -> list[int]:
    """The places of the few sources that hold the claim's own words. Of equal sources the earlier wins."""
    left = _content(claim) - _content(question)
    held = [_content(source) for source in sources]
    places: list[int] = []
    while left:
        best = max(range(len(held)), key=lambda place: len(held[place] & left))
        # One shared word can be the whole answer, but does not earn a second citation.
        if len(held[best] & left) < min(len(left), 2 if places else 1):
            break
        places.append(best)
        left -= held[best]
    return places


def _content(text: str) -> set[str]:
    return {word[:_STEM_CHARS] for word in words(text) if word not in STOP_WORDS}


def _numbers(text: str) -> set[str]:
    return {number.lstrip("0") or "0" for number in _NUMBER.findall(_THOUSANDS.sub("", text))}


def _spelled_numbers(text: str) -> set[str]:
    present = set(words(text))
    return {str(number) for number, name in enumerate(_SPELLED.split()) if name in present}


def _runs(said: list[str], length: int) -> set[tuple[str, ...]]:
    return {tuple(said[start : start + length]) for start in range(len(said) - length + 1)}


_INSTRUCTION_RUNS = _runs(words(" ".join(INSTRUCTIONS.values())), _ECHO_WORDS)
