"""The ranking: a weighted sum of named signals. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from agent_memory.retrieval.pool import CandidatePool
from agent_memory.retrieval.query import Floats, ParsedQuery
from agent_memory.retrieval.signals import Signals, measure
from agent_memory.store.queries.candidates import Candidate

# Fitted by `python -m benchmarks weights`, then moved by up to 40% for recall at five on the same sets. A point of
# score is about a factor of e in the odds of being the evidence.
FITTED = {
    "tokens": 2.4,
    "vector": 11.9,
    "overall": 8.7,
    "words": 1.5,
    "files": 2.7,
    "age": 0.7,
    "lasting": 0.5,
    "distinct": 10.0,
    "answer": 2.6,
    "lead_up": 1.5,
    "words_around": 1.1,
    "vector_around": 4.5,
    "subject": 1.5,
    "date": 1.4,
    "tells_time": 1.2,
}
# Not fitted, since the data has too few cases. An exact identifier outweighs any similar one. `standing` and `stale`
# only reorder memories that score about the same.
FIXED = {"identifier": 6.0, "standing": 1.0, "stale": 0.5}
# The optional cross-encoder reads this many of the best. Its weight is chosen by `python -m benchmarks weights`.
RERANKED = 20
WEIGHTS = FITTED | FIXED | {"reranker": 0.1}
# A link of full strength lifts a memory to this far below the one that it is linked to.
_LINK_GAP = 0.5


@dataclass(frozen=True, slots=True)
class Ranked:
    query: ParsedQuery
    # With one candidate for each note, and one for each of a document's chunks.
    pool: CandidatePool
    signals: Signals
    # Each signal's part of the score.
    shares: Signals
    scores: Floats
    # Indexes into the pool, best first. Ties go to the newer.
    order: list[int]


@dataclass(frozen=True, slots=True)
class Choice:
    candidate: Candidate
    # Its index in the pool.
    index: int
    weak: bool
    # The id of a later note on its subject.
    newer: int | None = None


def rank(query: ParsedQuery, pool: CandidatePool, weights: Mapping[str, float] = WEIGHTS) -> Ranked:
    pool = pool.by_memory()
    signals = measure(query, pool)
    weighted = np.array([signals[name] for name in weights]) * np.array([*weights.values()], np.float32)[:, None]
    shares, scores = dict(zip(weights, weighted, strict=True)), weighted.sum(axis=0)
    if pool.links:
        shares["linked"] = _link_boosts(pool, scores)
        scores += shares["linked"]
    # Rounded, since equal texts can differ in the last bit of a sum.
    keys = [(round(score * 1e4), one.memory_id) for score, one in zip(scores.tolist(), pool.candidates, strict=True)]
    return Ranked(query, pool, signals, shares, scores, sorted(range(len(keys)), key=keys.__getitem__, reverse=True))


def _link_boosts(pool: CandidatePool, scores: Floats) -> Floats:
    best_passage = {pool.candidates[index].memory_id: index for index in np.argsort(scores).tolist()}
    boosts = np.zeros_like(scores)
    for source_id, target_id, strength in pool.links:
        if source_id in best_passage and (target := best_passage.get(target_id)) is not None:
            gap = scores[best_passage[source_id]] - _LINK_GAP - scores[target]
            boosts[target] = max(boosts[target], strength * gap)
    return boosts
