"""Computing each candidate's ranking signals. Nothing here reads the store or the clock."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from agent_memory.records import ACTIVITY_KINDS, DEFAULT_IMPORTANCE
from agent_memory.retrieval.pool import CandidatePool
from agent_memory.retrieval.query import Floats, ParsedQuery
from agent_memory.store.queries.candidates import CONTEXT_WINDOW, Candidate
from agent_memory.text.paths import is_inside, is_same_file
from agent_memory.text.terms import query_terms

Signals = dict[str, Floats]
Indexes = NDArray[np.intp]
# Things are mostly written down some days after they happened, and seldom before.
_DAYS_AFTER, _DAYS_BEFORE = 10, 2
# "What did we do yesterday?" has no topic, so any likeness of words is chance.
_ONLY_DATE = 5
_DAY_SECONDS = 86_400
# A report of work loses value with time. A rule, a fact or a document does not, and counts as a week old.
_AGEING_KINDS = ("general", *ACTIVITY_KINDS)
_LASTING_DAYS = 7
_LASTING_KINDS = ("fact", "decision", "preference")
# `distinct` is unreliable among few candidates. With this many, it counts half.
_HALF_WEIGHT_CANDIDATES = 8
# A document's sections may be alike just because they are all on the query's topic, so `distinct` counts less for them.
# Chosen from 0, 0.5 and 1 with `python -m benchmarks documents`.
_CHUNK_WEIGHT = 0.5
_CONTEXT_SIGNALS = ("answer", "lead_up", "words_around", "vector_around")


def measure(query: ParsedQuery, pool: CandidatePool) -> Signals:
    # Unit vectors give 1, and missing ones 0.
    has_vector = np.vecdot(pool.vectors, pool.vectors)
    of_vectors = {"overall": _overall(query, pool, has_vector), "distinct": _distinctness(pool, has_vector)}
    return of_vectors | _match_signals(query, pool) | _context_signals(query, pool) | _memory_signals(query, pool)


def in_period(query: ParsedQuery, candidates: Sequence[Candidate]) -> NDArray[np.bool_]:
    spans = [(period.start.timestamp(), period.end.timestamp()) for period in query.periods]
    if not spans:
        return np.zeros(len(candidates), bool)
    return np.array([one.role != "document" and any(a <= one.timestamp < z for a, z in spans) for one in candidates])


def _match_signals(query: ParsedQuery, pool: CandidatePool) -> Signals:
    by_term, by_token = _unit(query.weights), _unit((query.embedding or query).weights)
    shares = _floats([share for share, _ in query.identifiers.values()])
    return {
        "tokens": by_token @ np.maximum(pool.closest, 0),
        "vector": pool.cosine,
        "words": by_term @ pool.matched,
        "identifier": shares @ pool.identifiers,
        "files": _shared_files(query, pool),
        "reranker": _rerank_scores(pool),
    }


def _context_signals(query: ParsedQuery, pool: CandidatePool) -> Signals:
    """What a memory's neighbours in its session add to its own match. Zero outside a session."""
    if not pool.windows:
        return dict.fromkeys(_CONTEXT_SIGNALS, np.zeros(len(pool.candidates), np.float32))
    before, after = _neighbours(pool)
    around = [*before, *after]
    by_token = _unit((query.embedding or query).weights)
    closest = np.maximum(pool.closest, 0)
    asked = closest[:, before[0]] * np.array([candidate.asks for candidate in pool.candidates])[before[0]]
    return {
        "answer": by_token @ (np.maximum(closest, asked) - closest),
        "lead_up": by_token @ (_max_with_neighbours(closest, before) - closest),
        "words_around": _unit(query.weights) @ (_max_with_neighbours(pool.matched, around) - pool.matched),
        "vector_around": pool.cosine[around].mean(axis=0) - pool.cosine,
    }


def _memory_signals(query: ParsedQuery, pool: CandidatePool) -> Signals:
    candidates = pool.candidates
    named = {subject for subject in {candidate.subject for candidate in candidates} if _is_named(subject, query)}
    wants_time = query.asks_when or bool(query.periods)
    return {
        "age": _recency(query, candidates),
        "lasting": _floats([candidate.kind in _LASTING_KINDS for candidate in candidates]),
        "subject": _floats([candidate.subject in named for candidate in candidates]),
        "date": _time_proximity(query, candidates),
        "tells_time": _floats([wants_time and candidate.dated for candidate in candidates]),
        "standing": _floats(
            [_standing(one.feedback, one.importance, one.confirmations, one.pinned) for one in candidates]
        ),
        "stale": -_floats([candidate.memory_id in pool.stale for candidate in candidates]),
    }


def _unit(weights: Floats) -> Floats:
    """Scale to length 1, not sum 1: matching a third of a long query says more than a third of a short one."""
    return weights / max(math.hypot(*weights.tolist()), 1e-9)


def _overall(query: ParsedQuery, pool: CandidatePool, has_vector: Floats) -> Floats:
    """How much better or worse a note matches as a whole, with all its cues, than in its best part."""
    if not (embedding := query.embedding):
        return np.zeros(len(pool.candidates), np.float32)
    baseline, known = embedding.baseline.sentence, embedding.weights @ embedding.known
    whole = (np.vecdot(pool.vectors, embedding.vector) - baseline) / max(1 - baseline, 1e-3)
    return np.asarray((whole - pool.cosine) * has_vector * (known > 0.999), np.float32)


def _distinctness(pool: CandidatePool, has_vector: Floats) -> Floats:
    """Penalise hubs: a text that resembles all the other candidates also resembles most queries."""
    counted = has_vector * _floats([one.memory_id not in pool.guests for one in pool.candidates])
    others = np.vstack([pool.vectors[counted > 0], *pool.runners_up])
    if (count := round(float(np.vdot(others, others)))) < 3 or not counted.any():
        return np.zeros(len(pool.candidates), np.float32)
    to_others = (np.vecdot(pool.vectors, others.sum(axis=0)) - counted) / (count - counted)
    by_role = _floats([_CHUNK_WEIGHT if one.role == "document" else 1 for one in pool.candidates])
    weight = count / (count + _HALF_WEIGHT_CANDIDATES) * by_role
    return np.asarray((to_others @ counted / counted.sum() - to_others) * has_vector * weight, np.float32)


@lru_cache(maxsize=4096)
def _path_terms(files: tuple[str, ...]) -> frozenset[str]:
    return frozenset(query_terms(" ".join(files)))


def _shared_files(query: ParsedQuery, pool: CandidatePool) -> Floats:
    """The share of the query's paths, and of their folders and words, that a memory has. Rare ones count most."""
    if not query.files:
        return np.zeros(len(pool.candidates), np.float32)
    asked = _path_terms(query.files)
    # The end of a path, or a folder that contains it, counts as the path itself.
    held = [
        (_path_terms(files) & asked).union(*(_path_terms((path,)) for path in query.files if _covers(files, path)))
        for files in (one.files for one in pool.candidates)
    ]
    counted = [own for own, one in zip(held, pool.candidates, strict=True) if one.memory_id not in pool.guests]
    counts = Counter(term for own in counted for term in own)
    rarity = {term: math.log(1 + len(counted) / max(counts[term], 1)) for term in asked}
    shares = _floats([sum(rarity[term] for term in own) for own in held]) / max(sum(rarity.values()), 1e-9)
    # Paths that the query spells out already count as its words.
    return shares / 2 if all(path in query.text for path in query.files) else shares


def _covers(files: Sequence[str], path: str) -> bool:
    return any(is_same_file(own, path) or is_inside(own, path) for own in files)


def _recency(query: ParsedQuery, candidates: Sequence[Candidate]) -> Floats:
    if query.periods:
        return np.zeros(len(candidates), np.float32)
    now = query.now.timestamp()
    days = (
        max((now - one.timestamp) / _DAY_SECONDS, 0)
        if one.kind in _AGEING_KINDS and one.role != "document" and not one.pinned
        else _LASTING_DAYS
        for one in candidates
    )
    return _floats([math.log((1 + _LASTING_DAYS) / (1 + age)) for age in days])


def _floats(values: Sequence[float]) -> Floats:
    return np.array(values, np.float32)


def _neighbours(pool: CandidatePool) -> tuple[list[Indexes], list[Indexes]]:
    """For one step and for two, the index of each candidate's neighbour, or its own if it has none in the pool."""
    own = np.arange(len(pool.candidates))
    memory_ids = [candidate.memory_id for candidate in pool.candidates]
    best_passage = {memory_ids[i]: i for i in np.argsort(pool.cosine).tolist()}
    pairs = [pair for run in pool.windows for pair in pairwise(run)]

    def walk(following: dict[int, int]) -> list[Indexes]:
        # A walk ends at a memory that the filters hide, so -1 leads to -1.
        step = np.array([*(best_passage.get(following.get(id_, 0), -1) for id_ in memory_ids), -1])
        reached = accumulate(range(CONTEXT_WINDOW - 1), lambda indexes, _: step[indexes], initial=step[:-1])
        return [np.where(indexes < 0, own, indexes) for indexes in reached]

    return walk({later: earlier for earlier, later in pairs}), walk(dict(pairs))


def _max_with_neighbours(values: Floats, neighbours: Sequence[Indexes]) -> Floats:
    return np.asarray(np.maximum(values, values[:, neighbours].max(axis=1)))


def _is_named(subject: str, query: ParsedQuery) -> bool:
    return any(word in query.names or word.startswith(query.nicknames) for word in subject.split())


def _time_proximity(query: ParsedQuery, candidates: Sequence[Candidate]) -> Floats:
    if not query.periods:
        return np.zeros(len(candidates), np.float32)
    days = np.array([candidate.timestamp for candidate in candidates]) / _DAY_SECONDS
    bounds = np.array([[period.start.timestamp(), period.end.timestamp()] for period in query.periods])
    start, end = bounds.T[:, :, None] / _DAY_SECONDS
    away = np.maximum((start - days) / _DAYS_BEFORE, (days - end) / _DAYS_AFTER)
    # A document's date is that of its load, which says nothing about its content.
    is_event = _floats([candidate.role != "document" for candidate in candidates])
    nearness = np.exp(-np.maximum(away, 0).min(axis=0)) * is_event
    return np.asarray(nearness + _ONLY_DATE * query.only_date * in_period(query, candidates), np.float32)


@lru_cache(maxsize=256)
def _standing(feedback: int, importance: float, confirmations: int, pinned: bool) -> float:
    """A prior between -1 and 1, from feedback, importance, confirmations and pinning. Feedback counts most."""
    endorsed = confirmations / (confirmations + 1) + pinned
    return 0.65 * feedback / (abs(feedback) + 0.5) + 0.3 * (importance - DEFAULT_IMPORTANCE) + 0.1 * endorsed


def _rerank_scores(pool: CandidatePool) -> Floats:
    """A passage that the reranker did not read counts as the worst that it did."""
    if not pool.rerank_scores:
        return np.zeros(len(pool.candidates), np.float32)
    worst = min(pool.rerank_scores.values())
    return _floats([pool.rerank_scores.get(one.id, worst) - worst for one in pool.candidates])
