"""Finding the causes and effects that a note states, and the other notes that they refer to."""

import re
from dataclasses import dataclass

from agent_memory.claims.sentences import LONGEST_NOTE, content_words, sentences
from agent_memory.text.entities import entity_key, find_entities

_CUE = re.compile(
    r"\b(?:(?P<cause>because(?: of)?|(?:due|owing|thanks|traced(?: back)?) to|(?:caused|triggered|introduced) by"
    r"|as a result of|result(?:ed|s) from|stem(?:s|med) from|in response to|(?:cause|reason)(?: was| is|:))"
    r"|(?P<effect>caus(?:ed|es|ing)|(?:led|leads|leading) to|result(?:ed|s|ing) in|(?:which|that) is why"
    r"|therefore|hence)) (?P<clause>(?:[^.;!?\n,]|\.(?=\w)){3,200})"
)
_FOLLOWS_ON = re.compile(
    r"\W*(?:because of (?:that|this)|as a result(?! of)|therefore|consequently|for (?:that|this) reason"
    r"|(?:that|this)(?:['’]s| is) why|(?:that|this) (?:caused|led to))\b",
    re.IGNORECASE,
)
_CITATION = re.compile(r"\bmemory #?(\d{1,18})\b", re.IGNORECASE)
_MAX_CLAUSES = 3
_LEADING_SENTENCES = 2
# Chosen so that one stray shared word never links two notes.
_MIN_SHARE = 0.5
_NAME_BONUS = 0.25


@dataclass(frozen=True, slots=True)
class Clause:
    text: str
    # True for a cause of the note's subject, and False for an effect.
    is_cause: bool

    @property
    def cited(self) -> list[int]:
        return [int(number) for number in _CITATION.findall(self.text)]


def causal_clauses(text: str) -> list[Clause]:
    text = text[:LONGEST_NOTE]
    lowered = text.replace("İ", "I").lower()
    found = [Clause(text[slice(*cue.span("clause"))], bool(cue["cause"])) for cue in _CUE.finditer(lowered)]
    return found[:_MAX_CLAUSES]


def follows_on(text: str) -> bool:
    """Whether the note opens with a phrase such as "as a result"."""
    return _FOLLOWS_ON.match(text) is not None


def fit(clause: Clause, text: str) -> float:
    """From 0.5 to 1 where the text is about what the clause names, else 0."""
    words = content_words(clause.text)
    # An acronym such as "API" is in too many notes to identify one.
    names = {entity_key(name) for name in find_entities(f"of {clause.text}") if not (name.isalpha() and name.isupper())}
    return max((_fit(words, names, claim) for claim in _leading_claims(text, clause)), default=0.0)


def _leading_claims(text: str, clause: Clause) -> list[str]:
    """The note's opening without its own reasons, since giving the same reason does not make it the cause."""
    opening = "\n".join(sentences(text)[:_LEADING_SENTENCES])
    for own in causal_clauses(opening):
        if own.is_cause == clause.is_cause:
            opening = opening.replace(own.text, " ")
    return opening.split("\n")


def _fit(words: frozenset[str], names: set[str], sentence: str) -> float:
    if not (shared := words.intersection(content_words(sentence))):
        return 0.0
    named = not names.isdisjoint(map(entity_key, find_entities(sentence)))
    share = len(shared) / len(words) + _NAME_BONUS * named
    return min(share, 1.0) if share >= _MIN_SHARE and (named or len(shared) > 1) else 0.0
