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

# A miss costs an agent more than a weak hit. So the weak threshold, on the cosine, is just under the worst real
# question of the data sets. The sure one, on `similarity`, flags nine in ten off-topic ones. Both are relative to the
# embedder's baseline, and so suit other models too. `python -m benchmarks.fitting` shows the trade-offs.
WEAK_THRESHOLD = 0.15
SURE_THRESHOLD = 0.365
# The weak threshold for a query that shares no word with any candidate.
_NO_WORDS_THRESHOLD = 0.2
# For recall that nobody asked for. See `python -m benchmarks.hooks`.
_HOOK_THRESHOLD = 0.385
# One sentence among several barely shows in a passage's vector, but does in its tokens. Off-topic questions stay below.
_TOKEN_THRESHOLD = 0.58
# An identifier in more passages than this is a common word.
_RARE_PASSAGES = 20
# The share of the query's words that makes a hit sure, with an embedder and without one.
_SURE_WORDS, _SURE_WORDS_KEYWORD = 0.75, 0.5
# The share of the hits that documents may take while a sure note waits.
_DOCUMENT_SHARE = 0.6


class Relevance(IntEnum):
    UNRELATED = 0
    # Not a hit by itself, but it may accompany one: an answer need not repeat its question.
    FAINT = 1
    WEAK = 2
    SURE = 3


_LEVELS = list(Relevance)
# How many points behind the best a passage may be. In the data sets, 99 in 100 pieces of evidence lie within these.
_MARGINS = {Relevance.UNRELATED: -math.inf, Relevance.FAINT: 3.5, Relevance.WEAK: 5.5, Relevance.SURE: math.inf}
# For recall that nobody asked for: a stray hit costs more there than a miss.
_HOOK_MARGINS = dict.fromkeys(Relevance, -math.inf) | {Relevance.SURE: 2.5}


@dataclass(frozen=True, slots=True)
class Choice:
    candidate: Candidate
    # Its index in the pool.
    index: int
    weak: bool


def relevant(query: ParsedQuery, ranked: Ranked, *, only_sure: bool = False) -> list[Choice]:
    """Best first: a note once, by its best passage, and behind whatever corrects it; a document with each chunk."""
    level = _relevance_levels(query, ranked, _HOOK_THRESHOLD if only_sure else SURE_THRESHOLD)
    if max(level) < Relevance.WEAK:
        return []
    behind = (ranked.scores.max() - ranked.scores).tolist()
    kept = [
        Choice(ranked.pool.candidates[index], index, level[index] < Relevance.SURE)
        for index in ranked.order
        if behind[index] <= (_HOOK_MARGINS if only_sure else _MARGINS)[level[index]]
    ]
    return list(_deduplicate(_corrections_first(kept, ranked)))


def best(choices: list[Choice], limit: int) -> list[Choice]:
    """The first `limit`, but with room left for notes among many chunks."""
    sure_notes = [choice for choice in choices if choice.candidate.role != "document" and not choice.weak]
    reserved = {choice.index for choice in sure_notes[: int(limit * (1 - _DOCUMENT_SHARE) + 0.01)]}
    others = [choice.index for choice in choices if choice.index not in reserved][: limit - len(reserved)]
    return [choice for choice in choices if choice.index in reserved.union(others)]


def similarity(ranked: Ranked) -> Floats:
    """A stray shared word raises both similarities without making a passage relevant, so some of it is subtracted."""
    signals = ranked.signals
    return np.asarray((signals["vector"] + signals["tokens"] - signals["words"] / 4) / 2, np.float32)


def _relevance_levels(query: ParsedQuery, ranked: Ranked, sure_threshold: float) -> list[Relevance]:
    signals = ranked.signals
    words = signals["words"]
    if query.embedding:
        faint = np.ones(len(words), bool)
        weak_threshold = _NO_WORDS_THRESHOLD if query.literal and not words.any() else WEAK_THRESHOLD
        weak = (ranked.pool.plain_cosine >= weak_threshold) | (signals["tokens"] >= _TOKEN_THRESHOLD)
        sure = (similarity(ranked) >= sure_threshold) & weak | (words > _SURE_WORDS)
    else:
        faint, weak, sure = words > 0, words > 0, words >= _SURE_WORDS_KEYWORD
    sure |= _has_rare_identifier(query, ranked)
    # "What did we do yesterday?" has no topic, and a cause need not resemble its effect.
    if query.only_date:
        sure |= signals["date"] >= 1
    if "linked" in ranked.shares:
        faint = faint | (ranked.shares["linked"] > 0)
    found = np.maximum.reduce([faint * Relevance.FAINT, weak * Relevance.WEAK, sure * Relevance.SURE])
    return [_LEVELS[level] for level in found.tolist()]


def _has_rare_identifier(query: ParsedQuery, ranked: Ranked) -> NDArray[np.bool_]:
    rare = [f" {term} " for term, (_, count) in query.identifiers.items() if count <= _RARE_PASSAGES]
    if not rare:
        return np.zeros(len(ranked.pool.candidates), bool)
    return np.array([any(term in f" {candidate.terms} " for term in rare) for candidate in ranked.pool.candidates])


def _corrections_first(choices: Iterable[Choice], ranked: Ranked) -> Iterator[Choice]:
    candidates = ranked.pool.candidates
    best_passage = {candidates[index].memory_id: index for index in reversed(ranked.order)}
    in_period = ranked.signals["date"]
    for choice in choices:
        index = best_passage.get(choice.candidate.outdated_by or 0)
        # A query that names a period asks what held then.
        if index is not None and not in_period[index] < 1 <= in_period[choice.index]:
            yield Choice(candidates[index], index, choice.weak)
        yield choice


def _deduplicate(choices: Iterable[Choice]) -> Iterator[Choice]:
    seen: set[tuple[int, int]] = set()
    for choice in choices:
        candidate = choice.candidate
        key = (candidate.memory_id, candidate.id if candidate.role == "document" else 0)
        if key not in seen:
            seen.add(key)
            yield choice
