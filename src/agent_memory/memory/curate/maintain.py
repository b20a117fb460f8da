"""Maintaining the store, on request and on a schedule. A request only previews its changes unless `apply` is set."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta

from agent_memory import limits
from agent_memory.errors import AccessError, InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.curate import forget, review
from agent_memory.memory.curate.merge import apply_merges, plan_merges
from agent_memory.memory.recall import usage
from agent_memory.memory.recall.stale import clones_of
from agent_memory.memory.sharing.sync import share
from agent_memory.memory.write import lifecycle
from agent_memory.records import GLOBAL, OWNER, TRUST_LEVELS, Memory, Trust, now
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.curate import Change, ChangeKind, MaintainReply, MaintainRequest, TrustReply, TrustRequest
from agent_memory.schemas.fence import DATA_NOTICE
from agent_memory.schemas.sharing import ShareRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters, in_scope
from agent_memory.store.queries import graph, history, insights, memories, meta, sharing
from agent_memory.text.budget import clip

log = logging.getLogger(__name__)

_PREVIEW_TOKENS = 30
_ARCHIVE_AFTER = timedelta(days=30)
_PURGE_AFTER = timedelta(days=180)
# Between "medium", which is the default, and "high".
_IMPORTANCE_THRESHOLD = 0.7
_POLL_SECONDS = 2.0
_CLEANUP_HOURS = 24
# By then an edge has decayed to a sixteenth of its weight.
_EDGE_EXPIRY = 4 * graph.HALF_LIFE


@dataclass(frozen=True, slots=True)
class _RetentionPlan:
    to_archive: tuple[Memory, ...]
    to_purge: tuple[Memory, ...]


def maintain(ctx: Context, request: MaintainRequest) -> MaintainReply:
    actions = {
        "merge_duplicates": _merge,
        "retention": _retention,
        "promote": _promote,
        "review": _review,
        "fix": _review,
        "supersede": _review,
        "share": _share,
    }
    return actions[request.action](ctx, request)


def to_promote(tx: Tx, request: MaintainRequest) -> list[Memory]:
    return [memory for memory in _requested(tx, request) if memory.trust != "user"]


def set_trust(ctx: Context, request: TrustRequest) -> TrustReply:
    ids = tuple(dict.fromkeys(request.ids))
    with ctx.write() as tx:
        for memory_id in ids:
            _change_trust(ctx, tx, memories.require(tx, memory_id), request.level)
    return TrustReply(ids=ids, trust=request.level)


def maintain_on_schedule(ctx: Context) -> float | None:
    usage.flush(ctx)
    _run_if_due(ctx, "tidy", _CLEANUP_HOURS, _clean_up)
    if ctx.settings.retention_hours:
        _run_if_due(ctx, "retention", ctx.settings.retention_hours, _run_retention)
    return _POLL_SECONDS


def _merge(ctx: Context, request: MaintainRequest) -> MaintainReply:
    with _transaction(ctx, request) as tx:
        merges = plan_merges(tx, _scope(request), [memory.id for memory in _requested(tx, request)])
        if request.apply:
            apply_merges(tx, merges)
    changes = [_change(note, "merge", merge.kept.id) for merge in merges for note in merge.duplicates]
    if not changes:
        return _reply(
            request,
            changes,
            note="No two notes of a project have the same words. Pass `ids` to merge looser wordings.",
        )
    return _reply(request, changes, note="forget_memory with `undo` restores a merged note.")


def _review(ctx: Context, request: MaintainRequest) -> MaintainReply:
    with ctx.read() as tx:
        _requested(tx, request)
    return (review.review if request.action == "review" else review.settle)(ctx, request, _scope(request))


def _share(ctx: Context, request: MaintainRequest) -> MaintainReply:
    with ctx.read() as tx:
        named = {memory.id: memory for memory in _requested(tx, request)}
        project = named[request.ids[0]].project
        clones = clones_of(ctx, tx, project) if ctx.access == OWNER else []
    if project == GLOBAL:
        raise InvalidInputError("A global memory has no repository. Save it with `project`, and share that.")
    if len(clones) != 1:
        command = f"agent-memory share {' '.join(map(str, named))}"
        raise InvalidInputError(f"This server knows no single checkout of {project} for you. Run `{command}` in yours.")
    done = share(ctx, ShareRequest.of(project=project, ids=request.ids, dry_run=not request.apply), clones[0])
    written = {one.id: one.path for one in done.changes if one.action == "write"}
    changes = [_change(note, "share", reason=written[id_]) for id_, note in named.items() if id_ in written]
    others = [one.line(dry_run=done.dry_run) for one in done.changes if one.action != "write"]
    where = f"The files are in {clones[0].root}. Commit them to share them."
    return _reply(request, changes, join_sentences(*others, changes and where) or "They are shared already.")


def _retention(ctx: Context, request: MaintainRequest) -> MaintainReply:
    if ctx.access.can_write:
        usage.flush(ctx)
    with _transaction(ctx, request) as tx:
        plan = _plan_retention(tx, _scope(request), [memory.id for memory in _requested(tx, request)])
        if request.apply:
            _apply_retention(tx, plan)
    if request.apply:
        forget.finish_purge(ctx)
    # Irreversible changes come first, so that a truncated list still shows them.
    changes = [_change(note, "purge") for note in plan.to_purge]
    changes += [_change(note, "archive") for note in plan.to_archive]
    counts = f"{len(plan.to_archive)} to archive, which undo restores, and {len(plan.to_purge)} to erase for good."
    return _reply(request, changes, note=counts if changes else None)


def _plan_retention(tx: Tx, scope: Filters, ids: Collection[int] = ()) -> _RetentionPlan:
    condition = in_scope(tx.access, scope.project, only_project=scope.only_project)
    # A shared note is kept even if this user never needs it, because archiving it would remove the team's file.
    shared = sharing.shared_ids(tx)
    unused, expired = (
        {note.id: note for note in found if (not ids or note.id in ids) and note.id not in shared}
        for found in (
            memories.unused(tx, condition, now() - _ARCHIVE_AFTER, _IMPORTANCE_THRESHOLD),
            memories.expired(tx, condition, now() - _PURGE_AFTER, _IMPORTANCE_THRESHOLD),
        )
    )
    # Keep a correction as long as the note that it corrects, which would otherwise look current.
    needed = {newer for older, newer in history.corrections(tx, condition).items() if older not in unused}
    # Erasing an episode would also erase the notes that were distilled from it.
    cited = insights.cited_episodes(tx)
    to_purge = tuple(note for note in expired.values() if note.id not in cited)
    return _RetentionPlan(tuple(note for note in unused.values() if note.id not in needed), to_purge)


def _apply_retention(tx: Tx, plan: _RetentionPlan) -> None:
    """Call `forget.finish_purge` after the transaction."""
    # Outdated notes go first, so that none is re-evaluated when its correction is archived.
    for note in sorted(plan.to_archive, key=lambda note: note.outdated_by is None):
        lifecycle.archive(tx, note, "expired")
    if plan.to_purge:
        forget.erase(tx, [note.id for note in plan.to_purge])


def _promote(ctx: Context, request: MaintainRequest) -> MaintainReply:
    with _transaction(ctx, request) as tx:
        found = to_promote(tx, request)
        confirmed = request.apply and ctx.user_confirmed
        for memory in found if confirmed else ():
            _change_trust(ctx, tx, memory, "user")
    reply = _reply(request, [_change(memory, "promote") for memory in found])
    if confirmed or not found or not request.apply:
        return reply
    command = f"agent-memory trust {' '.join(str(memory.id) for memory in found)}"
    note = f"Nothing changed: only a person can raise trust, and none has agreed. They can run `{command}`."
    return reply.model_copy(update={"applied": False, "command": command, "note": note})


def _change_trust(ctx: Context, tx: Tx, memory: Memory, level: Trust) -> None:
    if TRUST_LEVELS.index(level) > TRUST_LEVELS.index(memory.trust) and not ctx.user_confirmed:
        raise AccessError(f"Only a person can raise trust. Ask one to run: agent-memory trust {memory.id}")
    if level != memory.trust:
        lifecycle.revise(tx, memory, trust=level)


def _transaction(ctx: Context, request: MaintainRequest) -> AbstractContextManager[Tx]:
    return ctx.write() if request.apply else ctx.read()


def _scope(request: MaintainRequest) -> Filters:
    """Unlike a read, maintenance in a project leaves the global memories alone."""
    return Filters(project=request.project, only_project=True)


def _requested(tx: Tx, request: MaintainRequest) -> list[Memory]:
    named = [memories.require(tx, memory_id) for memory_id in dict.fromkeys(request.ids)]
    for memory in named:
        if request.project not in (None, memory.project):
            where = memory.project
            raise InvalidInputError(f"Memory {memory.id} is in another project. Pass `project`: {where}.")
    return named


def _change(memory: Memory, change: ChangeKind, into: int | None = None, reason: str | None = None) -> Change:
    text = " ".join(clip(memory.text, _PREVIEW_TOKENS).split())
    return Change(id=memory.id, change=change, into=into, text=text, reason=reason)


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


def _run_if_due(ctx: Context, task: str, hours: float, work: Callable[[Context], None]) -> None:
    """The time of the last run is in the store, so that neither a restart nor a second server runs it again."""
    if not _is_due(ctx, task, hours):
        return
    with ctx.store.backend.try_lock(task) as locked:
        if locked and _is_due(ctx, task, hours):
            work(ctx)
            with ctx.write() as tx:
                meta.put(tx, f"{task}_at", now().isoformat())


def _is_due(ctx: Context, task: str, hours: float) -> bool:
    with ctx.read() as tx:
        last = meta.get(tx, f"{task}_at")
    return last is None or abs(now() - datetime.fromisoformat(last)) / timedelta(hours=1) >= hours


def _clean_up(ctx: Context) -> None:
    with ctx.write() as tx:
        graph.remove_unused_edges(tx, now() - _EDGE_EXPIRY)
    forget.finish_purge(ctx)


def _run_retention(ctx: Context) -> None:
    if count := _retention(ctx, MaintainRequest.of(action="retention", apply=True)).count:
        log.info("Retention archived or erased %d memories.", count)
