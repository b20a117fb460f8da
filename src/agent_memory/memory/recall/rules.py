"""Listing the rules with what they rest on, and telling the user of new ones."""

from agent_memory.memory.context import Context
from agent_memory.memory.curate import distil
from agent_memory.memory.recall import stale
from agent_memory.memory.recall.brief import brief_block
from agent_memory.records import Memory
from agent_memory.schemas.base import pluralize
from agent_memory.schemas.fence import quoted
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import BRIEF_TOKENS
from agent_memory.schemas.rules import NewsReply, NewsRequest, Quotation, Rule, RulesReply, RulesRequest
from agent_memory.store import Tx
from agent_memory.store.queries import history, insights, rules
from agent_memory.text.budget import first_words

_MAX_LISTED = 1000
_NEWS_TOKENS = 40
_BY_THE_CALLER = "No model reads them here. Ask your agent to consolidate memories, or run `agent-memory model`."


def list_rules(ctx: Context, request: RulesRequest) -> RulesReply:
    with ctx.read() as tx:
        found = rules.listed(tx, request.project, ctx.access.author, _MAX_LISTED)
        found += rules.saved(tx, request.project, ctx.access.author, ["preference"], _MAX_LISTED)
        projects = [request.project] if request.project else list({one.project for one in found})
        listed = stale.checked(ctx, tx, _described(ctx, tx, found, projects))
        unread = distil.count_unread(ctx, tx, request.project)
        is_callers_job = distil.count_for_caller(ctx, tx, request.project) == unread
    how = _BY_THE_CALLER if is_callers_job else "`agent-memory consolidate --all` reads them now."
    note = f"{pluralize(unread, 'captured turn has', 'captured turns have')} not been read for rules yet. {how}"
    return RulesReply(rules=tuple(listed), unread=unread, note=note if unread else None)


def news(ctx: Context, request: NewsRequest) -> NewsReply:
    with ctx.read() as tx:
        found = rules.listed(tx, request.project, ctx.access.author, _MAX_LISTED)
        unread = distil.count_for_caller(ctx, tx, request.project) if ctx.access.can_write else 0
    new = [rule for rule in found if rule.id > request.after]
    line = None
    if new:
        text = f"“{quoted(first_words(new[0].text, _NEWS_TOKENS))}”"
        line = (
            f"agent-memory learnt {len(new)} rules, such as {text} `agent-memory rules` lists them."
            if new[1:]
            else f"agent-memory learnt a rule: {text} `agent-memory forget {new[0].id}` drops it."
        )
    return NewsReply(line=line, newest=max((rule.id for rule in found), default=0), for_the_caller=unread)


def _described(ctx: Context, tx: Tx, found: list[Memory], projects: list[str]) -> list[Rule]:
    ids = [one.id for one in found]
    sources, earlier = insights.sources_of(tx, ids), [*history.replaced_by(tx, ids), *history.outdated_by(tx, ids)]
    briefs = [brief_block(ctx, project, BRIEF_TOKENS, recap="last") for project in projects]
    places = {id_: "stated" for _, stated in briefs for id_ in stated}
    places |= {id_: "shown" for block, _ in briefs for id_ in block.reply().ids}
    return [
        Rule.of(
            one,
            confirmations=one.confirmations,
            quotations=[
                Quotation(id=own.id, session=own.session, at=own.at, quote=own.quote) for own in sources[one.id]
            ],
            replaces=[Hit.of(old) for old in earlier if one.id in (old.replaced_by, old.outdated_by)] or None,
            brief=places.get(one.id, "left_out"),
        )
        for one in found
    ]
