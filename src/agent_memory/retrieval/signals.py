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

# A term of the tags, or of what the IngestAgent extracted, against one of the text itself.
_HINT = 0.8
# What a shared word stands for where vectors are missing or cannot tell: the likeness of that word's tokens, and the
# cosine of a passage that holds every word. Both are typical of the default model.
_SAME_WORD = 0.7
_ALL_WORDS = 0.6


_ARRAYS = ("holds", "exact", "cosine", "plain_cosine", "closest")

Signals = dict[str, Floats]
Places = NDArray[np.intp]

# Things are mostly written down some days after they happened, and seldom before.
_DAYS_AFTER, _DAYS_BEFORE = 10, 2
_DAY_SECONDS = 86_400


class Link(NamedTuple):
    """An edge from one of the best memories to another, of the kind that the question asks about."""

    source_id: int
    target_id: int
    strength: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    """In each array the last axis is the candidates. Likeness runs from 0, for unrelated texts, to 1."""

    candidates: Sequence[Candidate]
    # Whether each holds each of the question's terms, and the share of the question that its exact identifiers are.
    holds: Floats
    exact: Floats
    # With the weighted vector of the question, and with its plain one.
    cosine: Floats
    plain_cosine: Floats
    # For each of the question's tokens, or its terms if it has none: the likeness of the closest in the passage.
    closest: Floats
    # The ids of memories that follow each other in a session.
    runs: Sequence[Sequence[int]] = ()
    links: Sequence[Link] = ()
    # The reranker's verdicts, by passage id.
    verdicts: Mapping[int, float] = field(default_factory=dict)

    def only(self, places: Sequence[int]) -> Self:
        columns = np.array(places, np.intp)
        arrays = {name: getattr(self, name).take(columns, axis=-1) for name in _ARRAYS}
        return replace(self, candidates=[self.candidates[place] for place in places], **arrays)

    def plus(self, other: Self) -> Self:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)], axis=-1) for name in _ARRAYS
        }
        return replace(self, candidates=[*self.candidates, *other.candidates], **arrays)


def compare(question: ParsedQuery, candidates: Sequence[Candidate]) -> Pool:
    holds = _holding(question.terms, candidates) * question.literal
    shares = np.array([share for share, _ in question.identifiers.values()], np.float32)
    exact = shares @ _holding(tuple(question.identifiers), candidates)
    cosine, closest = np.tile(_ALL_WORDS * (question.weights @ holds), (2, 1)), _SAME_WORD * holds
    if meaning := question.meaning:
        closest = meaning.spelling @ closest
        _compare_vectors(meaning, candidates, cosine, closest)
    return Pool(
        candidates=candidates, holds=holds, exact=exact, cosine=cosine[0], plain_cosine=cosine[1], closest=closest
    )


def _holding(terms: Sequence[str], candidates: Sequence[Candidate]) -> Floats:
    if not terms or not candidates:
        return np.zeros((len(terms), len(candidates)), np.float32)
    texts = [(f" {candidate.terms} ", f" {candidate.hints} ") for candidate in candidates]
    spaced = [f" {term} " for term in terms]
    return np.array([[term in own or _HINT * (term in hints) for own, hints in texts] for term in spaced], np.float32)


def _compare_vectors(meaning: QueryEmbedding, candidates: Sequence[Candidate], cosine: Floats, closest: Floats) -> None:
    """Replaces what the words suggested, for the candidates that have vectors."""
    size = 2 * len(meaning.vector)
    places = [place for place, one in enumerate(candidates) if one.sentence and len(one.sentence) == size]
    if not places:
        return
    sentences = cosines([candidates[place].sentence or b"" for place in places], meaning.vector, meaning.plain)
    tokens = best_matches(meaning.tokens, [candidates[place].tokens or b"" for place in places])
    understood = meaning.weights @ meaning.known
    cosine[:, places] *= 1 - understood
    cosine[:, places] += understood * _above(sentences, meaning.baseline.sentence)
    closest[:, places] = np.maximum(_above(tokens, meaning.baseline.token) * meaning.known[:, None], closest[:, places])


def _above(likeness: Floats, baseline: float) -> Floats:
    return np.asarray((likeness - baseline) / max(1 - baseline, 1e-3), np.float32)


def measure(question: ParsedQuery, pool: Pool) -> Signals:
    """A memory outside a session is its own context, so unrelated notes never lift each other."""
    candidates = pool.candidates
    before, after = _neighbours(pool)
    around = [*before, *after]
    by_token = (question.meaning or question).weights
    # The root makes a fair match of every token count for more than a perfect match of a few.
    closest = np.sqrt(np.maximum(pool.closest, 0))
    asked = closest[:, before[0]] * np.array([candidate.asks for candidate in candidates])[before[0]]
    named = {subject for subject in {candidate.subject for candidate in candidates} if _is_named(subject, question)}
    wants_time = question.asks_when or bool(question.periods)
    return {
        "tokens": by_token @ closest,
        "vector": pool.cosine,
        "words": question.weights @ pool.holds,
        "identifier": pool.exact,
        "answer": by_token @ np.maximum(closest, asked),
        "lead_up": by_token @ _best_with(closest, before),
        "words_around": question.weights @ _best_with(pool.holds, around),
        "vector_around": pool.cosine[around].mean(axis=0),
        "session": _best_in_session(pool),
        "subject": _floats([candidate.subject in named for candidate in candidates]),
        "date": _nearness_in_time(question, candidates),
        "tells_time": _floats([wants_time and candidate.dated for candidate in candidates]),
        "standing": _standing(candidates),
        "reranker": _verdicts(pool),
    }


def _floats(values: Sequence[float]) -> Floats:
    return np.array(values, np.float32)


def _neighbours(pool: Pool) -> tuple[list[Places], list[Places]]:
    """For one step and for two, the place of each candidate's neighbour; its own where it has none in the pool."""
    own = np.arange(len(pool.candidates))
    if not pool.runs:
        return [own] * CONTEXT_WINDOW, [own] * CONTEXT_WINDOW
    memory_ids = [candidate.memory_id for candidate in pool.candidates]
    best_passage = {memory_ids[place]: place for place in np.argsort(pool.cosine).tolist()}
    pairs = [pair for run in pool.runs for pair in pairwise(run)]

    def walk(following: dict[int, int]) -> list[Places]:
        # A walk ends at a memory that the filters hide, so -1 leads to -1.
        step = np.array([*(best_passage.get(following.get(id_, 0), -1) for id_ in memory_ids), -1])
        reached = accumulate(range(CONTEXT_WINDOW - 1), lambda places, _: step[places], initial=step[:-1])
        return [np.where(places < 0, own, places) for places in reached]

    return walk({later: earlier for earlier, later in pairs}), walk(dict(pairs))


def _best_with(values: Floats, neighbours: Sequence[Places]) -> Floats:
    return np.asarray(np.maximum(values, values[:, neighbours].max(axis=1)))


def _best_in_session(pool: Pool) -> Floats:
    sessions = [(one.project, one.session) if one.session else one.id for one in pool.candidates]
    best = {sessions[place]: place for place in np.argsort(pool.cosine).tolist()}
    return pool.cosine[[best[session] for session in sessions]]


def _is_named(subject: str, question: ParsedQuery) -> bool:
    return any(word in question.names or word.startswith(question.nicknames) for word in subject.split())


def _nearness_in_time(question: ParsedQuery, candidates: Sequence[Candidate]) -> Floats:
    if not question.periods:
        return np.zeros(len(candidates), np.float32)
    days = np.array([candidate.occurred_at.timestamp() for candidate in candidates]) / _DAY_SECONDS
    bounds = np.array([[period.start.timestamp(), period.end.timestamp()] for period in question.periods])
    start, end = bounds.T[:, :, None] / _DAY_SECONDS
    away = np.maximum((start - days) / _DAYS_BEFORE, (days - end) / _DAYS_AFTER)
    return np.asarray(np.exp(-np.maximum(away, 0).min(axis=0)), np.float32)


def _standing(candidates: Sequence[Candidate]) -> Floats:
    """Between -1 and 1, whatever callers have said of a memory. Feedback has the first word."""
    said = [(one.feedback, one.importance, one.confirmations, one.pinned) for one in candidates]
    feedback, importance, confirmations, pinned = np.array(said, np.float32).T
    kept_up = confirmations / (confirmations + 1) + pinned
    return np.asarray(0.65 * feedback / (abs(feedback) + 0.5) + 0.3 * (importance - DEFAULT_IMPORTANCE) + 0.1 * kept_up)


def _verdicts(pool: Pool) -> Floats:
    """A passage that the reranker did not read counts as the worst that it did."""
    worst = min(pool.verdicts.values(), default=0)
    return _floats([pool.verdicts.get(one.id, worst) - worst for one in pool.candidates])
