"""How alike two notes are, and whether one can stand in for the other."""

import re
from collections import Counter
from functools import lru_cache

from agent_memory.claims import lexicon
from agent_memory.claims.changes import compare
from agent_memory.claims.difference import Difference
from agent_memory.claims.statements import statement
from agent_memory.claims.wording import LONGEST_NOTE, Term, content_words, terms_of, tokens_of, whole_sentences

# Small words and signs that turn a statement into another.
_PIVOTS = re.compile(
    r"\b(?:before|after|until|unless|except|if|only|all|some|most|least|more|less|or|off|up|from|can|may|will|was|were)\b"
    r"|[<>!=|&]=?(?<![\w)]!)|\?",
    re.IGNORECASE,
)
_HUMP = re.compile("[a-z][A-Z]")
_SILENT = ("use", "be", "have", "set", "run")
# A restatement may add one word in this many.
_WORDS_PER_EXTRA = 3


def overlap(one: str, other: str) -> float:
    """The share of the two notes' content words that both have."""
    first, second = _words(one[:LONGEST_NOTE]), _words(other[:LONGEST_NOTE])
    return len(first & second) / len(first | second) if first and second else 0.0


def covers(fuller: str, other: str) -> bool:
    """Whether a note says all that the other does, and little more."""
    if _spaced(fuller) == _spaced(other):
        return True
    if max(len(fuller), len(other)) > LONGEST_NOTE or not agree(fuller, other):
        return False
    kept, folded = ({term.key: term for term in _terms(text) if term.key not in _SILENT} for text in (fuller, other))
    extra = [term for key, term in kept.items() if key not in folded]
    if not folded or folded.keys() - kept.keys() or len(extra) * _WORDS_PER_EXTRA > len(folded):
        return False
    narrows = any(
        term.sort != "word" or term.key in lexicon.SCOPES or term.after in lexicon.CONDITION_FORMS for term in extra
    )
    return not narrows and _pivots(fuller) == _pivots(other) and _same_roles(fuller, other)


def agree(one: str, other: str) -> bool:
    """Whether two notes have the same values, identifiers, scopes and denials, and neither corrects the other."""
    return _particulars(one) == _particulars(other) and "changes" not in (compare(one, other), compare(other, one))


@lru_cache(maxsize=512)
def _words(text: str) -> frozenset[str]:
    return frozenset(content_words(text))


def _spaced(text: str) -> str:
    words = text.rstrip(".! \n").split()
    # The case of an identifier matters.
    return " ".join(word.lower() if word.istitle() else word for word in words)


def _terms(text: str) -> list[Term]:
    return terms_of(tokens_of(text), opens=True)


def _particulars(text: str) -> tuple[list[str], int]:
    values = [term.key for term in _terms(text) if term.sort in ("number", "label") or term.key in lexicon.SCOPES]
    forms = [token.lower() for token in tokens_of(text)]
    denials = sum(form in lexicon.NEGATION_FORMS or lexicon.stem(form) in lexicon.OPPOSITES for form in forms)
    spelt = sorted({token for token in tokens_of(text) if _HUMP.search(token) and token[0].islower()})
    return [*dict.fromkeys(values), *spelt], denials


def _pivots(text: str) -> Counter[str]:
    return Counter(pivot.lower() for pivot in _PIVOTS.findall(text))


def _same_roles(one: str, other: str) -> bool:
    first, second = ([*map(statement, whole_sentences(text))] for text in (one, other))
    pairs = [Difference.between(*pair) for pair in zip(first, second, strict=False)]
    return len(first) == len(second) and all(
        pair.same_roles and pair.same_subject and pair.old.negated == pair.new.negated for pair in pairs
    )
