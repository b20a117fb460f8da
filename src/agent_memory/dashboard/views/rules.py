"""The standing rules and lessons: what each rests on, whether the brief has it, and how to drop it."""

from collections.abc import Sequence

import streamlit as st

from agent_memory.dashboard import background, cards, markup, times, widgets
from agent_memory.dashboard.cards import Card
from agent_memory.dashboard.markup import Html, Tone, chip, tag
from agent_memory.dashboard.views import sessions
from agent_memory.memory.context import Context
from agent_memory.operations import RULES, run
from agent_memory.schemas.base import pluralize
from agent_memory.schemas.rules import Quotation, Rule, RulesReply

_PLACES: dict[str, tuple[str, Tone]] = {
    "shown": ("in the brief", "good"),
    "left_out": ("not in the brief: recalled when needed", "warn"),
    "stated": ("already in an instruction file", "plain"),
}
_QUOTES_SHOWN = 3


def show(ctx: Context) -> None:
    project = widgets.choose_project(ctx)
    if (reply := background.latest(_list_rules, project)) is None:
        markup.notice("Reading the rules…")
        return
    if reply.note:
        markup.notice(reply.note)

    def draw(page: Sequence[Rule]) -> None:
        found = cards.by_ids(ctx, [rule.id for rule in page])
        for rule in (rule for rule in page if rule.id in found):
            with st.container(gap="xsmall"):
                markup.show(_rule(rule, found[rule.id]))
                markup.command(markup.command_line("forget", rule.id, project=rule.project))

    if reply.rules:
        markup.show(markup.aside("The command under a rule drops it, and it is not learnt again."))
        widgets.paged(reply.rules, draw)
    elif project:
        markup.none_match(f"{project} has no rules.", "rules")
    else:
        markup.notice("No rules yet. Consolidation learns them from what you tell your agent.")


def _list_rules(ctx: Context, project: str | None) -> RulesReply:
    return run(RULES, ctx, {"project": project})


def _rule(rule: Rule, card: Card) -> Html:
    quotes = [_quotation(rule.project, one) for one in rule.quotations]
    more = quotes[_QUOTES_SHOWN:]
    body = tag(
        "div",
        cards.excerpt(card, rule.text, None, "asked"),
        *quotes[:_QUOTES_SHOWN],
        tag("details", tag("summary", f"{len(more)} more"), *more) if more else None,
        *(markup.aside("Replaces ", markup.memory_link(old.id), f": {old.text}") for old in rule.replaces or ()),
    )
    confirmed = chip(f"confirmed {pluralize(rule.confirmations, 'time')}", "accent") if rule.confirmations else None
    return cards.draw(card.model_copy(update={"sources": None}), chip(*_PLACES[rule.brief]), confirmed, body=body)


def _quotation(project: str, one: Quotation) -> Html:
    when = times.moment(one.at)
    session = sessions.link_to(project, one.session, f"Session of {when}", one.at) if one.session else when
    return tag("blockquote", one.quote and tag("q", one.quote), tag("footer", session, markup.memory_link(one.id)))
