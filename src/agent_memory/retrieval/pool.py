"""The candidates of a search, and how each compares with the query. No I/O."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple, Self

import numpy as np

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
_FIRST_TERM = 3


class Link(NamedTuple):
    """An edge from one of the best memories to another, of the kind that the query asks about."""

    source_id: int
    target_id: int
    strength: float


@dataclass(frozen=True, slots=True, kw_only=True)
class CandidatePool:
    """An array's last axis is the candidates. Similarity runs from 0, for unrelated texts, to 1."""

    candidates: Sequence[Candidate]
    # The rows of the six properties below, in one array, since each call of numpy costs more than its work here.
    scores: Floats
    # The first row of `identifiers`, and of `closest`.
    starts: tuple[int, int]
    # Unlike the other arrays, one row for each candidate: its sentence vector, or zeros.
    vectors: Floats
    # The ids of memories that follow each other in a session.
    windows: Sequence[Sequence[int]] = ()
    links: Sequence[Link] = ()
    # From a note to a later one that may outdate it.
    followers: Sequence[Edge] = ()
    # The ids of later notes that are here only for such a link. They have no part in the others' scores.
    guests: Collection[int] = ()
    # The vectors of the matches nearest in meaning that were left out.
    runners_up: Sequence[Floats] = ()
    # The ids of the memories whose code has changed.
    stale: Collection[int] = ()
    # The reranker's scores, by passage id.
    rerank_scores: Mapping[int, float] = field(default_factory=dict)

    @property
    def cosine(self) -> Floats:
        """Against the query's vector, weighted towards its rare words."""
        return self.scores[0, :]

    @property
    def plain_cosine(self) -> Floats:
        return self.scores[1, :]

    @property
    def rare_identifier(self) -> Floats:
        """Whether each candidate contains a rare identifier from the query."""
        return self.scores[2, :]

    @property
    def matched(self) -> Floats:
        """Whether it contains each of the query's terms."""
        return self.scores[_FIRST_TERM : self.starts[0]]

    @property
    def identifiers(self) -> Floats:
        return self.scores[self.starts[0] : self.starts[1]]

    @property
    def closest(self) -> Floats:
        """For each of the query's tokens, or its terms if it has none: the similarity of the closest in the passage."""
        return self.scores[self.starts[1] :]

    def only(self, indexes: Sequence[int]) -> Self:
        columns, candidates = np.array(indexes, np.intp), [self.candidates[i] for i in indexes]
        scores, vectors = self.scores.take(columns, 1), self.vectors.take(columns, 0)
        return replace(self, candidates=candidates, scores=scores, vectors=vectors)

    def plus(self, other: Self) -> Self:
        scores, vectors = np.concatenate([self.scores, other.scores], 1), np.concatenate([self.vectors, other.vectors])
        return replace(self, candidates=[*self.candidates, *other.candidates], scores=scores, vectors=vectors)

    def by_memory(self) -> Self:
        """Merge a note's passages and cues into one candidate, with their best scores and its best passage."""
        keys = [(one.memory_id, one.id if one.role == "document" else 0) for one in self.candidates]
        if len(set(keys)) == len(keys):
            return self
        match = (self.cosine + self.closest.sum(axis=0) / max(len(self.closest), 1)).tolist()
        is_cue = [one.position < 0 for one in self.candidates]
        order = sorted(range(len(keys)), key=lambda i: (keys[i], is_cue[i], -match[i]))
        starts = [at for at, i in enumerate(order) if at == 0 or keys[i] != keys[order[at - 1]]]
        columns, firsts = np.array(order), np.array(starts)
        scores = np.maximum.reduceat(self.scores.take(columns, 1), firsts, 1)
        vectors = self.vectors.take(columns[firsts], 0)
        for row, (start, end) in enumerate(pairwise([*starts, len(order)])):
            if end - start > 1:
                vectors[row] = self._sum_of(order[start:end], is_cue)
        candidates = [self.candidates[order[at]] for at in starts]
        return replace(self, candidates=candidates, scores=scores, vectors=normalize(vectors))

    def _sum_of(self, indexes: Sequence[int], is_cue: Sequence[bool]) -> Floats:
        """The text and the cues weigh the same, however many pieces each has."""
        text, cues = ([self.vectors[i] for i in indexes if is_cue[i] is own] for own in (False, True))
        return (
            normalize(reduce(add, text)) + normalize(reduce(add, cues)) if text and cues else reduce(add, text or cues)
        )


def compare(query: ParsedQuery, candidates: Sequence[Candidate]) -> CandidatePool:
    contains = _term_matrix((*query.terms, *query.identifiers), candidates)
    matched, identifiers = contains[: len(query.terms)] * query.literal, contains[len(query.terms) :]
    is_rare = np.array([count <= _RARE_PASSAGES for _, count in query.identifiers.values()], np.float32)
    cosine, closest = np.array([_ALL_WORDS_COSINE * (query.weights @ matched)] * 2), _SHARED_WORD_SIMILARITY * matched
    vectors = np.zeros((len(candidates), len(query.embedding.vector) if query.embedding else 0), np.float32)
    if embedding := query.embedding:
        closest = embedding.spelling @ closest
        _compare_vectors(embedding, candidates, vectors, cosine, closest)
    scores = np.concatenate([cosine, is_rare[None] @ identifiers, matched, identifiers, closest], dtype=np.float32)
    starts = _FIRST_TERM + len(matched), _FIRST_TERM + len(contains)
    return CandidatePool(candidates=candidates, scores=scores, starts=starts, vectors=vectors)


def _term_matrix(terms: Sequence[str], candidates: Sequence[Candidate]) -> Floats:
    if not terms or not candidates:
        return np.zeros((len(terms), len(candidates)), np.float32)
    spaced, texts = [f" {term} " for term in terms], [f" {one.terms} " for one in candidates]
    matrix = np.array([term in text for term in spaced for text in texts], np.float32).reshape(len(terms), -1)
    if any(one.hints for one in candidates):
        hints = [f" {one.hints} " for one in candidates]
        hinted = np.array([term in text for term in spaced for text in hints], np.float32).reshape(matrix.shape)
        matrix = np.maximum(matrix, _HINT_WEIGHT * hinted)
    return matrix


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
