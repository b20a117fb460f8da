"""The ranking: a weighted sum of named signals. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from agent_memory.retrieval.query import Floats, ParsedQuery
from agent_memory.retrieval.signals import Pool, Signals, measure

# Fitted by `python -m benchmarks.fitting`. A point of score is a factor of e in the odds of being the evidence.
FITTED = {
    "tokens": 0.8,
    "answer": 7.0,
    "lead_up": 8.1,
    "words_around": 1.4,
    "vector_around": 2.6,
    "session": 4.0,
    "subject": 2.7,
    "date": 4.4,
    "tells_time": 2.1,
}
# Set by hand, since the data has too few cases to fit them. An exact identifier outweighs any similar one; standing
# only reorders memories that score about the same.
RULED = {"identifier": 6.0, "standing": 1.0}
# The optional cross-encoder reads this many of the best. Its weight is chosen by `python -m benchmarks.reranking`.
RERANKED = 20
WEIGHTS = FITTED | RULED | {"reranker": 0.1}
# A link of full strength lifts a memory to this far below the one that it is linked to.
_LINK_GAP = 0.5
# Each context signal, and the passage's own signal that it falls back on.
_BASE_SIGNALS = {
    "answer": "tokens",
    "lead_up": "tokens",
    "words_around": "words",
    "vector_around": "vector",
    "session": "vector",
}


@dataclass(frozen=True, slots=True)
class Ranked:
    pool: Pool
    signals: Signals
    # Each signal's part of the score.
    shares: Signals
    scores: Floats
    # Indexes into the pool, best first. Ties go to the newer.
    order: list[int]


def rank(query: ParsedQuery, pool: Pool, weights: Mapping[str, float] = WEIGHTS) -> Ranked:
    signals = measure(query, pool)
    shares = {name: signals[name] * weight for name, weight in weights.items()}
    scores = np.sum(list(shares.values()), axis=0)
    if pool.links:
        shares["linked"] = _link_boosts(pool, scores)
        scores += shares["linked"]
    # Rounded, since equal texts can differ in the last bit of a sum.
    order = np.lexsort(([-candidate.memory_id for candidate in pool.candidates], -scores.round(4)))
    return Ranked(pool, signals, shares, scores, order.tolist())


def explain(ranked: Ranked, index: int) -> dict[str, float]:
    """The parts of a score. Context is credited only with what it changes, so a lone note shows none."""
    parts = {name: float(shares[index]) for name, shares in ranked.shares.items()}
    for name, base in _BASE_SIGNALS.items():
        own = WEIGHTS[name] * float(ranked.signals[base][index])
        parts[name] -= own
        parts[base] = parts.get(base, 0) + own
    return parts


def _link_boosts(pool: Pool, scores: Floats) -> Floats:
    best_passage = {pool.candidates[index].memory_id: index for index in np.argsort(scores).tolist()}
    boosts = np.zeros_like(scores)
    for source_id, target_id, strength in pool.links:
        if source_id in best_passage and (target := best_passage.get(target_id)) is not None:
            gap = scores[best_passage[source_id]] - _LINK_GAP - scores[target]
            boosts[target] = max(boosts[target], strength * gap)
    return boosts
