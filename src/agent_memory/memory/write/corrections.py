"""Recording which of a note's pairs are near-duplicates, and keeping `outdated_by` right as notes come and go."""

from collections.abc import Iterable, Mapping, Sequence

from agent_memory.claims.changes import compare
from agent_memory.memory.write.rivals import Pair, Pairs, find_pairs, may_follow, when
from agent_memory.records import Edge, Memory, now
from agent_memory.store import Tx
from agent_memory.store.queries import graph, history, insights, memories

# The share of content words that near-duplicates have in common. Any lower, and two of four words would be enough.
NEAR = 0.6
_MAX_REPORTED = 5


def link_similar(tx: Tx, notes: Sequence[Memory], pairs: Pairs) -> dict[int, tuple[int, ...]]:
    """Link notes to their near-duplicates, and mark what is outdated. Returns each one's near-duplicates."""
    marks = _Marks(_with_correctors(tx, [pair.older for own in pairs.values() for pair in own]))
    links: list[Edge] = []
    similar = {}
    for note in notes:
        own = sorted(pairs[note.id], key=lambda pair: when(pair.other_than(note)))
        for pair in own:
            marks.judge(pair, [one.other_than(note) for one in own])
        weights = {one.other_than(note).id: max(one.overlap, NEAR) for one in own if one.verdict or one.overlap >= NEAR}
        similar[note.id] = tuple(sorted(weights, key=weights.__getitem__, reverse=True)[:_MAX_REPORTED])
        links += [_link(note.id, id_, weights[id_]) for id_ in similar[note.id]]
    graph.put_edges(tx, links)
    marks.save(tx)
    return similar


def relink_similar(tx: Tx, note: Memory) -> None:
    """For a note that was restored, or is no longer outdated."""
    link_similar(tx, [note], find_pairs(tx, [note]))


def recheck_outdated(tx: Tx, corrector: Memory) -> None:
    """After a note was removed or rewritten, check again each note that it had outdated."""
    freed = history.outdated_by(tx, [corrector.id])
    history.mark_outdated(tx, dict.fromkeys(note.id for note in freed))
    for note in freed:
        if note.state == "current":
            relink_similar(tx, memories.require(tx, note.id))


def transfer_marks(tx: Tx, corrector: Memory, successor: Memory) -> None:
    """Notes that `corrector` outdated are now outdated by its successor, unless the successor agrees with them."""
    marks: dict[int, int | None] = {}
    for note in history.outdated_by(tx, [corrector.id]):
        agrees = note.id == successor.id or compare(note.text, successor.text) == "restates"
        marks[note.id] = None if agrees or note.project != successor.project else successor.id
    history.mark_outdated(tx, marks)


def outdate(tx: Tx, older: Memory, newer: Memory) -> None:
    history.mark_outdated(tx, {older.id: newer.id})
    insights.invalidate(tx, older.id)


class _Marks:
    """Pending changes to `outdated_by`. If several later notes restate or change a note, the latest one decides."""

    def __init__(self, known: Mapping[int, Memory]) -> None:
        self._known = known
        self._set: dict[int, int | None] = {}

    def save(self, tx: Tx) -> None:
        changed = {id_: newer for id_, newer in self._set.items() if newer != self._known[id_].outdated_by}
        history.mark_outdated(tx, changed)
        for id_, newer in changed.items():
            if newer and self._known[id_].consolidated_at:
                insights.invalidate(tx, id_)

    def judge(self, pair: Pair, others: Iterable[Memory]) -> None:
        older, newer, verdict = pair.older, pair.newer, pair.verdict
        corrector = self._known.get(self._set.get(older.id, older.outdated_by) or 0)
        if not verdict or (corrector and when(corrector) > when(newer)):
            return
        if verdict == "restates":
            self._set[older.id] = None
        elif may_follow(newer, older):
            later = (other for other in others if when(other) > when(newer))
            if not any(compare(older.text, other.text) == "restates" for other in later):
                self._set[older.id] = newer.id


def _with_correctors(tx: Tx, notes: Sequence[Memory]) -> dict[int, Memory]:
    known = {note.id: note for note in notes}
    if unread := {note.outdated_by for note in known.values() if note.outdated_by} - known.keys():
        known |= memories.by_ids(tx, unread)
    return known


def _link(one: int, other: int, weight: float) -> Edge:
    low, high = sorted((one, other))
    return Edge(source_id=low, target_id=high, kind="semantic", origin="text", weight=weight, touched_at=now())
