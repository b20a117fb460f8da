"""Choosing the passages to rank: first by words, meaning, file and date, then their neighbours and links."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from heapq import nlargest
from operator import attrgetter, countOf

from agent_memory.records import SAVED_ROLES, now
from agent_memory.retrieval.pool import CandidatePool, Link, compare
from agent_memory.retrieval.query import ParsedQuery
from agent_memory.retrieval.ranking import rank
from agent_memory.store import Tx
from agent_memory.store.filters import Condition, Filters, visible_memories
from agent_memory.store.queries import activity, candidates, graph, memories
from agent_memory.store.queries.candidates import Candidate
from agent_memory.text.paths import base_name

# How many candidates each search returns, and how many finalists get their neighbours: a base, plus some for each
# requested hit. Larger numbers added under 0.01 to recall on commit histories.
_CANDIDATES, _CANDIDATES_PER_HIT = 9, 3
# A long query has many misleading words, so the base is tripled above this many terms.
_LONG_QUERY_TERMS = 20
_FINALISTS, _FINALISTS_PER_HIT = 4, 2
# The finalists alone are too few to show which of them are hubs, so this many more count for `distinct`.
_RUNNERS_UP = 6
# How many of the newest memories are taken for each of the query's files, and for how many files.
_PER_FILE, _MAX_FILES = 12, 8
# Links are followed from this many of the best.
_LINK_SOURCES = 3
# A later note with a weaker link must be a finalist by itself. It would seldom go ahead, and costs a read.
_STRONG_LINK = 0.25
# Notes further apart in time than this are not treated as a sequence.
_MAX_TIME_GAP = timedelta(hours=6)
_WHEN_STRENGTH, _SEQUENCE_STRENGTH = 0.4, 0.9
_MEMORY_ID = attrgetter("memory_id")


@dataclass(frozen=True, slots=True)
class Retriever:
    tx: Tx
    query: ParsedQuery
    filters: Filters
    limit: int

    @property
    def where(self) -> Condition:
        return candidates.visible(self.tx.access, self.filters)

    def matches(self) -> CandidatePool:
        """The passages that match the query directly."""
        found = self._search(self.where)
        if self.query.periods:
            found += self._search(self.where & candidates.during(self.query.periods), found)
        if len(found) >= self._count and (others := _exclude_dominant(found)) is not None:
            found += self._search(self.where & others, found)
        names = list(dict.fromkeys(map(base_name, self.query.files)))[:_MAX_FILES]
        about_files = set(candidates.naming_files(self.tx, names, self.where, _PER_FILE))
        found += candidates.by_ids(self.tx, about_files - {one.id for one in found}, self.query.model)
        return compare(self.query, found)

    def in_context(self, matches: CandidatePool) -> CandidatePool:
        """The best matches, plus their other passages, their neighbours in a session and their linked memories."""
        ranked = rank(self.query, matches)
        ordered = [ranked.pool.candidates[i] for i in ranked.order]
        finalists = set(_first_memories(ordered, _FINALISTS + _FINALISTS_PER_HIT * self.limit))
        in_sessions = {one.memory_id for one in ordered if one.session and one.memory_id in finalists}
        windows = candidates.session_windows(self.tx, in_sessions)
        links = list(self._links(_first_memories(ordered, _LINK_SOURCES)))
        corrections = {one.outdated_by for one in ordered if one.outdated_by and one.memory_id in finalists}
        leaders = _first_memories(ordered, self.limit + 1)
        followers = sorted(graph.followers(self.tx, leaders), key=lambda edge: -edge.weight)[: 3 * len(leaders)]
        wanted = finalists.union(corrections, *windows, (link.target_id for link in links))
        guests = {edge.target_id for edge in followers if edge.weight >= _STRONG_LINK} - wanted
        left_out = (i for i, one in enumerate(ranked.pool.candidates) if one.memory_id not in wanted)
        nearest = nlargest(_RUNNERS_UP, left_out, key=ranked.pool.cosine.tolist().__getitem__)
        runners_up = [ranked.pool.vectors[i] for i in nearest]
        wanted |= guests
        pool = matches.only([i for i, one in enumerate(matches.candidates) if one.memory_id in wanted])
        known = {one.id for one in pool.candidates}
        wanted -= {one.memory_id for one in pool.candidates if one.role == "document"}
        if more := candidates.leading_passages(self.tx, wanted, self.where, self.query.model, besides=known):
            pool = pool.plus(compare(self.query, more))
        return replace(pool, windows=windows, links=links, followers=followers, guests=guests, runners_up=runners_up)

    @property
    def _count(self) -> int:
        base = _CANDIDATES * (3 if len(self.query.terms) > _LONG_QUERY_TERMS else 1)
        # Without vectors, the keywords are the only source.
        return base * (1 if self.query.model else 2) + _CANDIDATES_PER_HIT * self.limit

    def _search(self, where: Condition, known: Collection[Candidate] = ()) -> list[Candidate]:
        query, backend, connection = self.query, self.tx.backend, self.tx.connection
        seen = {candidate.id for candidate in known}
        terms = query.lookup_terms if query.literal else ()
        ids = set(backend.match_words(connection, terms, where, self._count, self.filters))
        ids.update(candidates.latest(self.tx, where, self.limit) if query.only_date else ())
        # Read while the query is still being embedded.
        found = candidates.by_ids(self.tx, ids - seen, query.model)
        if query.model and query.embedding:
            near = backend.nearest(connection, query.embedding.vector, query.model, where, self._count, self.filters)
            found += candidates.by_ids(self.tx, set(near) - ids - seen, query.model)
        return found

    def _links(self, best: Sequence[int]) -> Iterator[Link]:
        if self.query.asks_why:
            for edge in graph.edges_touching(self.tx, best):
                if edge.kind == "causal":
                    strength = min(1.0, graph.edge_strength(edge, now()))
                    yield Link(edge.target_id, edge.source_id, strength)
                    yield Link(edge.source_id, edge.target_id, strength / 2)
        if self.query.asks_when or self.query.asks_sequence:
            yield from self._links_in_time(best[0])

    def _links_in_time(self, memory_id: int) -> Iterator[Link]:
        memory, direction = memories.require(self.tx, memory_id), self.query.asks_sequence
        # Within a session, the context signals already cover the neighbours.
        if memory.role != "note" or (memory.session and not direction):
            return
        visible = visible_memories(self.tx.access, self.filters)
        for later in (direction > 0,) if direction else (False, True):
            for other in graph.neighbours_in_time(self.tx, memory, visible, 1, later=later):
                if direction or abs(other.occurred_at - memory.occurred_at) <= _MAX_TIME_GAP:
                    yield Link(memory_id, other.id, _SEQUENCE_STRENGTH if direction else _WHEN_STRENGTH)


def lanes(tx: Tx, filters: Filters) -> list[Filters]:
    """Episodes and commits get a search of their own, or their sheer number would crowd out the notes."""
    if filters.kind or not activity.exists_in(tx, filters.project):
        return [filters]
    return [replace(filters, roles=SAVED_ROLES), replace(filters, roles=("activity",))]


def _first_memories(ordered: Sequence[Candidate], count: int) -> list[int]:
    return list(dict.fromkeys(map(_MEMORY_ID, ordered)))[:count]


def _exclude_dominant(found: Sequence[Candidate]) -> Condition | None:
    """If documents or a few long notes crowd out the rest, a condition that excludes them."""
    of_documents = countOf(map(attrgetter("role"), found), "document") > len(found) / 2
    sizes = Counter(map(_MEMORY_ID, found))
    long = [memory_id for memory_id, size in sizes.items() if size > len(found) / 6]
    return candidates.excluding(long, documents=of_documents) if long or of_documents else None
