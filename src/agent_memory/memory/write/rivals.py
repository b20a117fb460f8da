"""Finding and linking a note's rivals: earlier notes on the same subject, which it may make outdated.

The cost does not grow with the size of the store.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from agent_memory.claims.changes import compare
from agent_memory.claims.rivals import Rarity, Rival, rivalry
from agent_memory.claims.sentences import content_words
from agent_memory.embedding.vectors import cosines, sentence_vector
from agent_memory.records import Edge, Memory, now
from agent_memory.schemas.write import RivalStatement
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import candidates, graph, memories
from agent_memory.store.tables import ALL_PASSAGES
from agent_memory.text.terms import STOP_TERMS

_MAX_RIVALS = 3
# `python -m benchmarks changes` shows the trade-off between missed rivals and false alarms.
THRESHOLD = 0.228
# Links between this and THRESHOLD are not reported to the writer, but search can still use them.
_LINK_THRESHOLD = 0.15
# The typical strength of a note's fourth to sixth best rivals in a small store.
_USUAL_STRENGTH = 0.2
# Subtracted for two turns of conversations, which often return to a topic without changing any fact.
_TURNS_COST = 0.15
# A note's words are looked up, rarest first, until they occur in this many passages in total.
_POSTINGS, _MAX_TERMS = 3000, 24
_PASSAGES = 23
# Smaller limits for an import, which still find repeats and obvious changes.
_BULK_TERMS, _BULK_PASSAGES = 6, 12
# How many of the candidates are compared sentence by sentence.
_COMPARED = 6
_SENTENCE_CHARS = 500

# For each note's id: the others that are near it, with their cosine where both have vectors.
Neighbours = Mapping[int, Sequence[tuple[Memory, float | None]]]


class Profile(NamedTuple):
    """A note's words and vector, read from the index. Analysing each neighbour again would dominate a write's time."""

    words: set[str]
    model: str | None
    sentence: bytes | None


def find_neighbours(tx: Tx, notes: Sequence[Memory]) -> Neighbours:
    """For each note, the most similar current notes of its project. The notes must be indexed already.

    Candidates are found by their words and only ordered by vector, because a vector search slows as the store grows.
    """
    counts = candidates.term_counts(tx, {word for note in notes for word in content_words(note.text)})
    ids = {note.id: _sharing_rare_words(tx, note, counts, bulk=len(notes) > 1) for note in notes}
    profiles = _profiles(tx, set(ids).union(*ids.values()))
    compared = {own: _closest(profiles[own], {id_: profiles[id_] for id_ in others}) for own, others in ids.items()}
    known = {note.id: note for note in notes}
    known |= memories.by_ids(tx, {id_ for near in compared.values() for id_, _ in near} - known.keys())
    return {own: [(known[id_], cosine) for id_, cosine in near] for own, near in compared.items()}


def _profiles(tx: Tx, ids: Collection[int]) -> dict[int, Profile]:
    terms, vectors = defaultdict(list), {}
    for passage in candidates.text_passages(tx, ids):
        terms[passage.memory_id].append(passage.terms)
        if passage.sentence:
            vectors[passage.memory_id] = passage.model, passage.sentence
    return {
        id_: Profile(set(" ".join(terms[id_]).split()) - STOP_TERMS, *vectors.get(id_, (None, None))) for id_ in ids
    }


def _closest(own: Profile, nearby: Mapping[int, Profile]) -> list[tuple[int, float | None]]:
    blobs = {
        id_: other.sentence
        for id_, other in nearby.items()
        if other.sentence and (other.model, len(other.sentence)) == (own.model, len(own.sentence or b""))
    }
    values = cosines(list(blobs.values()), sentence_vector(own.sentence or b""))[0].tolist() if blobs else ()
    cosine = dict(zip(blobs, values, strict=True))
    ordered = sorted(nearby, key=lambda id_: cosine.get(id_, 0) + _dice(own.words, nearby[id_].words), reverse=True)
    return [(id_, cosine.get(id_)) for id_ in ordered[:_COMPARED]]


def link_rivals(tx: Tx, notes: Sequence[Memory], neighbours: Neighbours, settled: Collection[int] = ()) -> None:
    """Each link runs from the earlier note to the later, whichever of them is the new one."""
    texts = {note.text for note in notes} | {other.text for near in neighbours.values() for other, _ in near}
    counts = candidates.term_counts(tx, {ALL_PASSAGES}.union(*map(content_words, texts)))
    rarity = Rarity(counts, counts.get(ALL_PASSAGES, 1))
    batch, links = {note.id for note in notes}, []
    for note in notes:
        # Two new notes are linked once, when it is the later one's turn.
        own = (
            link
            for link in _links(note, neighbours[note.id], rarity)
            if link.target_id == note.id or link.target_id not in batch
        )
        links += [link for link in own if link.source_id not in settled and link.target_id not in settled][:_MAX_RIVALS]
    graph.put_edges(tx, links)


def current_rivals(tx: Tx, note: Memory) -> tuple[RivalStatement, ...]:
    """Leaves out rivals that are no longer current, such as those that this write has superseded."""
    links = [link for link in graph.rivals_of(tx, note.id) if link.weight >= THRESHOLD]
    older = memories.by_ids(tx, [link.source_id for link in links]) if links else {}
    current = (link for link in links if older[link.source_id].state == "current")
    return tuple(RivalStatement(id=link.source_id, sentence=(link.reason or "")[:_SENTENCE_CHARS]) for link in current)


def may_follow(newer: Memory, older: Memory) -> bool:
    """An imported line without a date is not newer than a note written here just because it was imported later."""
    return older.trust == "imported" or not _is_undated(newer)


def _is_undated(note: Memory) -> bool:
    """An imported line with no time of its own. Its place in a file says little about what came later."""
    return note.trust == "imported" and note.occurred_at == note.created_at


def _links(note: Memory, near: Sequence[tuple[Memory, float | None]], rarity: Rarity) -> Iterator[Edge]:
    """Strongest first."""
    scored = []
    for other, cosine in near:
        older, newer = sorted((other, note), key=lambda one: one.occurred_at)
        scored.append((rivalry(older.text, newer.text, rarity, cosine), older, newer))
    scored.sort(key=lambda one: -one[0].strength)
    # Where many notes are alike, as in a large store, a rival must stand out from the rest.
    rest = sum(rival.strength for rival, _, _ in scored[_MAX_RIVALS:]) / (_COMPARED - _MAX_RIVALS)
    crowding = max(rest - _USUAL_STRENGTH, 0)
    for rival, older, newer in scored:
        if older.occurred_at < newer.occurred_at and may_follow(newer, older):
            verdict = compare(older.text, newer.text) if rival.strength >= THRESHOLD else None
            strength = rival.strength - crowding - _TURNS_COST * bool(older.session and newer.session)
            if verdict == "changes":
                yield _link(older, newer, rival)
            elif verdict is None and strength >= _LINK_THRESHOLD and not _is_undated(newer):
                yield _link(older, newer, rival._replace(strength=strength))


def _sharing_rare_words(tx: Tx, note: Memory, counts: Mapping[str, int], *, bulk: bool) -> list[int]:
    most_terms, passages = (_BULK_TERMS, _BULK_PASSAGES) if bulk else (_MAX_TERMS, _PASSAGES)
    # The counts include the note itself.
    shared = sorted((counts[word], word) for word in content_words(note.text) if counts.get(word, 0) > 1)[:most_terms]
    spent = accumulate((count for count, _ in shared), initial=0)
    terms = [word for (_, word), before in zip(shared, spent, strict=False) if before < _POSTINGS]
    filters = Filters(project=note.project, only_project=True, roles=("note",))
    return [id_ for id_ in graph.neighbours_by_words(tx, terms, filters, passages) if id_ != note.id] if terms else []


def _dice(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)


def _link(older: Memory, newer: Memory, rival: Rival) -> Edge:
    ends = {"source_id": older.id, "target_id": newer.id}
    return Edge(**ends, kind="follows", origin="text", weight=rival.strength, touched_at=now(), reason=rival.sentence)
