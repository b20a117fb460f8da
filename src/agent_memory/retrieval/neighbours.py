"""Finding the notes that are most like a given one, and measuring how alike they are, from the index alone."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from agent_memory.claims.sentences import content_words, statements
from agent_memory.embedding.embedder import Baseline
from agent_memory.embedding.vectors import closest_tokens, cosines, part_cosines, sentence_vector
from agent_memory.records import Memory
from agent_memory.retrieval.pool import rescale
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import candidates, graph
from agent_memory.store.queries.candidates import TextPassage
from agent_memory.text.terms import STOP_TERMS

# A note's words are looked up, rarest first, until they occur in this many passages in total.
_POSTINGS, _MAX_TERMS, _PASSAGES = 3000, 24, 20
# Smaller limits, which still find repeats and obvious changes.
_NARROW_TERMS, _NARROW_PASSAGES = 6, 12
# How many neighbours are compared by their tokens.
COMPARED = 14
# What the default model gives notes that have nothing to do with each other, and so stands in for missing neighbours.
_USUAL_FIT, _USUAL_TOKEN, _USUAL_NEIGHBOURS = 0.3, 0.2, 10
# Without vectors, a shared word counts as this token similarity.
_SHARED_WORD = 0.5
# Beside the cosine, in the order of neighbours: for being first by words, and for the tokens.
_WORDS_WEIGHT, _TOKENS_WEIGHT = 0.3, 3
# About one token each. Token vectors are stored in order, but without their offsets.
_PIECE = re.compile(r"\w{1,7}|[^\w\s]")


@dataclass(frozen=True)
class Profile:
    """A note as it is indexed. Analysing each neighbour again would dominate a write's time."""

    passages: Sequence[TextPassage]

    @cached_property
    def words(self) -> set[str]:
        return set(" ".join(passage.terms for passage in self.passages).split()) - STOP_TERMS

    @cached_property
    def space(self) -> tuple[str, int] | None:
        """The model and width of its vectors, if all its passages have them."""
        spaces = {
            (one.model, len(one.sentence)) if one.model and one.sentence and one.tokens else None
            for one in self.passages
        }
        return spaces.pop() if len(spaces) == 1 else None

    @property
    def timestamp(self) -> float:
        return self.passages[0].occurred_microseconds / 1e6

    @property
    def sentence(self) -> bytes:
        return self.passages[0].sentence or b""

    @property
    def tokens(self) -> bytes:
        return b"".join(passage.tokens or b"" for passage in self.passages)

    def overlap(self, other: "Profile") -> float:
        """The share of the two notes' words that both have."""
        shared = len(self.words & other.words)
        return shared / (len(self.words) + len(other.words) - shared or 1)


class Neighbour(NamedTuple):
    id: int
    profile: Profile
    # None unless both have vectors of one model.
    cosine: float | None


def sharing_rare_words(tx: Tx, notes: Sequence[Memory], *, narrow: bool = False) -> dict[int, list[int]]:
    """For each indexed note, current notes of its project. Unlike a vector search, this does not slow as they grow."""
    most_terms, passages = (_NARROW_TERMS, _NARROW_PASSAGES) if narrow else (_MAX_TERMS, _PASSAGES)
    counts = candidates.term_counts(tx, {word for note in notes for word in content_words(note.text)})
    found = {}
    for note in notes:
        # The counts include the note itself.
        shared = sorted((counts[word], word) for word in content_words(note.text) if counts.get(word, 0) > 1)
        spent = accumulate((count for count, _ in shared), initial=0)
        terms = [word for (_, word), before in zip(shared[:most_terms], spent, strict=False) if before < _POSTINGS]
        ids = graph.neighbours_by_words(tx, terms, _notes_near(note), passages) if terms else ()
        found[note.id] = [id_ for id_ in ids if id_ != note.id]
    return found


def near_in_meaning(tx: Tx, note: Memory, own: Profile, count: int) -> list[int]:
    if not own.space:
        return []
    found = graph.neighbours_by_vector(tx, sentence_vector(own.sentence), own.space[0], _notes_near(note), count + 1)
    return [id_ for id_ in found if id_ != note.id]


def profiles(tx: Tx, ids: Collection[int]) -> dict[int, Profile]:
    passages = defaultdict(list)
    for passage in sorted(candidates.text_passages(tx, ids), key=lambda passage: passage.position):
        passages[passage.memory_id].append(passage)
    return {id_: Profile(passages[id_]) for id_ in ids}


def nearest(own: Profile, ids: Sequence[int], known: Mapping[int, Profile], count: int) -> list[Neighbour]:
    """Nearest first: by cosine, and by their place in `ids`, which start with those that share the rarest words."""
    blobs = {id_: known[id_].sentence for id_ in ids if own.space and known[id_].space == own.space}
    values = cosines(list(blobs.values()), sentence_vector(own.sentence))[0].tolist() if blobs else ()
    cosine = dict(zip(blobs, values, strict=True))
    scores = {id_: cosine.get(id_, 0) + _WORDS_WEIGHT / (1 + place) for place, id_ in enumerate(ids)}
    return [Neighbour(id_, known[id_], cosine.get(id_)) for id_ in nlargest(count, scores, key=scores.__getitem__)]


class Comparison:
    """A note and its neighbours, token by token. A token counts for a neighbour as far as it fits the others less.

    Words stand in for the tokens unless all have vectors, and the `baseline` of their model is given.
    """

    def __init__(self, own: Profile, near: Sequence[Neighbour], baseline: Baseline | None) -> None:
        self._own, self._near = own, near
        self._baseline = baseline = baseline if all(one.cosine is not None for one in near) else None
        if baseline:
            closest = closest_tokens(own.tokens, [one.profile.tokens for one in near], len(own.sentence))
            closest = rescale(closest, baseline.token)
            self.cosines: list[float] = rescale(np.array([one.cosine for one in near]), baseline.sentence).tolist()
        else:
            words = dict.fromkeys(term for one in own.passages for term in one.terms.split() if term in own.words)
            shared = np.array([[word in one.profile.words for one in near] for word in words or [""]])
            # One shared word is chance.
            closest = np.where(shared & (shared.sum(axis=0) > 1), _SHARED_WORD, _USUAL_TOKEN).astype(np.float32)
            self.cosines = [math.sqrt(own.overlap(one.profile)) for one in near]
        missing = max(_USUAL_NEIGHBOURS - len(near), 1)
        usual = (closest.sum(axis=1, keepdims=True) + missing * _USUAL_TOKEN) / (len(near) + missing)
        excess = np.sqrt(np.square(np.maximum(closest - usual, 0)).sum(axis=0) / len(closest))
        # Tells the neighbours apart well, but does not say whether any of them is close.
        self.fits: list[float] = (self.cosines + _TOKENS_WEIGHT * excess).tolist()
        # How much better than usual the third best fits. The second is often about the same thing as the first.
        self.crowding = max([_USUAL_FIT, *sorted(self.fits)[-3:-2]]) - _USUAL_FIT

    def lead(self, index: int) -> float:
        """How much better this neighbour fits than the crowd, or 0."""
        return max(self.fits[index] - _USUAL_FIT - self.crowding, 0)

    def best_first(self) -> list[int]:
        """Indexes of the neighbours."""
        return sorted(range(len(self._near)), key=lambda at: -self.fits[at])

    def sentence_cosines(self, index: int, text: str) -> list[float]:
        """The note's cosine with each sentence of that neighbour's text. Empty without vectors or a choice."""
        if not self._baseline or len(own := statements(text)) < 2:
            return []
        sizes = [len(_PIECE.findall(sentence)) for sentence in own]
        found = part_cosines(self._near[index].profile.tokens, sizes, sentence_vector(self._own.sentence))
        return list(rescale(found, self._baseline.sentence).tolist())


def _notes_near(note: Memory) -> Filters:
    return Filters(project=note.project, only_project=True, roles=("note",))
