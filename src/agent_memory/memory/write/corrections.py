"""Finding a note's near-duplicates, and marking the older of two where the newer changes it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from agent_memory.claims.changes import Verdict, compare
from agent_memory.claims.duplicates import overlap
from agent_memory.claims.fingerprint import Fingerprint, fingerprint, resemblance
from agent_memory.records import GLOBAL, Edge, Memory, now
from agent_memory.store import Tx
from agent_memory.store.queries import fingerprints, graph, history, insights, memories

# Of the content words. Below it, two notes of four words would count as alike with two in common.
NEAR = 0.6
_MAX_CANDIDATES = 6
_MAX_REPORTED = 5


def add_fingerprints(tx: Tx, notes: Sequence[Memory]) -> dict[int, list[int]]:
    """Make new texts findable by their near-duplicates. Returns each one's likeliest among those filed before."""
    signed = {note.id: fingerprint(note.text, "" if note.project == GLOBAL else note.project) for note in notes}
    buckets = fingerprints.Buckets(tx, {key for prints in signed.values() for keys, _ in prints.sought for key in keys})
    likely = {}
    for note_id, prints in signed.items():
        likely[note_id] = _likeliest(prints, buckets)
        buckets.add(prints.keys, note_id, *prints.sketch)
    buckets.save()
    return likely


def link_similar(tx: Tx, notes: Sequence[Memory]) -> dict[int, tuple[int, ...]]:
    """File notes, link them to their near-duplicates, and mark what is outdated. Returns each one's near-duplicates."""
    likely = add_fingerprints(tx, notes)
    known = _with_correctors(tx, {id_ for ids in likely.values() for id_ in ids}, notes)
    marks = _Marks(known)
    links: list[Edge] = []
    similar = {}
    for note in notes:
        others = [known[id_] for id_ in likely[note.id] if id_ in known and known[id_].state == "current"]
        weights = marks.weigh(note, others)
        similar[note.id] = tuple(sorted(weights, key=weights.__getitem__, reverse=True)[:_MAX_REPORTED])
        links += [_link(note.id, id_, weights[id_]) for id_ in similar[note.id]]
    graph.put_edges(tx, links)
    marks.save(tx)
    return similar


def relink_similar(tx: Tx, note: Memory) -> tuple[int, ...]:
    """After its text changed, or it came back."""
    fingerprints.remove(tx, note.id)
    return link_similar(tx, [note])[note.id]


def withdraw(tx: Tx, corrector: Memory) -> None:
    """A note has gone or says something else now: judge again each one that it outdated."""
    freed = history.outdated_by(tx, [corrector.id])
    history.mark_outdated(tx, dict.fromkeys(note.id for note in freed))
    for note in freed:
        if note.state == "current":
            relink_similar(tx, memories.require(tx, note.id))


def hand_over(tx: Tx, corrector: Memory, successor: Memory) -> None:
    """What the replaced note outdated stays so, unless its successor says just that again."""
    marks: dict[int, int | None] = {}
    for note in history.outdated_by(tx, [corrector.id]):
        agrees = note.id == successor.id or compare(note.text, successor.text) == "restates"
        marks[note.id] = None if agrees or note.project != successor.project else successor.id
    history.mark_outdated(tx, marks)


def outdate(tx: Tx, older: Memory, newer: Memory) -> None:
    history.mark_outdated(tx, {older.id: newer.id})
    insights.invalidate(tx, older.id)


class _Marks:
    """The `outdated_by` of some notes. Of the later notes that speak to a note, the latest decides."""

    def __init__(self, known: Mapping[int, Memory]) -> None:
        self._known = known
        self._set: dict[int, int | None] = {}

    def weigh(self, note: Memory, others: Sequence[Memory]) -> dict[int, float]:
        """Judge a note against each of the others, and return how alike the near-duplicates among them are."""
        weights = {}
        for other in sorted(others, key=_when):
            older, newer = sorted((note, other), key=_when)
            verdict = compare(older.text, newer.text)
            if verdict:
                self._judge(older, newer, verdict, others)
            shared = overlap(older.text, newer.text)
            if verdict or shared >= NEAR:
                weights[other.id] = max(shared, NEAR)
        return weights

    def save(self, tx: Tx) -> None:
        changed = {id_: newer for id_, newer in self._set.items() if newer != self._known[id_].outdated_by}
        history.mark_outdated(tx, changed)
        for id_, newer in changed.items():
            if newer and self._known[id_].consolidated_at:
                insights.invalidate(tx, id_)

    def _judge(self, older: Memory, newer: Memory, verdict: Verdict, others: Iterable[Memory]) -> None:
        corrector = self._known.get(self._set.get(older.id, older.outdated_by) or 0)
        if corrector and _when(corrector) > _when(newer):
            return
        if verdict == "restates":
            self._set[older.id] = None
        elif _may_correct(newer, older):
            later = (other for other in others if _when(other) > _when(newer))
            if not any(compare(older.text, other.text) == "restates" for other in later):
                self._set[older.id] = newer.id


def _may_correct(newer: Memory, older: Memory) -> bool:
    """An undated line of a file is not newer than what was said here, just because it was read later."""
    return newer.trust != "imported" or older.trust == "imported" or newer.occurred_at != newer.created_at


def _when(note: Memory) -> tuple[datetime, int]:
    return note.occurred_at, note.id


def _likeliest(prints: Fingerprint, buckets: fingerprints.Buckets) -> list[int]:
    scores = {
        id_: score
        for keys, sketch in reversed(prints.sought)
        for id_, sentence, note in {entry[1:] for entry in buckets.get(keys)}
        if (score := resemblance(sketch, sentence, note))
    }
    return sorted(scores, key=lambda id_: (scores[id_], id_), reverse=True)[:_MAX_CANDIDATES]


def _with_correctors(tx: Tx, ids: Collection[int], notes: Sequence[Memory]) -> dict[int, Memory]:
    known = {note.id: note for note in notes}
    if unread := set(ids) - known.keys():
        known |= memories.by_ids(tx, unread)
    if unread := {note.outdated_by for note in known.values() if note.outdated_by} - known.keys():
        known |= memories.by_ids(tx, unread)
    return known


def _link(one: int, other: int, weight: float) -> Edge:
    low, high = sorted((one, other))
    return Edge(source_id=low, target_id=high, kind="semantic", origin="text", weight=weight, touched_at=now())
