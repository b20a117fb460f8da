"""The candidates under consideration, each compared with the query. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from agent_memory.embedding.vectors import best_matches, normalize, sentence_vector
from agent_memory.records import Edge
from agent_memory.retrieval.query import Floats, ParsedQuery, QueryEmbedding
from agent_memory.store.queries.candidates import Candidate

# The weight of a term from the tags or the IngestAgent's output, relative to one in the text itself.
_HINT_WEIGHT = 0.8
# Stand-ins where vectors are missing or cannot tell: the token similarity of a shared word, and the cosine of a passage
# that contains every word. Both are typical of the default model.
_SHARED_WORD_SIMILARITY = 0.7
_ALL_WORDS_COSINE = 0.6
# An identifier in more passages than this is a common word.
_RARE_PASSAGES = 20


class Link(NamedTuple):
    """An edge from one of the best memories to another, of the kind that the query asks about."""

    source_id: int
    target_id: int
    strength: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    """In each array the last axis is the candidates. Similarity runs from 0, for unrelated texts, to 1."""

    candidates: Sequence[Candidate]
    # Whether each contains each of the query's terms, each of its identifiers, and any rare one of those.
    matched: Floats
    identifiers: Floats
    rare_identifier: Floats
    # With the weighted vector of the query, and with its plain one.
    cosine: Floats
    plain_cosine: Floats
    # For each of the query's tokens, or its terms if it has none: the similarity of the closest in the passage.
    closest: Floats
    # Sentence vectors, or zeros where there are none.
    vectors: Floats
    # The ids of memories that follow each other in a session.
    windows: Sequence[Sequence[int]] = ()
    links: Sequence[Link] = ()
    # From a note to a later one that may outdate it.
    followers: Sequence[Edge] = ()
    # The ids of the memories that the checkout no longer agrees with.
    stale: Collection[int] = ()
    # The reranker's scores, by passage id.
    rerank_scores: Mapping[int, float] = field(default_factory=dict)

    def only(self, indexes: Sequence[int]) -> Self:
        columns = np.array(indexes, np.intp)
        arrays: dict[str, Any] = {name: array.take(columns, axis=-1) for name, array in self._arrays().items()}
        return replace(self, candidates=[self.candidates[i] for i in indexes], **arrays)

    def plus(self, other: Self) -> Self:
        theirs = other._arrays()
        arrays: dict[str, Any] = {
            name: np.concatenate([array, theirs[name]], axis=-1) for name, array in self._arrays().items()
        }
        return replace(self, candidates=[*self.candidates, *other.candidates], **arrays)

    def by_memory(self) -> Self:
        """A note's passages and cues as one candidate: the best of each array, shown by its best passage of text."""
        keys = [(one.memory_id, one.id if one.role == "document" else 0) for one in self.candidates]
        if len(set(keys)) == len(keys):
            return self
        match = (self.cosine + self.closest.mean(axis=0)).tolist()
        order = sorted(range(len(keys)), key=lambda i: (keys[i], self.candidates[i].position < 0, -match[i]))
        starts = [at for at, i in enumerate(order) if at == 0 or keys[i] != keys[order[at - 1]]]
        ordered = self.only(order)
        arrays: dict[str, Any] = {
            name: np.maximum.reduceat(array, starts, axis=-1)
            for name, array in ordered._arrays().items()
            if name != "vectors"
        }
        # The text and the cues weigh the same, however many pieces each has.
        is_cue = np.array([one.position < 0 for one in ordered.candidates])
        text, cues = (normalize(np.add.reduceat(ordered.vectors * own, starts, axis=-1).T) for own in (~is_cue, is_cue))
        candidates = [ordered.candidates[at] for at in starts]
        return replace(self, candidates=candidates, vectors=normalize(text + cues).T, **arrays)

    def _arrays(self) -> dict[str, Floats]:
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def compare(query: ParsedQuery, candidates: Sequence[Candidate]) -> Pool:
    matched = _term_matrix(query.terms, candidates) * query.literal
    identifiers = _term_matrix(tuple(query.identifiers), candidates)
    is_rare = np.array([count <= _RARE_PASSAGES for _, count in query.identifiers.values()], np.float32)
    cosine, closest = np.tile(_ALL_WORDS_COSINE * (query.weights @ matched), (2, 1)), _SHARED_WORD_SIMILARITY * matched
    vectors = np.zeros((len(query.embedding.vector) if query.embedding else 0, len(candidates)), np.float32)
    if embedding := query.embedding:
        closest = embedding.spelling @ closest
        _compare_vectors(embedding, candidates, vectors, cosine, closest)
    return Pool(
        candidates=candidates,
        matched=matched,
        identifiers=identifiers,
        rare_identifier=is_rare @ identifiers,
        cosine=cosine[0],
        plain_cosine=cosine[1],
        closest=closest,
        vectors=vectors,
    )


def _term_matrix(terms: Sequence[str], candidates: Sequence[Candidate]) -> Floats:
    if not terms or not candidates:
        return np.zeros((len(terms), len(candidates)), np.float32)
    texts = [(f" {candidate.terms} ", f" {candidate.hints} ") for candidate in candidates]
    spaced = [f" {term} " for term in terms]
    return np.array(
        [[term in own or _HINT_WEIGHT * (term in hints) for own, hints in texts] for term in spaced], np.float32
    )


def _compare_vectors(
    embedding: QueryEmbedding, candidates: Sequence[Candidate], vectors: Floats, cosine: Floats, closest: Floats
) -> None:
    """Replaces what the words suggested, for the candidates that have vectors."""
    size = 2 * len(embedding.vector)
    indexes = [i for i, one in enumerate(candidates) if one.sentence and len(one.sentence) == size]
    if not indexes:
        return
    vectors[:, indexes] = (
        sentence_vector(b"".join(candidates[i].sentence or b"" for i in indexes)).reshape(len(indexes), -1).T
    )
    # Not `@`: waking BLAS's threads costs more than this product.
    sentences = np.einsum("qd,dc->qc", np.stack([embedding.vector, embedding.plain]), vectors[:, indexes])
    tokens = best_matches(embedding.tokens, [candidates[i].tokens or b"" for i in indexes])
    known_share = embedding.weights @ embedding.known
    cosine[:, indexes] *= 1 - known_share
    cosine[:, indexes] += known_share * _rescale(sentences, embedding.baseline.sentence)
    closest[:, indexes] = np.maximum(
        _rescale(tokens, embedding.baseline.token) * embedding.known[:, None], closest[:, indexes]
    )


def _rescale(similarity: Floats, baseline: float) -> Floats:
    return np.asarray((similarity - baseline) / max(1 - baseline, 1e-3), np.float32)
