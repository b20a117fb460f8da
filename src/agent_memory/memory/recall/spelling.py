"""Correcting typos: a word that is in no memory becomes a stored word that is one or two edits away."""

from collections.abc import Iterator
from dataclasses import replace
from string import ascii_lowercase

from rapidfuzz import process
from rapidfuzz.distance import OSA

from agent_memory.embedding import Embedder
from agent_memory.memory.write.indexing import texts_of
from agent_memory.store import Tx
from agent_memory.store.filters import Condition, Filters
from agent_memory.store.queries import candidates
from agent_memory.text.prompts import Prompt
from agent_memory.text.terms import Word, fold, stem, words

# Among shorter words, another real word is often one edit away.
_MIN_CHARS = 5
_MAX_CHARS = 30
# From this length two edits are allowed, if the first letters are right.
_TWO_EDITS_FROM = 10
_PREFIX_CHARS = 3
_TERMS_COMPARED = 2000
_TERMS_TRIED = 3
_PASSAGES_READ = 4
# A text with more unknown words than this is on another topic, and not mistyped.
_MAX_TYPOS = 3


def correct_prompt(
    tx: Tx, prompt: Prompt, filters: Filters, embedder: Embedder | None
) -> tuple[Prompt, dict[str, str]]:
    """The prompt with its typed part corrected, and each correction. Pasted output has no typos."""
    query = prompt.request
    plain = [word for word in words(query) if len(word.terms) == len(word.keys) == 1]
    folded = {word: fold(query[word.start : word.end]) for word in plain}
    long = {word: typed for word, typed in folded.items() if typed.isalpha() and _MIN_CHARS <= len(typed) <= _MAX_CHARS}
    stored = candidates.term_counts(tx, {word.keys[0] for word in long}, activity=True) if long else {}
    unknown = [word for word in long if word.keys[0] not in stored and not (embedder and embedder.knows(long[word]))]
    corrected = {}
    for word in reversed(unknown) if len(unknown) <= _MAX_TYPOS else ():
        if correction := _correction(tx, word, long[word], candidates.visible(tx.access, filters)):
            corrected[query[word.start : word.end]] = correction
            query = query[: word.start] + correction + query[word.end :]
    return replace(prompt, request=query), corrected


def _correction(tx: Tx, word: Word, typed: str, where: Condition) -> str | None:
    """The index holds only stems, so the word itself is taken from a passage that the caller may see."""
    edits = 2 if len(typed) >= _TWO_EDITS_FROM else 1
    for term in _near_terms(tx, word.keys[0], typed, edits)[:_TERMS_TRIED]:
        texts = texts_of(tx, tx.backend.match_words(tx.connection, [term], where, _PASSAGES_READ)).values()
        for written in sorted({text[one.start : one.end] for text in texts for one in words(text) if term in one.keys}):
            if _is_typo(typed, fold(written), edits):
                return written
    return None


def _near_terms(tx: Tx, term: str, typed: str, edits: int) -> list[str]:
    """The commonest first. A typo can change where a stem ends, so whole words are varied and then stemmed."""
    counts = candidates.term_counts(tx, set(map(stem, _variants(typed))), activity=True)
    if counts or edits == 1:
        return sorted(counts, key=lambda other: (-counts[other], other))
    stored = candidates.terms_starting(tx, term[:_PREFIX_CHARS], _TERMS_COMPARED)
    return [other for other, _, _ in process.extract(term, stored, scorer=OSA.distance, score_cutoff=edits)]


def _variants(typed: str) -> Iterator[str]:
    """Two letters swapped, one too many, one left out, or a wrong one. People seldom miss the first letter."""
    letters = {*ascii_lowercase, *typed}
    halves = [(typed[:cut], typed[cut:]) for cut in range(len(typed) + 1)]
    yield from (head + tail[1] + tail[0] + tail[2:] for head, tail in halves[:-2])
    yield from (head + tail[1:] for head, tail in halves[1:-1])
    yield from (head + letter + tail for head, tail in halves[1:] for letter in letters)
    yield from (head + letter + tail[1:] for head, tail in halves[1:-1] for letter in letters)


def _is_typo(typed: str, written: str, edits: int) -> bool:
    # "Parser" is not a typo of "parse".
    if typed.removesuffix("s") == f"{written.removesuffix('s').removesuffix('d')}r":
        return False
    return min(OSA.distance(typed, written), OSA.distance(typed.removesuffix("s"), written.removesuffix("s"))) <= edits
