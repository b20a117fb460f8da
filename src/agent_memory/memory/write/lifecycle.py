"""Revising, replacing, archiving and restoring a memory, with the side effects of each."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from agent_memory import limits
from agent_memory.memory.write import corrections, indexing
from agent_memory.records import WRITTEN_ROLES, Memory, State, now
from agent_memory.store import Tx
from agent_memory.store.queries import history, insights, jobs, memories


def revise(
    tx: Tx, memory: Memory, until: datetime | None = None, *, cues: indexing.Prepared = (), **changes: Any
) -> Memory:
    """Start a new version. The old one goes into the history as valid up to `until`, which defaults to now."""
    moment = now()
    history.close_version(tx, memory, until or min(moment, memory.ended_at or moment))
    revised = memories.change(tx, memory, **changes, version=memory.version + 1, updated_at=moment)
    if revised.revision == memory.revision:
        indexing.refresh(tx, memory, revised, cues)
    return revised


def combined_labels(notes: Sequence[Memory]) -> dict[str, Any]:
    """Merge the notes' tags, files and cues, in order, up to the limit of each list."""
    most = {"tags": limits.LIST_ITEMS, "files": limits.LIST_ITEMS, "recall_when": limits.CUES}
    lists = {name: dict.fromkeys(item for note in notes for item in getattr(note, name)) for name in most}
    return {name: tuple(items)[: most[name]] for name, items in lists.items()}


def replace(tx: Tx, memory: Memory, successor: Memory | None, state: State, at: datetime) -> None:
    """Replace a memory with another, or with nothing. One that is dated after its successor was never valid."""
    ended_at = max(at, memory.occurred_at)
    history.end_versions_by(tx, memory.id, ended_at)
    _end(tx, memory, state, ended_at=ended_at, replaced_by=successor.id if successor else None)
    if successor:
        corrections.transfer_marks(tx, memory, successor)
    else:
        corrections.recheck_outdated(tx, memory)


def archive(tx: Tx, memory: Memory, state: State) -> Memory:
    """A superseded memory keeps its successor and end date, so that `restore` can return it to that state."""
    kept = {} if memory.state == "superseded" else {"ended_at": now(), "replaced_by": None}
    archived = _end(tx, memory, state, **kept)
    corrections.recheck_outdated(tx, archived)
    return archived


def restore(tx: Tx, memory: Memory) -> Memory:
    """Undo the step that hid a memory."""
    if memory.state == "forgotten" and memory.replaced_by:
        return memories.change(tx, memory, state="superseded", updated_at=now())
    return _resume(tx, memories.change(tx, memory, **_current_fields(), updated_at=now()))


def revive(tx: Tx, memory: Memory, at: datetime) -> Memory:
    """Make an ended memory valid again from `at`. Its history shows the gap."""
    return _resume(tx, revise(tx, memory, min(memory.ended_at or at, at), **_current_fields(), occurred_at=at))


def _end(tx: Tx, memory: Memory, state: State, **changes: Any) -> Memory:
    ended = memories.change(tx, memory, state=state, outdated_by=None, updated_at=now(), **changes)
    if memory.role in WRITTEN_ROLES:
        insights.invalidate(tx, memory.id)
    return ended


def _current_fields() -> dict[str, Any]:
    return {"state": "current", "ended_at": None, "replaced_by": None, "outdated_by": None, "used_at": now()}


def _resume(tx: Tx, memory: Memory) -> Memory:
    if memory.role != "note":
        return memory
    if memory.summary is None:
        jobs.add(tx, "enrich", memory)
    corrections.relink_similar(tx, memory)
    return memories.require(tx, memory.id)
