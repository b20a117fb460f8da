"""Handling a new note whose text is exactly that of a stored one."""

from datetime import timedelta
from typing import Any

from agent_memory.claims.changes import compare
from agent_memory.memory.write import corrections, indexing, lifecycle
from agent_memory.records import Memory, now
from agent_memory.store import Tx
from agent_memory.store.queries import memories

_TICK = timedelta(microseconds=1)
_MAX_CHAIN = 200


def record_repeat(
    tx: Tx, known: Memory, repeat: Memory, prepared: indexing.Prepared, *, confirm: bool
) -> tuple[Memory, str | None]:
    """Returns the updated note, and a remark for the caller if there is one.

    Importing a file again confirms nothing, so without `confirm` only a later date can revive a fact.
    """
    if not confirm and repeat.occurred_at in (repeat.created_at, known.occurred_at):
        return known, None
    # An earlier note of the same batch may have changed it.
    known = memories.require(tx, known.id)
    if known.state == "merged" and (survivor := _last_successor(tx, known)) and survivor.ended_at is None:
        known = survivor
    if not confirm:
        return _revive(tx, known, repeat) if known.outdated_by or known.state == "superseded" else (known, None)
    note = None
    if known.state != "current" or known.outdated_by:
        known, note = _revive(tx, known, repeat)
    if changes := _additions(known, repeat):
        known = lifecycle.revise(tx, known, cues=prepared, **changes)
    return memories.change(tx, known, confirmations=known.confirmations + 1, used_at=now()), note


def _revive(tx: Tx, known: Memory, repeat: Memory) -> tuple[Memory, str]:
    was = "outdated" if known.state == "current" else known.state
    successor = _last_successor(tx, known)
    at = repeat.occurred_at
    if successor and at <= successor.occurred_at:
        if at != repeat.created_at:
            return known, f"It is still {was}: this repeat is dated before Memory {successor.id}."
        at = successor.occurred_at + _TICK
    revived = lifecycle.revive(tx, known, at)
    # The two are known to conflict, though the wording may not show it.
    if successor and successor.project == known.project and compare(successor.text, known.text) != "restates":
        corrections.transfer_marks(tx, successor, revived)
        corrections.outdate(tx, successor, revived)
        return revived, f"It was {was} and is current again; Memory {successor.id} is now outdated."
    return revived, f"It was {was} and is current again."


def _last_successor(tx: Tx, memory: Memory) -> Memory | None:
    """The current note at the end of its chain of replacements and corrections."""
    last = memory
    for _ in range(_MAX_CHAIN):
        following = last.replaced_by or last.outdated_by
        if not following or following == memory.id or not (found := memories.by_ids(tx, [following])):
            break
        last = found[following]
    return last if last.id != memory.id and last.state == "current" and last.role == "note" else None


def _additions(known: Memory, repeat: Memory) -> dict[str, Any]:
    """A repeat can add labels or set the kind, pin or importance, but it never removes anything."""
    wanted: dict[str, Any] = {
        **lifecycle.combined_labels([known, repeat]),
        "pinned": known.pinned or repeat.pinned,
        "kind": known.kind if repeat.kind == "general" else repeat.kind,
    }
    if repeat.importance_given:
        wanted |= {"importance": repeat.importance, "importance_given": True}
    return {name: value for name, value in wanted.items() if value != getattr(known, name)}
