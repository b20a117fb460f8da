"""How alike two notes are, and whether one can stand in for the other."""

import re
import unicodedata
from functools import lru_cache

from agent_memory.claims.changes import compare
from agent_memory.claims.sentences import content_words

# Notes that share fewer content words than this are never merged, even on request.
_MIN_OVERLAP = 0.4
_STATED_SHARE = 0.75
_TYPOGRAPHY = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"'})
# A line's indentation can carry meaning, and so stays a token. A full stop after a word ends a sentence.
_TOKEN = re.compile(r"(?<=\n)[ \t]+(?=\S)|\S+?(?<=[\w)\"'`])(?=\.(?:\s|$))|\S+")
_CAPITALISED = re.compile(r"[^\W\d_]+[,:]?")
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")
_NEGATION = re.compile(r"\b(?:not|no|never|cannot|without)\b|n't\b", re.IGNORECASE)


def overlap(one: str, other: str) -> float:
    """The share of the two notes' content words that both have."""
    first, second = content_words(one), content_words(other)
    return len(first & second) / len(first | second) if first and second else 0.0


def same_wording(one: str, other: str) -> bool:
    """Whether they differ only in spacing, a last full stop, a sentence's first capital, "the", or a quote's shape."""
    return _tokens(one) == _tokens(other)


def says_the_same(one: str, other: str, min_overlap: float) -> bool:
    """For short rules, whose opposite has nearly the same words."""
    return overlap(one, other) >= min_overlap and _is_negated(one) == _is_negated(other)


def is_said_in(rule: str, document: str) -> bool:
    """Whether one line of the document has nearly all of the rule's content words, and does not say the opposite."""
    own = content_words(rule)
    lines = (line for line in document.splitlines() if len(own & content_words(line)) >= _STATED_SHARE * len(own))
    return bool(own) and any(_is_negated(line) == _is_negated(rule) for line in lines)


def _is_negated(text: str) -> bool:
    return bool(_NEGATION.search(text.translate(_TYPOGRAPHY)))


def compatible(one: str, other: str) -> bool:
    """Whether two wordings are on one topic, with the same names, values, symbols and negations."""
    return same_wording(one, other) or (
        _names_and_values(one) <= _possible_names_and_values(other)
        and _names_and_values(other) <= _possible_names_and_values(one)
        and len(_NEGATION.findall(one)) == len(_NEGATION.findall(other))
        and overlap(one, other) >= _MIN_OVERLAP
        and "changes" not in (compare(one, other), compare(other, one))
    )


@lru_cache(maxsize=512)
def _tokens(text: str) -> tuple[str, ...]:
    tokens, opens = [], True
    for token in _TOKEN.findall(unicodedata.normalize("NFC", text.strip()).translate(_TYPOGRAPHY)):
        is_capitalised = opens and token.istitle() and _CAPITALISED.fullmatch(token)
        opens = token == "."
        if (token := token.lower() if is_capitalised else token) != "the":
            tokens.append(token)
    # "git add ." keeps its dot.
    return tuple(tokens[:-1] if tokens[-1:] == ["."] and not text.rstrip()[-2:-1].isspace() else tokens)


def _names_and_values(text: str) -> set[str]:
    """Names, numbers and symbols: every token that is not an ordinary lower-case word."""
    bare = {token.strip("`\"'(),;:") for token in _tokens(text)} - {"", "."}
    return {token for token in bare if token.strip() and not (token.islower() and _PLAIN_WORD.fullmatch(token))}


def _possible_names_and_values(text: str) -> set[str]:
    """A name that opens a sentence looks like an ordinary word."""
    return _names_and_values(text) | {word for word in _PLAIN_WORD.findall(text) if word.istitle()}
