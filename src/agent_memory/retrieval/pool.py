"""The candidates of a search, and how each compares with the query. No I/O."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product, starmap
from operator import attrgetter, contains
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agent_memory.embedding.vectors import best_matches, normalize, sentence_vectors
from agent_memory.records import Edge
from agent_memory.retrieval.query import Floats, ParsedQuery, QueryEmbedding
from agent_memory.store.queries.candidates import Candidate

# The weight of a term from the tags or the IngestAgent's output, relative to one in the text itself.
_HINT_WEIGHT = 0.8
# Used when a passage has no vectors, or the model does not know a word: the token similarity of a shared word, and the
# cosine of a passage that contains every word. Both are typical of the default model.
_SHARED_WORD_SIMILARITY = 0.7
_ALL_WORDS_COSINE = 0.6
# An identifier in more passages than this is a common word.
_RARE_PASSAGES = 20
# The arrays of a pool that have a column for each candidate.
_SCORES = ("cosine", "plain_cosine", "rare_identifier", "matched", "identifiers", "closest")
_Fields = dict[str, Any]


class Link(NamedTuple):
    """An edge from one of the best memories to another, of the kind that the query asks about."""

    source_id: int
    target_id: int
    strength: float


@dataclass(frozen=True, slots=True, kw_only=True)
class CandidatePool:
    """An array's last axis is the candidates. Similarity runs from 0, for unrelated texts, to 1."""

    candidates: Sequence[Candidate]
    # Against the query's vector: weighted towards its rare words, and plain.
    cosine: Floats
    plain_cosine: Floats
    # Whether each candidate contains a rare identifier from the query.
    rare_identifier: Floats
    # Whether it contains each of the query's terms, and each of its identifiers.
    matched: Floats
    identifiers: Floats
    # For each of the query's tokens, or its terms if it has none: the similarity of the closest in the passage.
    closest: Floats
    # Unlike the other arrays, one row for each candidate: its sentence vector, or zeros.
    vectors: Floats
    # The ids of memories that follow each other in a session.
    windows: Sequence[Sequence[int]] = ()
    links: Sequence[Link] = ()
    # From a note to a later one that may outdate it.
    followers: Sequence[Edge] = ()
    # The ids of the memories whose code has changed.
    stale: Collection[int] = ()
    # The reranker's scores, by passage id.
    rerank_scores: Mapping[int, float] = field(default_factory=dict)

    def only(self, indexes: Sequence[int]) -> Self:
        columns, candidates = np.array(indexes, np.intp), [self.candidates[i] for i in indexes]
        scores: _Fields = {name: getattr(self, name).take(columns, -1) for name in _SCORES}
        return replace(self, candidates=candidates, vectors=self.vectors.take(columns, 0), **scores)

    def plus(self, other: Self) -> Self:
        scores: _Fields = {name: np.concatenate([getattr(self, name), getattr(other, name)], -1) for name in _SCORES}
        vectors = np.concatenate([self.vectors, other.vectors])
        return replace(self, candidates=[*self.candidates, *other.candidates], vectors=vectors, **scores)

    def by_memory(self) -> Self:
        """Merge a note's passages and cues into one candidate, with their best scores and its best passage."""
        # A document's chunks stay apart, and in their order.
        keys = [(one.memory_id, one.id if one.role == "document" else 0, one.position < 0) for one in self.candidates]
        memory, chunk, is_cue = np.array(keys, np.int64).reshape(-1, 3).T
        match = self.cosine + self.closest.sum(axis=0) / max(len(self.closest), 1)
        order = np.lexsort((-match, is_cue, chunk, memory))
        is_first = _changes(memory[order]) | _changes(chunk[order])
        if is_first.all():
            return self
        firsts, is_part = np.flatnonzero(is_first), is_first | _changes(is_cue[order])
        scores: _Fields = {
            name: np.maximum.reduceat(getattr(self, name).take(order, -1), firsts, -1) for name in _SCORES
        }
        # The text and the cues weigh the same, however many pieces each has.
        parts = normalize(np.add.reduceat(self.vectors.take(order, 0), np.flatnonzero(is_part)))
        vectors = normalize(np.add.reduceat(parts, np.flatnonzero(is_first[is_part])))
        candidates = list(map(self.candidates.__getitem__, order[firsts].tolist()))
        return replace(self, candidates=candidates, vectors=vectors, **scores)


def _changes(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each differs from the one before it. The first does."""
    return np.concatenate(([True], values[1:] != values[:-1]))


def compare(query: ParsedQuery, candidates: Sequence[Candidate]) -> CandidatePool:
    contains = _term_matrix((*query.terms, *query.identifiers), candidates)
    matched, identifiers = contains[: len(query.terms)] * query.literal, contains[len(query.terms) :]
    is_rare = np.array([count <= _RARE_PASSAGES for _, count in query.identifiers.values()], np.float32)
    cosine, closest = np.array([_ALL_WORDS_COSINE * (query.weights @ matched)] * 2), _SHARED_WORD_SIMILARITY * matched
    vectors = np.zeros((len(candidates), len(query.embedding.vector) if query.embedding else 0), np.float32)
    if embedding := query.embedding:
        closest = embedding.spelling @ closest
        _compare_vectors(embedding, candidates, vectors, cosine, closest)
    return CandidatePool(
        candidates=candidates,
        cosine=cosine[0],
        plain_cosine=cosine[1],
        rare_identifier=is_rare @ identifiers,
        matched=matched,
        identifiers=identifiers,
        closest=closest,
        vectors=vectors,
    )


def _term_matrix(terms: Sequence[str], candidates: Sequence[Candidate]) -> Floats:
    if not terms or not candidates:
        return np.zeros((len(terms), len(candidates)), np.float32)
    spaced = [f" {term} " for term in terms]

    def held_by(texts: Iterable[str]) -> Floats:
        pairs = product(map(" {} ".format, texts), spaced)
        return np.fromiter(starmap(contains, pairs), np.float32).reshape(-1, len(terms)).T

    matrix, hints = held_by(map(attrgetter("terms"), candidates)), list(map(attrgetter("hints"), candidates))
    return np.maximum(matrix, _HINT_WEIGHT * held_by(hints)) if any(hints) else matrix


def _compare_vectors(
    embedding: QueryEmbedding, candidates: Sequence[Candidate], vectors: Floats, cosine: Floats, closest: Floats
) -> None:
    """Overwrite the word-based estimates, for the candidates that have vectors."""
    size = len(embedding.vector)
    embedded = {i: one for i, one in enumerate(candidates) if one.sentence and len(one.sentence) == size}
    if not embedded:
        return
    own = slice(None) if len(embedded) == len(candidates) else list(embedded)
    vectors[own] = sentence_vectors([one.sentence or b"" for one in embedded.values()])
    # Not `@`: waking BLAS's threads costs more than this product.
    sentences = np.vecdot(np.array([[embedding.vector], [embedding.plain]]), vectors[own])
    tokens = best_matches(embedding.tokens, [one.tokens or b"" for one in embedded.values()])
    known_share = embedding.weights @ embedding.known
    cosine[:, own] = (1 - known_share) * cosine[:, own] + known_share * rescale(sentences, embedding.baseline.sentence)
    closest[:, own] = np.maximum(rescale(tokens, embedding.baseline.token) * embedding.known[:, None], closest[:, own])


def rescale(similarity: Floats, baseline: float) -> Floats:
    return np.asarray((similarity - baseline) / max(1 - baseline, 1e-3), np.float32)
