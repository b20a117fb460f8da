"""From a ranking to the hits that are worth returning: how relevant each one is, and where to cut. Pure."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from agent_memory.retrieval.query import Floats, ParsedQuery
from agent_memory.retrieval.ranking import Ranked
from agent_memory.store.queries.candidates import Candidate

# A miss costs an agent more than a weak hit. So the low mark, on the cosine, lies just under the worst real question of
# the data sets. The high one, on the likeness, doubts nine in ten off-topic ones. `python -m benchmarks.fitting` shows
# both trades. They are counted from the embedder's own baseline, and so carry over to other models.
WEAK_THRESHOLD = 0.15
SURE_THRESHOLD = 0.365
# The low mark for a question that shares no word with any candidate.
NO_WORDS_THRESHOLD = 0.2
# For recall that nobody asked for. See `python -m benchmarks.hooks`.
HOOK_THRESHOLD = 0.385
# One sentence among several barely shows in a passage's vector, but does in its tokens. Off-topic questions stay below.
_CLOSE_TOKENS = 0.58
# An identifier in more passages than this is a common word.
_RARE = 20
# The share of the question's words that makes a hit sure, with an embedder and without one.
_ALL_WORDS, _MOST_WORDS = 0.75, 0.5

# The share of the hits that documents may take while a sure note waits.
_DOCUMENT_SHARE = 0.6


class Relevance(IntEnum):
    UNRELATED = 0
    # No hit by itself, but it may stand beside one: an answer need not repeat its question.
    FAINT = 1
    WEAK = 2
    SURE = 3


_LEVELS = list(Relevance)


def relevance_levels(question: ParsedQuery, ranked: Ranked, high_mark: float) -> list[Relevance]:
    signals = ranked.signals
    words = signals["words"]
    if question.meaning:
        faint = np.ones(len(words), bool)
        low_mark = NO_WORDS_THRESHOLD if question.literal and not words.any() else WEAK_THRESHOLD
        weak = (ranked.pool.plain_cosine >= low_mark) | (signals["tokens"] >= _CLOSE_TOKENS)
        sure = (similarity(ranked) >= high_mark) & weak | (words > _ALL_WORDS)
    else:
        faint, weak, sure = words > 0, words > 0, words >= _MOST_WORDS
    sure |= _holds_rare_identifier(question, ranked)
    # "What did we do yesterday?" has no topic, and a cause need not resemble its effect.
    if question.only_date:
        sure |= signals["date"] >= 1
    if "linked" in ranked.shares:
        faint = faint | (ranked.shares["linked"] > 0)
    found = np.maximum.reduce([faint * Relevance.FAINT, weak * Relevance.WEAK, sure * Relevance.SURE])
    return [_LEVELS[level] for level in found.tolist()]


def similarity(ranked: Ranked) -> Floats:
    """A stray shared word raises both likenesses without making a passage relevant, so some of it is taken off."""
    signals = ranked.signals
    return np.asarray((signals["vector"] + signals["tokens"] - signals["words"] / 4) / 2, np.float32)


def _holds_rare_identifier(question: ParsedQuery, ranked: Ranked) -> NDArray[np.bool_]:
    rare = [f" {term} " for term, (_, count) in question.identifiers.items() if count <= _RARE]
    if not rare:
        return np.zeros(len(ranked.pool.candidates), bool)
    return np.array([any(term in f" {one.terms} " for term in rare) for one in ranked.pool.candidates])


# How many points behind the best a passage may be. In the data sets, 99 in 100 pieces of evidence lie within these.
MARGINS = {Relevance.UNRELATED: -math.inf, Relevance.FAINT: 3.5, Relevance.WEAK: 5.5, Relevance.SURE: math.inf}
# For recall that nobody asked for: a stray hit costs more there than a miss.
HOOK_MARGINS = dict.fromkeys(Relevance, -math.inf) | {Relevance.SURE: 2.5}


@dataclass(frozen=True, slots=True)
class Choice:
    candidate: Candidate
    # Its place in the pool.
    place: int
    weak: bool


def relevant(question: ParsedQuery, ranked: Ranked, *, only_sure: bool = False) -> list[Choice]:
    """Best first: a note once, by its best passage, and behind whatever corrects it; a document with each chunk."""
    level = relevance_levels(question, ranked, HOOK_THRESHOLD if only_sure else SURE_THRESHOLD)
    if max(level) < Relevance.WEAK:
        return []
    behind = (ranked.scores.max() - ranked.scores).tolist()
    kept = [
        Choice(ranked.pool.candidates[place], place, level[place] < Relevance.SURE)
        for place in ranked.order
        if behind[place] <= (HOOK_MARGINS if only_sure else MARGINS)[level[place]]
    ]
    return list(_once_each(_corrections_first(kept, ranked)))


def best(choices: list[Choice], limit: int) -> list[Choice]:
    """The first `limit`, but with room left for notes among many chunks."""
    sure_notes = [choice for choice in choices if choice.candidate.role != "document" and not choice.weak]
    reserved = {choice.place for choice in sure_notes[: int(limit * (1 - _DOCUMENT_SHARE) + 0.01)]}
    others = [choice.place for choice in choices if choice.place not in reserved][: limit - len(reserved)]
    return [choice for choice in choices if choice.place in reserved.union(others)]


def _corrections_first(choices: Iterable[Choice], ranked: Ranked) -> Iterator[Choice]:
    candidates = ranked.pool.candidates
    best_passage = {candidates[place].memory_id: place for place in reversed(ranked.order)}
    for choice in choices:
        if (place := best_passage.get(choice.candidate.outdated_by or 0)) is not None:
            yield Choice(candidates[place], place, choice.weak)
        yield choice


def _once_each(choices: Iterable[Choice]) -> Iterator[Choice]:
    seen: set[tuple[int, int]] = set()
    for choice in choices:
        candidate = choice.candidate
        key = (candidate.memory_id, candidate.id if candidate.role == "document" else 0)
        if key not in seen:
            seen.add(key)
            yield choice
