"""Maintenance, on request and on a schedule. A requested action is a preview unless it is applied."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from agent_memory import limits
from agent_memory.errors import AccessError, InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.curate import forget
from agent_memory.memory.curate.merge import apply_merges, plan_merges
from agent_memory.memory.recall import usage
from agent_memory.memory.write import lifecycle
from agent_memory.records import TRUST_LEVELS, Memory, Trust, now, project_label
from agent_memory.schemas.base import DATA_NOTICE
from agent_memory.schemas.curate import Change, MaintainReply, MaintainRequest, TrustReply, TrustRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters, in_scope
from agent_memory.store.queries import graph, history, memories, meta
from agent_memory.text.budget import clip

_PREVIEW_TOKENS = 30

ARCHIVE_AFTER = timedelta(days=30)
PURGE_AFTER = timedelta(days=180)
# Between "medium", which is the default, and "high".
IMPORTANT = 0.7

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 2.0
_TIDY_HOURS = 24
# By then a link has a sixteenth of its weight.
_FADED = 4 * graph.HALF_LIFE


def maintain(ctx: Context, request: MaintainRequest) -> MaintainReply:
    action = {"merge_duplicates": _merge, "retention": _retain, "promote": _promote}[request.action]
    return action(ctx, request)


def to_promote(tx: Tx, request: MaintainRequest) -> list[Memory]:
    return [memory for memory in _named(tx, request) if memory.trust != "user"]


def _merge(ctx: Context, request: MaintainRequest) -> MaintainReply:
    with _transaction(ctx, request) as tx:
        merges = plan_merges(tx, _scope(request), [memory.id for memory in _named(tx, request)])
        if request.apply:
            apply_merges(tx, merges)
    changes = [_change(note, "merge", merge.kept.id) for merge in merges for note in merge.folded]
    if not changes:
        return _reply(request, changes, note="No two notes of one project say the same. Use `supersedes` for the rest.")
    return _reply(request, changes, note="forget_memory with `undo` restores a merged note.")


def _retain(ctx: Context, request: MaintainRequest) -> MaintainReply:
    if ctx.access.can_write:
        usage.flush(ctx)
    with _transaction(ctx, request) as tx:
        sweep = _plan_retention(tx, _scope(request), [memory.id for memory in _named(tx, request)])
        if request.apply:
            _apply_plan(tx, sweep)
    if request.apply:
        forget.finish_purge(ctx)
    # What cannot be undone comes first, where a long list does not cut it off.
    changes = [_change(note, "purge") for note in sweep.to_purge]
    changes += [_change(note, "archive") for note in sweep.to_archive]
    counts = f"{len(sweep.to_archive)} to archive, which undo restores, and {len(sweep.to_purge)} to erase for good."
    return _reply(request, changes, note=counts if changes else None)


def _promote(ctx: Context, request: MaintainRequest) -> MaintainReply:
    with _transaction(ctx, request) as tx:
        found = to_promote(tx, request)
        agreed = request.apply and ctx.user_confirmed
        for memory in found if agreed else ():
            _change_trust(ctx, tx, memory, "user")
    reply = _reply(request, [_change(memory, "promote") for memory in found])
    if agreed or not found or not request.apply:
        return reply
    command = f"agent-memory trust {' '.join(str(memory.id) for memory in found)}"
    note = f"Nothing changed: only a person can raise trust, and none has agreed. They can run `{command}`."
    return reply.model_copy(update={"applied": False, "command": command, "note": note})


def _transaction(ctx: Context, request: MaintainRequest) -> AbstractContextManager[Tx]:
    return ctx.write() if request.apply else ctx.read()


def _scope(request: MaintainRequest) -> Filters:
    """Unlike a read, maintenance in a project leaves the global memories alone."""
    return Filters(project=request.project, only_project=True)


def _named(tx: Tx, request: MaintainRequest) -> list[Memory]:
    named = [memories.require(tx, memory_id) for memory_id in dict.fromkeys(request.ids)]
    for memory in named:
        if request.project not in (None, memory.project):
            where = project_label(memory.project)
            raise InvalidInputError(f"Memory {memory.id} is in another project. Pass `project`: {where}.")
    return named


def _change(memory: Memory, change: Literal["merge", "archive", "purge", "promote"], into: int | None = None) -> Change:
    return Change(id=memory.id, change=change, into=into, text=" ".join(clip(memory.text, _PREVIEW_TOKENS).split()))


def _reply(request: MaintainRequest, changes: Sequence[Change], note: str | None = None) -> MaintainReply:
    if changes and not request.apply:
        note = f"This is a preview; `apply` carries it out. {note or ''}".rstrip()
    return MaintainReply(
        action=request.action,
        applied=request.apply,
        count=len(changes),
        changes=tuple(changes[: limits.RESULTS]),
        note=note,
        notice=DATA_NOTICE if changes else None,
    )


@dataclass(frozen=True, slots=True)
class _RetentionPlan:
    to_archive: tuple[Memory, ...]
    to_purge: tuple[Memory, ...]


def _plan_retention(tx: Tx, scope: Filters, ids: Collection[int] = ()) -> _RetentionPlan:
    reach = in_scope(tx.access, scope.project, only_project=scope.only_project)
    unused, expired = (
        {note.id: note for note in found if not ids or note.id in ids}
        for found in (
            memories.unused(tx, reach, now() - ARCHIVE_AFTER, IMPORTANT),
            memories.expired(tx, reach, now() - PURGE_AFTER, IMPORTANT),
        )
    )
    # A correction stays for as long as what it corrects, which would otherwise pass for current.
    needed = {newer for older, newer in history.corrections(tx, reach).items() if older not in unused}
    return _RetentionPlan(tuple(note for note in unused.values() if note.id not in needed), tuple(expired.values()))


def _apply_plan(tx: Tx, sweep: _RetentionPlan) -> None:
    """Call `purge.finish` after the transaction."""
    # The outdated go first, so that none is judged again when its correction goes.
    for note in sorted(sweep.to_archive, key=lambda note: note.outdated_by is None):
        lifecycle.archive(tx, note, "expired")
    if sweep.to_purge:
        forget.erase(tx, [note.id for note in sweep.to_purge])


def set_trust(ctx: Context, request: TrustRequest) -> TrustReply:
    ids = tuple(dict.fromkeys(request.ids))
    with ctx.write() as tx:
        for memory_id in ids:
            _change_trust(ctx, tx, memories.require(tx, memory_id), request.level)
    return TrustReply(ids=ids, trust=request.level)


def _change_trust(ctx: Context, tx: Tx, memory: Memory, level: Trust) -> None:
    if TRUST_LEVELS.index(level) > TRUST_LEVELS.index(memory.trust) and not ctx.user_confirmed:
        raise AccessError(f"Only a person can raise trust. Ask one to run: agent-memory trust {memory.id}")
    if level != memory.trust:
        lifecycle.revise(tx, memory, trust=level)


def maintain_on_schedule(ctx: Context) -> float | None:
    usage.flush(ctx)
    _every(ctx, "tidy", _TIDY_HOURS, _tidy)
    if ctx.settings.retention_hours:
        _every(ctx, "retention", ctx.settings.retention_hours, _apply_retention)
    return _PAUSE_SECONDS


def _every(ctx: Context, task: str, hours: float, work: Callable[[Context], None]) -> None:
    """The time of the last run is in the store, so that neither a restart nor a second server runs it again."""
    if not _is_due(ctx, task, hours):
        return
    with ctx.store.backend.try_lock(task) as alone:
        if alone and _is_due(ctx, task, hours):
            work(ctx)
            with ctx.write() as tx:
                meta.put(tx, f"{task}_at", now().isoformat())


def _is_due(ctx: Context, task: str, hours: float) -> bool:
    with ctx.read() as tx:
        last = meta.get(tx, f"{task}_at")
    return last is None or abs(now() - datetime.fromisoformat(last)) / timedelta(hours=1) >= hours


def _tidy(ctx: Context) -> None:
    with ctx.write() as tx:
        graph.remove_unused_edges(tx, now() - _FADED)
    forget.finish_purge(ctx)


def _apply_retention(ctx: Context) -> None:
    if (done := maintain(ctx, MaintainRequest.of(action="retention", apply=True))).count:
        log.info("Retention archived or erased %d memories.", done.count)
