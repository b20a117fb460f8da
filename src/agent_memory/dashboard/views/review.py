"""Memories that may be out of date, each with a command that resolves it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import streamlit as st

from agent_memory.claims.rivals import closest_sentence
from agent_memory.dashboard import background, cards, markup, widgets
from agent_memory.dashboard.markup import Html, tag
from agent_memory.memory.context import Context
from agent_memory.memory.curate import review
from agent_memory.records import GLOBAL, Edge
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.curate import Change
from agent_memory.store.filters import Filters, visible_memories
from agent_memory.store.queries import listing

_PAGE_SIZE = 5
# About a second and a half of CPU time where all their files have changed.
_MAX_CHECKED = 2000
_WORD = re.compile(r"(\w+)")


class Checked(NamedTuple):
    stale: list[Change]
    # Why a project could not be checked, by its name.
    unchecked: dict[str, str]
    # How many memories mention files.
    total: int


def show(ctx: Context) -> None:
    project = widgets.choose_project(ctx)
    with st.container(gap=None):
        checked, rivals = background.latest(find_stale, project), background.latest(find_rivals, project)
    if checked is None:
        markup.notice("Checking the memories against their checkouts…")
    else:
        markup.heading(f"Stale ({len(checked.stale):,})")
        widgets.paged(checked.stale, lambda page: _draw_stale(ctx, page), _PAGE_SIZE, "stale-page")
        show_unchecked(checked)
    if rivals is None:
        markup.notice("Looking for notes that may conflict…")
    else:
        markup.heading(f"Rivals ({len(rivals):,})")
        widgets.paged(rivals, lambda page: _draw_rivals(ctx, page), _PAGE_SIZE, "rivals-page")


def show_unchecked(checked: Checked) -> None:
    if gaps := join_sentences(
        checked.total > _MAX_CHECKED
        and f"Of {checked.total:,} memories about files, only the {_MAX_CHECKED:,} last used were checked.",
        *(why for project, why in checked.unchecked.items() if project != GLOBAL),
    ):
        markup.empty(f"{gaps} To check all of a project, run in its checkout:", "agent-memory review")


def find_stale(ctx: Context, project: str | None) -> Checked:
    with ctx.read() as tx:
        visible = visible_memories(tx.access, Filters(project=project, only_project=True))
        found = listing.last_used_about_files(tx, visible, _MAX_CHECKED)
        return Checked(*review.stale_among(ctx, tx, found.first), found.total)


def find_rivals(ctx: Context, project: str | None) -> list[Edge]:
    with ctx.read() as tx:
        return review.unsettled_rivals(tx, Filters(project=project, only_project=True), ())


def _draw_stale(ctx: Context, page: Sequence[Change]) -> None:
    if not page:
        markup.notice("No memory that was checked disagrees with its checkout.", "good")
    found = cards.by_ids(ctx, [change.id for change in page])
    for change in page:
        if card := found.get(change.id):
            with st.container(gap="xsmall"):
                markup.show(cards.draw(card.model_copy(update={"stale": change.reason})))
                _draw_commands(change)


def _draw_rivals(ctx: Context, page: Sequence[Edge]) -> None:
    if not page:
        markup.notice("No conflicting notes were found.", "good")
    found = cards.by_ids(ctx, {id_ for link in page for id_ in (link.source_id, link.target_id)})
    with ctx.read() as tx:
        changes = {change.id: change for change in review.describe_rivals(tx, page)}
    for link in page:
        if (older := found.get(link.source_id)) and (newer := found.get(link.target_id)):
            claim = link.reason or older.text
            answer = closest_sentence(newer.text, claim)
            sides = (
                cards.draw(older, markup.chip("earlier", "warn"), body=_marked(older.text, claim, answer)),
                cards.draw(newer, markup.chip("later", "good"), body=_marked(newer.text, answer, claim)),
            )
            with st.container(gap="xsmall"):
                markup.show(tag("div", *sides, class_="rivals"))
                _draw_commands(changes[older.id])


def _draw_commands(change: Change) -> None:
    for column, command in zip(st.columns(2), change.commands or (), strict=True):
        with column.container(gap=None):
            markup.show(markup.aside(command.label))
            markup.command(command.line)


def _marked(text: str, sentence: str, other: str) -> Html:
    """Highlight the sentence, and in it the words that the other sentence lacks."""
    before, found, after = text.partition(sentence)
    shared = set(_WORD.findall(other.casefold()))
    pieces = (
        tag("b", piece) if _WORD.match(piece) and piece.casefold() not in shared else piece
        for piece in _WORD.split(found)
    )
    return tag("p", before, tag("mark", *pieces), after, class_="text")
