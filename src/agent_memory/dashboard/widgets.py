"""Inputs and paged lists. Each keeps its state in the URL, so it survives Back, a reload and a change of the store."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any, TypeVar

import streamlit as st

from agent_memory import limits
from agent_memory.dashboard import cards, markup, times
from agent_memory.dashboard.data import HAS_ARRIVED
from agent_memory.memory.context import Context
from agent_memory.records import Role
from agent_memory.schemas.admin import StatsRequest
from agent_memory.store.queries import candidates, listing

Item = TypeVar("Item")
_PAGE_SIZE = 10
# Keeps an offset within what a database accepts.
_LAST_PAGE = 10**9
# Windows has no local time before 1970.
_FIRST_DAY, _LAST_DAY = date(1970, 1, 3), date(2200, 1, 1)


def text(label: str, key: str, **options: Any) -> str:
    typed: str = st.text_input(label, **_in_url(key, st.query_params.get(key, "")), **options)
    return typed.strip()


def choice(label: str, key: str, among: Sequence[str], *dependent: str, **options: Any) -> str | None:
    given = st.query_params.get(key)
    return st.selectbox(label, among, None, **_in_url(key, given if given in among else None, dependent), **options)


def day(label: str, key: str, *dependent: str, at: time = time.max, **options: Any) -> datetime | None:
    """The chosen day in the user's time zone, by default at its end."""
    given = None
    with suppress(ValueError):
        given = max(_FIRST_DAY, min(date.fromisoformat(st.query_params.get(key, "")), _LAST_DAY))
    state = _in_url(key, given, dependent)
    chosen = st.date_input(label, None, _FIRST_DAY, _LAST_DAY, format="YYYY-MM-DD", **state, **options)
    return times.on(chosen, at) if chosen else None


def switch(label: str, key: str) -> bool:
    return st.toggle(label, **_in_url(key, key in st.query_params))


def number_in(text: str) -> int | None:
    """None unless it could be an id."""
    is_number = text.isascii() and text.isdecimal() and len(text) <= len(str(limits.LARGEST_ID))
    return int(text) if is_number and 1 <= int(text) <= limits.LARGEST_ID else None


def choose_project(ctx: Context, *dependent: str, placeholder: str = "All projects") -> str | None:
    with ctx.read() as tx:
        known = set(candidates.projects(tx))
    # One that the URL names stays chosen, so that a page never shows all projects in its place.
    options = sorted(known.union(filter(None, [st.query_params.get("project")])))
    chosen = choice("Project", "project", options, *dependent, placeholder=placeholder, width=240)
    project = StatsRequest.of(project=chosen).project
    return project and ctx.resolve_alias(project)


def paged(
    source: Sequence[Item] | Callable[[int, int], Sequence[Item]],
    draw: Callable[[Sequence[Item]], None],
    size: int = _PAGE_SIZE,
    key: str = "page",
    start: int = 0,
) -> Sequence[Item]:
    """Draw and return the open page. `source(limit, offset)` is asked for one too many, which spares a count.

    Until a page is chosen, it is the one with the item at `start`.
    """

    def fetch(page: int) -> Sequence[Item]:
        offset = (page - 1) * size
        return source(size + 1, offset) if callable(source) else source[offset : offset + size + 1]

    page = min(number_in(st.query_params.get(key, "")) or start // size + 1, _LAST_PAGE)
    if not (items := fetch(page)) and page > 1:
        # The list has shrunk, or the link is old.
        page, items = 1, fetch(1)

    def turn(label: str, target: int, *, is_possible: bool) -> markup.Html:
        state = st.query_params.to_dict() | {key: target}
        return markup.link(label, "", **state) if is_possible else markup.tag("s", label)

    # links.js scrolls to the top of this container when its page is turned.
    with st.container(key=f"list-{key}"):
        draw(items[:size])
        if page > 1 or len(items) > size:
            turns = (
                turn("Previous", page - 1, is_possible=page > 1),
                turn("Next", page + 1, is_possible=len(items) > size),
            )
            markup.show(markup.tag("footer", *turns, markup.aside(f"Page {page}"), class_="pager"))
    return items[:size]


def newest(ctx: Context, roles: tuple[Role, ...], project: str | None) -> Callable[[int, int], list[cards.Card]]:
    """A source for `paged`."""

    def fetch(limit: int, offset: int) -> list[cards.Card]:
        with ctx.read() as tx:
            return cards.of_memories(ctx, tx, listing.newest(tx, roles, project, limit, offset))

    return fetch


def _in_url(key: str, value: object, dependent: Sequence[str] = ()) -> dict[str, Any]:
    """The arguments of a widget with the URL's value. A change turns each list to page 1, and drops `dependent`.

    Streamlit's own `bind` loses a parameter on the way between two pages that both have it.
    """

    def write() -> None:
        # Streamlit also reports a change for a widget that has just left the page.
        if st.session_state.get(key, value) == value:
            return
        kept = {name: old for name, old in st.query_params.items() if not name.endswith("page")}
        state = kept | dict.fromkeys(dependent) | {key: st.session_state[key]}
        st.query_params.from_dict({name: str(new) for name, new in state.items() if new})

    # Not on a refresh, which would wipe out what is being typed. But on a new page even if the last one had the same
    # value, since the browser's widget is new.
    if st.session_state[HAS_ARRIVED] or key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "on_change": write}
