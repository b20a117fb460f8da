"""Folding notes that say the same into one. The others stay, and can be restored."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from agent_memory import limits
from agent_memory.claims.duplicates import agree, covers, overlap
from agent_memory.claims.wording import content_words
from agent_memory.memory.write import corrections, lifecycle
from agent_memory.records import TRUST_LEVELS, Memory, now
from agent_memory.store import Tx
from agent_memory.store.filters import Filters, visible_memories
from agent_memory.store.queries import graph, memories

_IDS_AT_ONCE = 5000
_LEAST_OVERLAP = 0.4


@dataclass(frozen=True, slots=True)
class Merge:
    kept: Memory
    folded: tuple[Memory, ...]


def plan_merges(tx: Tx, scope: Filters, ids: Collection[int]) -> list[Merge]:
    """Each folded note says the same as the one that is kept, and not just the same as some other in between."""
    scope = replace(scope, roles=("note",))
    alike: dict[int, set[int]] = defaultdict(set)
    for edge in () if ids else graph.similar_edges(tx, visible_memories(tx.access, scope), corrections.NEAR):
        alike[edge.source_id].add(edge.target_id)
        alike[edge.target_id].add(edge.source_id)
    alike |= {id_: set(ids) for id_ in ids}
    wanted = list(alike)
    left = {
        note.id: note
        for start in range(0, len(wanted), _IDS_AT_ONCE)
        for note in graph.visible_among(tx, wanted[start : start + _IDS_AT_ONCE], scope)
    }
    same = _may_be_merged if ids else covers
    merges = []
    for kept in sorted(left.values(), key=_worth, reverse=True):
        if left.pop(kept.id, None) and (folded := _take_duplicates(kept, alike, left, same)):
            merges.append(Merge(kept, folded))
    return merges


def apply_merges(tx: Tx, merges: Sequence[Merge]) -> None:
    for merge in merges:
        kept = memories.require(tx, merge.kept.id)
        for note in merge.folded:
            lifecycle.replace(tx, note, kept, "merged", now())
        _inherit(tx, memories.require(tx, kept.id), merge.folded)


def _take_duplicates(
    kept: Memory, alike: dict[int, set[int]], left: dict[int, Memory], same: Callable[[str, str], bool]
) -> tuple[Memory, ...]:
    folded: list[Memory] = []
    waiting = set(alike[kept.id])
    while waiting:
        note = left.get(waiting.pop())
        if note and note.project == kept.project and same(kept.text, note.text):
            folded.append(left.pop(note.id))
            waiting |= alike[note.id]
    return tuple(sorted(folded, key=lambda note: note.id))


def _may_be_merged(kept: str, other: str) -> bool:
    """A caller who names the notes has judged their wording. Only a clash of facts, or of topics, stands in the way."""
    return covers(kept, other) or (agree(kept, other) and overlap(kept, other) >= _LEAST_OVERLAP)


def _worth(note: Memory) -> tuple[object, ...]:
    fullness = len(set(content_words(note.text)))
    return note.outdated_by is None, TRUST_LEVELS.index(note.trust), fullness, note.occurred_at, note.id


def _inherit(tx: Tx, kept: Memory, folded: Sequence[Memory]) -> None:
    group = (kept, *folded)
    weightiest = max(group, key=lambda note: note.importance)
    wanted = {
        "tags": tuple(dict.fromkeys(tag for note in group for tag in note.tags))[: limits.LIST_ITEMS],
        "kind": next((note.kind for note in group if note.kind != "general"), "general"),
        "pinned": any(note.pinned for note in group),
        "importance": weightiest.importance,
        "importance_given": weightiest.importance_given,
    }
    if any(value != getattr(kept, name) for name, value in wanted.items()):
        kept = lifecycle.revise(tx, kept, None, **wanted)
    used_at = max((note.used_at for note in group if note.used_at), default=None)
    memories.change(tx, kept, confirmations=sum(note.confirmations for note in group) + len(folded), used_at=used_at)
