"""The brief: what a session, or a sub-agent, is told when it starts."""

from collections.abc import Iterable
from itertools import chain
from typing import Literal

from agent_memory import limits
from agent_memory.memory.context import Context
from agent_memory.memory.recall import pitfalls, recap, stale, undone
from agent_memory.memory.recall.context_block import ContextBlock, lay_out, reply_with, scope_of, unseen
from agent_memory.memory.recall.hits import with_newer
from agent_memory.memory.recall.instructions import instructions_for, without_stated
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
from agent_memory.store.queries import insights, listing, rules

# More pinned memories and rules than the largest budget can hold; of the others, what a person would read.
_MAX_PINNED = _MAX_RULES = 200
_MAX_OF_A_KIND = 15
_MAX_TITLES = 20


def brief(ctx: Context, request: BriefRequest) -> BriefReply:
    """For a caller that has no hooks."""
    block, _ = brief_block(ctx, request.project, request.max_tokens)
    entries, titles = block.costs((reply := block.reply()).text)
    record_shown(ctx, ShownRequest(project=request.project, moment="start", entries=entries, titles=titles))
    return reply


def brief_block(
    ctx: Context, project: str | None, tokens: int, recap: Literal["last"] | None = None
) -> tuple[ContextBlock, set[int]]:
    """Also the ids of the rules that it skips, because the instruction files state them."""
    whole = recall_at_start(ctx, StartRequest(project=project, recap=recap))
    with ctx.read() as tx:
        found = without_stated(whole, instructions_for(ctx, tx, project))
        reasons = stale.stale_among(ctx, tx, chain(*found.sections.values()))
        found = undone.judged(found, stale.checkout_of(ctx, tx, project))
    before, after = ({hit.id for hit in chain(*one.sections.values())} for one in (whole, found))
    return lay_out(found, reasons, tokens), before - after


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
        learnt = rules.listed(tx, request.project, tx.access.author, _MAX_RULES)
        # A decision that never came up again is about one part of the code, and waits its turn with the saved ones.
        minor = [rule for rule in learnt if rule.kind == "decision" and not rule.confirmations]
        sections["rules"] = hits(rule for rule in learnt if rule not in minor and not rule.pinned)
        sections["last_session"] = recap.last_session(tx, request) if request.recap == "last" else []
        if not request.rules_only:
            sections["decisions"] += hits(minor)
            explained = {source.id for own in insights.sources_of(tx, _lessons(learnt)).values() for source in own}
            sections["failures"], keys = pitfalls.for_brief(tx, request, explained)
        total = sum(map(len, sections.values())) + sum(found.total - len(found.first) for found in lists.values())
        if not request.rules_only:
            sections["others"] = hits(
                listing.most_useful(tx, request.project, ("fact", "finding", "general"), _MAX_TITLES)
            )
        own_work = recap.own_work(tx, request) if request.recap == "own" else ()
        title = f"Brief of {scope_of(request)}."
        return reply_with(tx, request, title, sections, total=total, own_work=own_work, keys=keys)


def _lessons(learnt: Iterable[Memory]) -> list[int]:
    return [rule.id for rule in learnt if rule.kind == "finding"]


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
