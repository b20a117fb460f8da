"""Cheap checks that a model's sentence says no more than its sources. They catch invention, not misreading."""

import re
import unicodedata
from collections.abc import Iterable

from agent_memory.agents.llm import errors
from agent_memory.agents.prompt import Agent, Evidence
from agent_memory.text.terms import STOP_WORDS

_IDS = r"#?\d+(?:\s?(?:,|;|&|and|, and)\s?(?:memory\s?)?#?\d+){0,20}"
CITATION = re.compile(rf"[\[(【]\s?memor(?:y|ies)[\s:_-]{{0,2}}(?:id\s?)?{_IDS}\s?[\])】]|\bmemory #\d+", re.I)
NO_ANSWER = re.compile(r"\W*(unknown|none|null|n/?a|i (do not|don't) know)\W*$", re.I)
_MENTION = re.compile(r"\bmemory[ _]?(\d+)\b", re.I)
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W_\u3040-\u9fff\uac00-\ud7af]+")
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_THOUSANDS = re.compile(r"(?<=\d)[,_](?=\d{3}\b)")
# A path, address, flag or identifier: what an agent would paste into a command.
_CODE = re.compile(r"(?<![\w./-])(?:--\w[\w-]+|[\w./:-]*\w\w(?:_|\.(?=[a-z]{2})|://|/\w+/)[\w./-]*\w)", re.A)
_REDACTED = re.compile(r"\[REDACTED:\w+\]")
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve"
# A model may count things itself, but a duration that it spells out must be in the source.
_DURATION = re.compile(r"\b(?!one\b)(\w+)[ -](?:second|minute|hour|day|week|month|year)s?\b", re.I)
# Words are compared by their first letters, which stands in for stemming in any language.
_STEM_CHARS = 5
# A shorter sentence can be a valid paraphrase with no word in common.
MIN_STEMS = 5
_COPIED_WORDS = 6


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def stems(text: str) -> set[str]:
    """Leaves out short Latin words, which are mostly grammar."""
    return {word[:_STEM_CHARS] for word in words(text) if len(word) > 3 or not word.isascii() or word.isdigit()}


def content_stems(text: str) -> set[str]:
    """Leaves out stop words only, since a short word can be the answer."""
    return {word[:_STEM_CHARS] for word in words(text) if word not in STOP_WORDS}


def source_text(evidence: Iterable[Evidence]) -> str:
    return "\n".join(f"{item.label} {item.text}" for item in evidence)


def strip_ids(text: str, evidence: Iterable[Evidence]) -> str:
    """Remove references to the evidence, whose numbers are not facts."""
    known = {str(item.id) for item in evidence}
    return _MENTION.sub(lambda found: "" if found[1] in known else found[0], CITATION.sub("", text))


def check_grounded(claim: str, source: str, agent: Agent, min_overlap: float = 0.3) -> None:
    """Raise unless the agent's claim could have come from the source."""
    claim = _REDACTED.sub("", claim)
    if not words(claim):
        raise errors.invalid_reply("it was empty")
    spelled = _spelled_numbers(" ".join(_DURATION.findall(claim)))
    if (_numbers(claim) | spelled) - _numbers(source) - _spelled_numbers(source):
        raise errors.invalid_reply("it has a number that its sources do not")
    folded = source.casefold()
    if any(name.casefold() not in folded for name in _CODE.findall(claim)):
        raise errors.invalid_reply("it has a name or path that its sources do not")
    new_phrases = _ngrams(claim, _COPIED_WORDS) - _ngrams(source, _COPIED_WORDS)
    if new_phrases & _ngrams(agent.instruction, _COPIED_WORDS):
        raise errors.invalid_reply("it repeats its instructions")
    if new_phrases and len(_ngrams(claim, 3)) < (len(words(claim)) - 2) * 0.7:
        raise errors.invalid_reply("it repeats itself")
    claimed = stems(claim)
    if len(claimed) >= MIN_STEMS and len(claimed & stems(source)) < min_overlap * len(claimed):
        raise errors.invalid_reply("it is not about its sources")


def _numbers(text: str) -> set[str]:
    return {number.lstrip("0") or "0" for number in _NUMBER.findall(_THOUSANDS.sub("", text))}


def _spelled_numbers(text: str) -> set[str]:
    present = set(words(text))
    return {str(number) for number, name in enumerate(_SPELLED.split()) if name in present}


def _ngrams(text: str, length: int) -> set[tuple[str, ...]]:
    tokens = words(text)
    return {tuple(tokens[start : start + length]) for start in range(len(tokens) - length + 1)}
