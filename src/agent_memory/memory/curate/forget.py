"""Archiving a memory or a document, restoring it, and erasing it for good."""

import logging
import uuid
from collections.abc import Collection

from agent_memory.errors import InvalidInputError, NotFoundError, StoreError
from agent_memory.memory.context import Context
from agent_memory.memory.sessions import capture
from agent_memory.memory.write import lifecycle
from agent_memory.records import Memory
from agent_memory.schemas.base import join_ids, join_sentences, pluralize
from agent_memory.schemas.curate import ForgetReply, ForgetRequest, PurgeReply
from agent_memory.store import Tx
from agent_memory.store.migrations import SCRUB_DUE_KEY
from agent_memory.store.purging import CleanedCopies
from agent_memory.store.queries import activity, documents, history, insights, memories, meta, purges, recalls, sharing

log = logging.getLogger(__name__)

_POSTGRES_NOTE = "The database server's own log and backups may still hold the text."
_SHARED_NOTE = "It was shared: run `agent-memory sync` to remove its file. Git's history keeps what was committed."


def forget(ctx: Context, request: ForgetRequest) -> ForgetReply:
    with ctx.write() as tx:
        targets = find_targets(tx, request)
        if request.session and request.undo:
            capture.allow_again(tx, request.session, (memory.project for memory in targets))
            targets = [memory for memory in targets if memory.state == "forgotten"] or targets[-1:]
        elif request.session:
            capture.forget_until_now(tx, request.session, targets[-1].project)
            recalls.remove_session(tx, targets[-1].project, request.session)
        changed = False
        for target in targets:
            # Read it again: archiving an earlier target may have changed it.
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
    """Erase the memories from the store, its files and its backups."""
    with ctx.write() as tx:
        found = [memories.require(tx, memory_id) for memory_id in ids]
        survivors = {survivor for memory in found if (survivor := _merged_into(tx, memory))}
        earlier = {old.id for old in history.replaced_by(tx, ids)}
        erased = _with_dependants(tx, ids)
        was_shared = not sharing.shared_ids(tx).isdisjoint(erased)
        purges.record(tx, erased)
        recalls.erase_texts(tx)
        erase(tx, ids)
    copies = finish_purge(ctx)
    if copies.failed:
        raise StoreError(f"Memory {join_ids(erased)} is erased from the store. {_describe_failures(copies)}")
    kept = sorted(earlier.difference(erased))
    left = sorted(survivors.difference(erased))
    note = join_sentences(
        kept and f"Memory {join_ids(kept)}, which it replaced, is kept.",
        left and f"It had been merged into Memory {join_ids(left)}, which still holds its words. Purge that too.",
        copies.rewritten and f"Also erased from {pluralize(len(copies.rewritten), 'backup')}.",
        *(f"Deleted {path}, which held the text and could not be edited." for path in copies.deleted),
        was_shared and _SHARED_NOTE,
        ctx.store.backend.shared and _POSTGRES_NOTE,
    )
    return PurgeReply(purged=tuple(erased), note=note or None)


def erase(tx: Tx, ids: Collection[int]) -> None:
    """Delete the memories and their dependants from the store, but not from backups. Call `finish_purge` next."""
    erased = _with_dependants(tx, ids)
    for memory_id in erased:
        if (memory := memories.require(tx, memory_id)).state == "current":
            lifecycle.archive(tx, memory, "forgotten")
    memories.delete_rows(tx, erased)
    meta.put(tx, SCRUB_DUE_KEY, uuid.uuid4().hex)


def finish_purge(ctx: Context) -> CleanedCopies:
    """Rewrite the store's files and clean its backups, if anything was erased since the last time."""
    with ctx.read() as tx:
        due = meta.get(tx, SCRUB_DUE_KEY)
    if not due:
        return CleanedCopies()
    copies = ctx.store.backend.scrub()
    if copies.failed:
        log.warning("%s", _describe_failures(copies))
    with ctx.write() as tx:
        if meta.get(tx, SCRUB_DUE_KEY) == due:
            meta.remove(tx, SCRUB_DUE_KEY)
    return copies


def _with_dependants(tx: Tx, ids: Collection[int]) -> list[int]:
    """The memories, the duplicates that were merged into them, and the insights from either."""
    found: set[int] = set()
    frontier = set(ids)
    while frontier:
        found |= frontier
        frontier = {old.id for old in history.replaced_by(tx, frontier) if old.state == "merged"} - found
    return sorted(found.union(insights.derived_from(tx, found)))


def _describe_failures(copies: CleanedCopies) -> str:
    listed = ", ".join(f"{path} ({cause})" for path, cause in copies.failed.items())
    return f"Purged text may remain in {listed}. Delete each of these files."


def _merged_into(tx: Tx, memory: Memory) -> int | None:
    """The note at the end of a chain of merges. Purging it also purges the others."""
    chain = [memory.id]
    while memory.state == "merged" and memory.replaced_by and memory.replaced_by not in chain:
        chain.append(memory.replaced_by)
        memory = memories.require(tx, memory.replaced_by)
    return chain[-1] if len(chain) > 1 else None


def _archive(tx: Tx, memory: Memory) -> Memory:
    return memory if memory.state in ("forgotten", "invalidated") else lifecycle.archive(tx, memory, "forgotten")


def _restore(tx: Tx, memory: Memory) -> Memory:
    if memory.state == "invalidated":
        raise InvalidInputError(
            f"Memory {memory.id} was derived from text that has changed. Consolidate to rebuild it."
        )
    return memory if memory.state == "current" else lifecycle.restore(tx, memory)


def _note(tx: Tx, memory: Memory) -> str | None:
    if memory.state == "superseded":
        return f"It is still superseded by Memory {memory.replaced_by}; undo once more makes it current."
    if memory.outdated_by:
        return f"It is outdated by Memory {memory.outdated_by}."
    if memory.state == "forgotten" and (hidden := [old.id for old in history.replaced_by(tx, [memory.id])]):
        return f"What it replaced stays hidden: Memory {join_ids(hidden)}. Restore that by its own id."
    return None
