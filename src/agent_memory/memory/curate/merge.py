"""Merging duplicate notes into one. The duplicates are archived, and can be restored."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from agent_memory.claims.duplicates import compatible, same_wording
from agent_memory.claims.sentences import content_words
from agent_memory.memory.write import corrections, lifecycle
from agent_memory.records import TRUST_LEVELS, Memory, now
from agent_memory.store import Tx
from agent_memory.store.filters import Filters, visible_memories
from agent_memory.store.queries import graph, memories


@dataclass(frozen=True, slots=True)
class Merge:
    kept: Memory
    duplicates: tuple[Memory, ...]


def plan_merges(tx: Tx, scope: Filters, ids: Collection[int]) -> list[Merge]:
    """Each duplicate must match the note that is kept, and not just another duplicate in between."""
    scope = replace(scope, roles=("note",))
    similar: dict[int, set[int]] = defaultdict(set)
    for edge in () if ids else graph.similar_edges(tx, visible_memories(tx.access, scope), corrections.NEAR):
        similar[edge.source_id].add(edge.target_id)
        similar[edge.target_id].add(edge.source_id)
    similar |= {id_: set(ids) for id_ in ids}
    remaining = {note.id: note for note in graph.visible_among(tx, similar, scope)}
    # A caller who names the notes has judged their wording, so only conflicting facts or topics prevent a merge.
    same = compatible if ids else same_wording
    merges = []
    for kept in sorted(remaining.values(), key=_keep_priority, reverse=True):
        if remaining.pop(kept.id, None) and (duplicates := _take_duplicates(kept, similar, remaining, same)):
            merges.append(Merge(kept, duplicates))
    return merges


def _take_duplicates(
    kept: Memory, similar: dict[int, set[int]], remaining: dict[int, Memory], same: Callable[[str, str], bool]
) -> tuple[Memory, ...]:
    duplicates: list[Memory] = []
    waiting = set(similar[kept.id])
    while waiting:
        note = remaining.get(waiting.pop())
        if note and note.project == kept.project and same(kept.text, note.text):
            duplicates.append(remaining.pop(note.id))
            waiting |= similar[note.id]
    return tuple(sorted(duplicates, key=lambda note: note.id))


def _keep_priority(note: Memory) -> tuple[object, ...]:
    word_count = len(content_words(note.text))
    return note.outdated_by is None, TRUST_LEVELS.index(note.trust), word_count, note.occurred_at, note.id


def apply_merges(tx: Tx, merges: Sequence[Merge]) -> None:
    for merge in merges:
        kept = memories.require(tx, merge.kept.id)
        for note in merge.duplicates:
            lifecycle.replace(tx, note, kept, "merged", now())
        _inherit(tx, memories.require(tx, kept.id), merge.duplicates)


def _inherit(tx: Tx, kept: Memory, duplicates: Sequence[Memory]) -> None:
    group = (kept, *duplicates)
    most_important = max(group, key=lambda note: note.importance)
    wanted = {
        **lifecycle.combined_labels(group),
        "kind": next((note.kind for note in group if note.kind != "general"), "general"),
        "pinned": any(note.pinned for note in group),
        "importance": most_important.importance,
        "importance_given": most_important.importance_given,
    }
    if any(value != getattr(kept, name) for name, value in wanted.items()):
        kept = lifecycle.revise(tx, kept, None, **wanted)
    used_at = max((note.used_at for note in group if note.used_at), default=None)
    memories.change(
        tx, kept, confirmations=sum(note.confirmations for note in group) + len(duplicates), used_at=used_at
    )
