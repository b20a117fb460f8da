"""The brief: what a session, or a sub-agent, is told when it starts."""

from collections.abc import Iterable
from itertools import chain

from agent_memory import limits
from agent_memory.memory.context import Context
from agent_memory.memory.recall import pitfalls, recap, stale
from agent_memory.memory.recall.context_block import lay_out, reply_with, scope_of, unseen
from agent_memory.memory.recall.hits import with_newer
from agent_memory.memory.recall.usage import record_shown
from agent_memory.records import Memory
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import (
    BriefReply,
    BriefRequest,
    LastWriteReply,
    LastWriteRequest,
    RecallReply,
    Section,
    ShownRequest,
    StartRequest,
)
from agent_memory.store.queries import listing

# More pinned memories than the largest budget can hold; of the others, what a person would read.
_MAX_PINNED = 200
_MAX_OF_A_KIND = 15
_MAX_TITLES = 20


def brief(ctx: Context, request: BriefRequest) -> BriefReply:
    """For a caller that has no hooks."""
    found = recall_at_start(ctx, StartRequest(project=request.project))
    with ctx.read() as tx:
        reasons = stale.stale_among(ctx, tx, chain(*found.sections.values()))
    reply = (block := lay_out(found, reasons, request.max_tokens)).reply()
    entries, titles = block.costs(reply.text)
    record_shown(ctx, ShownRequest(project=request.project, moment="start", entries=entries, titles=titles))
    return reply


def recall_at_start(ctx: Context, request: StartRequest) -> RecallReply:
    with ctx.read() as tx:
        lists: dict[Section, listing.Shortlist] = {
            "pinned": listing.pinned(tx, request.project, _MAX_PINNED),
            "preferences": listing.of_kind(tx, request.project, "preference", _MAX_OF_A_KIND),
        }
        if not request.rules_only:
            lists["todos"] = listing.of_kind(tx, request.project, "todo", _MAX_OF_A_KIND)
            lists["decisions"] = listing.of_kind(tx, request.project, "decision", _MAX_OF_A_KIND)

        def hits(notes: Iterable[Memory]) -> list[Hit]:
            return with_newer(tx, unseen(map(Hit.of, notes), request))

        sections, keys = {name: hits(found.first) for name, found in lists.items()}, tuple[str, ...]()
        sections["last_session"] = recap.last_session(tx, request) if request.recap == "last" else []
        if not request.rules_only:
            sections["failures"], keys = pitfalls.for_brief(tx, request)
        total = sum(map(len, sections.values())) + sum(found.total - len(found.first) for found in lists.values())
        if not request.rules_only:
            sections["others"] = hits(
                listing.most_useful(tx, request.project, ("fact", "finding", "general"), _MAX_TITLES)
            )
        own_work = recap.own_work(tx, request) if request.recap == "own" else ()
        title = f"Brief of {scope_of(request)}."
        return reply_with(tx, request, title, sections, total=total, own_work=own_work, keys=keys)


def briefed_projects(ctx: Context) -> list[str]:
    """The caller's own project, or else the largest ones."""
    if project := BriefRequest.of(project=ctx.project).project:
        return [project]
    with ctx.read() as tx:
        sizes = listing.count_memories(tx, None).by_project
    return [project for project, _ in sizes.most_common(limits.LIST_ITEMS)]


def last_write(ctx: Context, request: LastWriteRequest) -> LastWriteReply:
    with ctx.read() as tx:
        return LastWriteReply(id=listing.newest_own_id(tx, request.project), can_write=ctx.access.can_write)
