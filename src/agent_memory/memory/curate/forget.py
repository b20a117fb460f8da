"""Archiving a memory or a document, restoring it, and erasing it for good."""

import uuid
from collections.abc import Collection

from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.sessions import capture
from agent_memory.memory.write import lifecycle
from agent_memory.records import Memory
from agent_memory.schemas.base import join_ids, join_sentences
from agent_memory.schemas.curate import ForgetReply, ForgetRequest, PurgeReply
from agent_memory.store import Tx
from agent_memory.store.queries import activity, documents, history, insights, memories, meta

# Set with the deletion and cleared after the scrub, so that an interrupted purge is finished later.
_SCRUB_DUE = "scrub_due"


def forget(ctx: Context, request: ForgetRequest) -> ForgetReply:
    with ctx.write() as tx:
        targets = find_targets(tx, request)
        if request.session and request.undo:
            capture.allow_again(tx, request.session, (memory.project for memory in targets))
            targets = [memory for memory in targets if memory.state == "forgotten"] or targets[-1:]
        elif request.session:
            capture.forget_until_now(tx, request.session, targets[-1].project)
        changed = False
        for target in targets:
            # An earlier one may have changed it.
            before = memories.require(tx, target.id)
            after = _restore(tx, before) if request.undo else _archive(tx, before)
            changed |= after.state != before.state
        reply = ForgetReply(
            id=after.id,
            status="unchanged" if not changed else "restored" if request.undo else "archived",
            state=after.state,
            document=documents.names(tx, [after.id]).get(after.id),
            count=len(targets) if request.session else None,
            note=_note(tx, after),
        )
    if request.undo:
        ctx.wakeups.wake("enrich")
    return reply


def find_targets(tx: Tx, request: ForgetRequest) -> list[Memory]:
    if request.id is not None:
        return [memories.require(tx, request.id)]
    if request.session is not None:
        if not (found := activity.in_session(tx, request.session, request.project)):
            raise NotFoundError(f"There is no session {request.session!r}. get_memories gives an episode's session.")
        return found
    found = [document.memory for document in documents.find(tx, request.document or "", request.project)]
    if not found:
        raise NotFoundError(f"There is no document {request.document!r}. read_document lists the documents.")
    if len(found) > 1 and request.project is None:
        projects = ", ".join(sorted(memory.project for memory in found))
        raise InvalidInputError(f"Several projects have a document {request.document!r}. Pass `project`: {projects}.")
    return found[:1]


def purge(ctx: Context, ids: Collection[int]) -> PurgeReply:
    """Erase the memories, and then what they left in the store's files."""
    with ctx.write() as tx:
        found = [memories.require(tx, memory_id) for memory_id in ids]
        requested = [memory.id for memory in found]
        survivors = {survivor for memory in found if (survivor := _merged_into(tx, memory))}
        earlier = {old.id for old in history.replaced_by(tx, requested)}
        erased = erase(tx, requested)
    finish_purge(ctx)
    kept = sorted(earlier.difference(erased))
    left = sorted(survivors.difference(erased))
    note = join_sentences(
        kept and f"Memory {join_ids(kept)}, which it replaced, is kept.",
        left and f"It had been merged into Memory {join_ids(left)}, which still holds its words. Purge that too.",
        _backups_note(ctx),
    )
    return PurgeReply(purged=tuple(erased), note=note or None)


def erase(tx: Tx, ids: Collection[int]) -> list[int]:
    """Delete the memories, the duplicates merged into them, and the insights from either. Call `finish_purge` next."""
    erased: set[int] = set()
    frontier = set(ids)
    while frontier:
        erased |= frontier
        frontier = {old.id for old in history.replaced_by(tx, frontier) if old.state == "merged"} - erased
    for memory_id in erased:
        if (memory := memories.require(tx, memory_id)).state == "current":
            lifecycle.archive(tx, memory, "forgotten")
    erased.update(insights.derived_from(tx, erased))
    memories.delete_rows(tx, erased)
    meta.put(tx, _SCRUB_DUE, uuid.uuid4().hex)
    return sorted(erased)


def finish_purge(ctx: Context) -> None:
    """Scrub the store's files, if anything was erased since the last time."""
    with ctx.read() as tx:
        due = meta.get(tx, _SCRUB_DUE)
    if due:
        ctx.store.backend.scrub()
        with ctx.write() as tx:
            if meta.get(tx, _SCRUB_DUE) == due:
                meta.remove(tx, _SCRUB_DUE)


def _merged_into(tx: Tx, memory: Memory) -> int | None:
    """The last note of a chain of merges, whose purge takes the others with it."""
    chain = [memory.id]
    while memory.state == "merged" and memory.replaced_by and memory.replaced_by not in chain:
        chain.append(memory.replaced_by)
        memory = memories.require(tx, memory.replaced_by)
    return chain[-1] if len(chain) > 1 else None


def _archive(tx: Tx, memory: Memory) -> Memory:
    return memory if memory.state in ("forgotten", "stale") else lifecycle.archive(tx, memory, "forgotten")


def _restore(tx: Tx, memory: Memory) -> Memory:
    if memory.state == "stale":
        raise InvalidInputError(f"Memory {memory.id} rests on text that has changed. Consolidate to derive it anew.")
    return memory if memory.state == "current" else lifecycle.restore(tx, memory)


def _note(tx: Tx, memory: Memory) -> str | None:
    if memory.state == "superseded":
        return f"It is still superseded by Memory {memory.replaced_by}; undo once more makes it current."
    if memory.outdated_by:
        return f"It is outdated by Memory {memory.outdated_by}."
    if memory.state == "forgotten" and (hidden := [old.id for old in history.replaced_by(tx, [memory.id])]):
        return f"What it replaced stays hidden: Memory {join_ids(hidden)}. Restore that by its own id."
    return None


def _backups_note(ctx: Context) -> str | None:
    if (backups := ctx.store.backend.backups) is None:
        return (
            "The database server's own log and backups, and any dump made before an upgrade, may still hold the text."
        )
    count = len(backups.find())
    return f"Earlier backups may still hold the text: {count} in {backups.folder}." if count else None
