"""Comparing each candidate with the query, as named signals. Pure: nothing here reads the store or the clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agent_memory.embedding.vectors import best_matches, cosines
from agent_memory.records import DEFAULT_IMPORTANCE
from agent_memory.retrieval.query import Floats, ParsedQuery, QueryEmbedding
from agent_memory.store.queries.candidates import CONTEXT_WINDOW, Candidate

# The weight of a term from the tags or the IngestAgent's output, relative to one in the text itself.
_HINT_WEIGHT = 0.8
# Stand-ins where vectors are missing or cannot tell: the token similarity of a shared word, and the cosine of a passage
# that contains every word. Both are typical of the default model.
_SHARED_WORD_SIMILARITY = 0.7
_ALL_WORDS_COSINE = 0.6
_ARRAYS = ("matched", "exact", "cosine", "plain_cosine", "closest")
Signals = dict[str, Floats]
Indexes = NDArray[np.intp]
# Things are mostly written down some days after they happened, and seldom before.
_DAYS_AFTER, _DAYS_BEFORE = 10, 2
_DAY_SECONDS = 86_400


class Link(NamedTuple):
    """An edge from one of the best memories to another, of the kind that the query asks about."""

    source_id: int
    target_id: int
    strength: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    """In each array the last axis is the candidates. Similarity runs from 0, for unrelated texts, to 1."""

    candidates: Sequence[Candidate]
    # Whether each contains each of the query's terms, and the share of the query that its exact identifiers make up.
    matched: Floats
    exact: Floats
    # With the weighted vector of the query, and with its plain one.
    cosine: Floats
    plain_cosine: Floats
    # For each of the query's tokens, or its terms if it has none: the similarity of the closest in the passage.
    closest: Floats
    # The ids of memories that follow each other in a session.
    windows: Sequence[Sequence[int]] = ()
    links: Sequence[Link] = ()
    # The reranker's scores, by passage id.
    rerank_scores: Mapping[int, float] = field(default_factory=dict)

    def only(self, indexes: Sequence[int]) -> Self:
        columns = np.array(indexes, np.intp)
        arrays = {name: getattr(self, name).take(columns, axis=-1) for name in _ARRAYS}
        return replace(self, candidates=[self.candidates[i] for i in indexes], **arrays)

    def plus(self, other: Self) -> Self:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)], axis=-1) for name in _ARRAYS
        }
        return replace(self, candidates=[*self.candidates, *other.candidates], **arrays)


def compare(query: ParsedQuery, candidates: Sequence[Candidate]) -> Pool:
    matched = _term_matrix(query.terms, candidates) * query.literal
    shares = np.array([share for share, _ in query.identifiers.values()], np.float32)
    exact = shares @ _term_matrix(tuple(query.identifiers), candidates)
    cosine, closest = np.tile(_ALL_WORDS_COSINE * (query.weights @ matched), (2, 1)), _SHARED_WORD_SIMILARITY * matched
    if embedding := query.embedding:
        closest = embedding.spelling @ closest
        _compare_vectors(embedding, candidates, cosine, closest)
    return Pool(
        candidates=candidates, matched=matched, exact=exact, cosine=cosine[0], plain_cosine=cosine[1], closest=closest
    )


def measure(query: ParsedQuery, pool: Pool) -> Signals:
    """A memory outside a session is its own context, so unrelated notes never lift each other."""
    candidates = pool.candidates
    before, after = _neighbours(pool)
    around = [*before, *after]
    by_token = (query.embedding or query).weights
    # The root makes a fair match of every token count for more than a perfect match of a few.
    closest = np.sqrt(np.maximum(pool.closest, 0))
    asked = closest[:, before[0]] * np.array([candidate.asks for candidate in candidates])[before[0]]
    named = {subject for subject in {candidate.subject for candidate in candidates} if _is_named(subject, query)}
    wants_time = query.asks_when or bool(query.periods)
    return {
        "tokens": by_token @ closest,
        "vector": pool.cosine,
        "words": query.weights @ pool.matched,
        "identifier": pool.exact,
        "answer": by_token @ np.maximum(closest, asked),
        "lead_up": by_token @ _max_with_neighbours(closest, before),
        "words_around": query.weights @ _max_with_neighbours(pool.matched, around),
        "vector_around": pool.cosine[around].mean(axis=0),
        "session": _best_in_session(pool),
        "subject": _floats([candidate.subject in named for candidate in candidates]),
        "date": _time_proximity(query, candidates),
        "tells_time": _floats([wants_time and candidate.dated for candidate in candidates]),
        "standing": _standing(candidates),
        "reranker": _rerank_scores(pool),
    }


def _term_matrix(terms: Sequence[str], candidates: Sequence[Candidate]) -> Floats:
    if not terms or not candidates:
        return np.zeros((len(terms), len(candidates)), np.float32)
    texts = [(f" {candidate.terms} ", f" {candidate.hints} ") for candidate in candidates]
    spaced = [f" {term} " for term in terms]
    return np.array(
        [[term in own or _HINT_WEIGHT * (term in hints) for own, hints in texts] for term in spaced], np.float32
    )


def _compare_vectors(
    embedding: QueryEmbedding, candidates: Sequence[Candidate], cosine: Floats, closest: Floats
) -> None:
    """Replaces what the words suggested, for the candidates that have vectors."""
    size = 2 * len(embedding.vector)
    indexes = [i for i, one in enumerate(candidates) if one.sentence and len(one.sentence) == size]
    if not indexes:
        return
    sentences = cosines([candidates[i].sentence or b"" for i in indexes], embedding.vector, embedding.plain)
    tokens = best_matches(embedding.tokens, [candidates[i].tokens or b"" for i in indexes])
    known_share = embedding.weights @ embedding.known
    cosine[:, indexes] *= 1 - known_share
    cosine[:, indexes] += known_share * _rescale(sentences, embedding.baseline.sentence)
    closest[:, indexes] = np.maximum(
        _rescale(tokens, embedding.baseline.token) * embedding.known[:, None], closest[:, indexes]
    )


def _rescale(similarity: Floats, baseline: float) -> Floats:
    return np.asarray((similarity - baseline) / max(1 - baseline, 1e-3), np.float32)


def _floats(values: Sequence[float]) -> Floats:
    return np.array(values, np.float32)


def _neighbours(pool: Pool) -> tuple[list[Indexes], list[Indexes]]:
    """For one step and for two, the index of each candidate's neighbour, or its own if it has none in the pool."""
    own = np.arange(len(pool.candidates))
    if not pool.windows:
        return [own] * CONTEXT_WINDOW, [own] * CONTEXT_WINDOW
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


def _best_in_session(pool: Pool) -> Floats:
    sessions = [(one.project, one.session) if one.session else one.id for one in pool.candidates]
    best = {sessions[i]: i for i in np.argsort(pool.cosine).tolist()}
    return pool.cosine[[best[session] for session in sessions]]


def _is_named(subject: str, query: ParsedQuery) -> bool:
    return any(word in query.names or word.startswith(query.nicknames) for word in subject.split())


def _time_proximity(query: ParsedQuery, candidates: Sequence[Candidate]) -> Floats:
    if not query.periods:
        return np.zeros(len(candidates), np.float32)
    days = np.array([candidate.occurred_at.timestamp() for candidate in candidates]) / _DAY_SECONDS
    bounds = np.array([[period.start.timestamp(), period.end.timestamp()] for period in query.periods])
    start, end = bounds.T[:, :, None] / _DAY_SECONDS
    away = np.maximum((start - days) / _DAYS_BEFORE, (days - end) / _DAYS_AFTER)
    # A document's date is that of its load, which says nothing about its content.
    is_event = _floats([candidate.role != "document" for candidate in candidates])
    return np.asarray(np.exp(-np.maximum(away, 0).min(axis=0)) * is_event, np.float32)


def _standing(candidates: Sequence[Candidate]) -> Floats:
    """A prior between -1 and 1, from feedback, importance, confirmations and pinning. Feedback counts most."""
    values = [(one.feedback, one.importance, one.confirmations, one.pinned) for one in candidates]
    feedback, importance, confirmations, pinned = np.array(values, np.float32).T
    upheld = confirmations / (confirmations + 1) + pinned
    return np.asarray(0.65 * feedback / (abs(feedback) + 0.5) + 0.3 * (importance - DEFAULT_IMPORTANCE) + 0.1 * upheld)


def _rerank_scores(pool: Pool) -> Floats:
    """A passage that the reranker did not read counts as the worst that it did."""
    worst = min(pool.rerank_scores.values(), default=0)
    return _floats([pool.rerank_scores.get(one.id, worst) - worst for one in pool.candidates])
