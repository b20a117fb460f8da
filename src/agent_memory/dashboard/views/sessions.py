"""The sessions by day, and for one of them what was captured from it and recalled into it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import groupby, islice
from typing import NamedTuple

import streamlit as st

from agent_memory.dashboard import cards, markup, times, told, widgets
from agent_memory.dashboard.cards import Card
from agent_memory.dashboard.markup import Html, chip, tag
from agent_memory.dashboard.timeline import Event, Saved, Told, Turn, read_events, replies_in
from agent_memory.memory.context import Context
from agent_memory.schemas.base import pluralize
from agent_memory.schemas.search import SearchRequest
from agent_memory.store import Tx
from agent_memory.store.queries import sessions
from agent_memory.store.queries.recalls import IN_A_BRIEF
from agent_memory.store.queries.sessions import SessionKey
from agent_memory.text.budget import first_words
from agent_memory.text.episodes import Failure

_SESSIONS_SHOWN, _EVENTS_SHOWN = 8, 10
_TITLE_TOKENS = 24
_ANSWER_CHARS = 500


class _Day(NamedTuple):
    """One day of one session."""

    day: date
    key: SessionKey
    # Of the whole session.
    events: list[Event]


def show(ctx: Context) -> None:
    with st.container(horizontal=True):
        project = widgets.choose_project(ctx, "session", "of", "at")
        until = widgets.day("Up to", "until", "session", "of", "at", width=180)
    asked = SearchRequest.of(session=st.query_params.get("session"), project=st.query_params.get("of"))
    chosen = SessionKey(asked.project, asked.session) if asked.project and asked.session else None

    def fetch(limit: int, offset: int) -> list[_Day]:
        with ctx.read() as tx:
            found = islice(sessions.by_day(tx, project, until, times.zone()), offset, offset + limit)
            return [_Day(day, key, read_events(tx, key)) for day, key in found]

    def draw(page: Sequence[_Day]) -> None:
        if page:
            _draw_days(page, chosen or page[0].key)
        elif project or until:
            of, up_to = f" of {project}" if project else "", f" up to {until.date()}" if until else ""
            markup.none_match(f"There is no session{of}{up_to}.", "sessions")
        else:
            advice = "No sessions yet. To capture new ones and import past ones, run in a repository:"
            markup.empty(advice, "agent-memory install --learn")

    left, right = st.columns([1, 2], gap="medium")
    with left:
        listed = widgets.paged(fetch, draw, _SESSIONS_SHOWN)
    with right:
        if chosen:
            with ctx.read() as tx:
                events = read_events(tx, chosen)
            _draw_session(ctx, chosen, events, _asked_time(), "asked-for")
        elif listed:
            day, key, events = listed[0]
            _draw_session(ctx, key, events, _times_on(day, events)[0])


def link_to(project: str, session: str, text: str, at: datetime) -> Html:
    return markup.link(text, "sessions", of=project, session=session, at=at.isoformat())


def _asked_time() -> datetime | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(st.query_params.get("at", "")).astimezone()
    return None


def _day_of(event: Event) -> date:
    return times.local(event.at).date()


def _times_on(day: date, events: Sequence[Event]) -> list[datetime]:
    return sorted(times.local(one.at) for one in (*events, *replies_in(events)) if _day_of(one) == day) or [
        times.on(day)
    ]


def _figures(turns: Sequence[Turn], replies: Sequence[Told]) -> dict[str, int]:
    return {
        "turn": len(turns),
        "file": len({path for turn in turns if turn.is_last for path in turn.episode.files}),
        "fixed error": sum(bool(failure.worked) for turn in turns for failure in turn.failures),
        "recall": sum(len(one.entries) for one in replies if one.moment not in IN_A_BRIEF),
        "token": sum(entry.tokens for one in replies for entry in one.entries),
    }


def _draw_days(page: Sequence[_Day], chosen: SessionKey) -> None:
    parts = []
    for day, own in groupby(page, lambda one: one.day):
        parts += [tag("h4", f"{day:%A}, {day}"), *(_summary(one, one.key == chosen) for one in own)]
    markup.show(tag("nav", *parts, class_="sessions"))


def _summary(session: _Day, is_chosen: bool) -> Html:
    day, (project, name), events = session
    all_turns = [one for one in events if isinstance(one, Turn)]
    turns = [one for one in all_turns if _day_of(one) == day]
    figures = _figures(turns, [one for one in replies_in(events) if _day_of(one) == day])
    opening = next((text for turn in all_turns for text in turn.exchange if text), "Nothing was captured")
    branches = filter(None, dict.fromkeys(turn.episode.source.partition("@")[2] for turn in turns))
    active = _times_on(day, events)
    header = tag(
        "header",
        *map(chip, (project, *branches)),
        chip("continued", "accent") if events and _day_of(events[0]) < day else None,
        tag("span", f"{active[0]:%H:%M}–{active[-1]:%H:%M}", class_="when"),
    )
    kept = {name: st.query_params.get(name) for name in ("project", "until", "page")}
    return tag(
        "a",
        header,
        tag("p", first_words(opening, _TITLE_TOKENS), class_="text"),
        markup.aside(" · ".join(pluralize(count, what) for what, count in figures.items() if count)),
        href=markup.url("sessions", **kept, of=project, session=name, at=active[0].isoformat()),
        class_="chosen" if is_chosen else "",
    )


def _draw_session(ctx: Context, key: SessionKey, events: list[Event], at: datetime | None, style: str = "") -> None:
    """It opens on the page that has what was going on `at` that time."""
    if not events:
        markup.notice(f"Nothing is stored for the session {key.session} in {key.project}.")
        return
    figures = _figures([one for one in events if isinstance(one, Turn)], list(replies_in(events)))
    markup.tiles({f"{what.capitalize()}s": count for what, count in figures.items()})

    def draw(page: Sequence[Event]) -> None:
        ids = {entry.id for one in replies_in(page) for entry in one.entries}
        ids |= {one.episode.id if isinstance(one, Turn) else one.note.id for one in page if not isinstance(one, Told)}
        found = cards.by_ids(ctx, ids)
        with ctx.read() as tx:
            markup.show(tag("ol", *_steps(tx, page, found), class_=f"timeline {style}"))

    start = max((index for index, event in enumerate(events) if at and event.at <= at), default=0)
    widgets.paged(events, draw, _EVENTS_SHOWN, "events-page", start)
    if not all(isinstance(one, Told) for one in events):
        markup.show(markup.aside("To forget what was captured from it:"))
        markup.command(markup.command_line("forget", f"--session={key.session}", project=key.project))


def _steps(tx: Tx, page: Sequence[Event], found: Mapping[int, Card]) -> Iterator[Html]:
    for day, events in groupby(page, _day_of):
        yield tag("li", tag("h4", f"{day:%A}, {day}"), class_="day")
        for event in events:
            clock = tag("time", f"{times.local(event.at):%H:%M}")
            if isinstance(event, Told):
                yield tag("li", told.draw(tx, event, found), class_="recalled")
            elif isinstance(event, Saved) and (card := found.get(event.note.id)):
                yield tag("li", tag("h5", clock, "Saved"), cards.draw(card))
            elif isinstance(event, Turn) and (card := found.get(event.episode.id)):
                yield tag("li", tag("h5", clock, "Captured"), _turn(tx, event, card, found))


def _turn(tx: Tx, turn: Turn, card: Card, found: Mapping[int, Card]) -> Html:
    prompt, answer = turn.exchange
    body = tag(
        "div",
        cards.excerpt(card, prompt, _ANSWER_CHARS, "asked") if prompt else None,
        *(told.draw(tx, one, found) for one in turn.told),
        cards.excerpt(card, answer, _ANSWER_CHARS, "answer") if answer else None,
        *map(_failure, turn.failures),
    )
    own = {"occurred_at": turn.at, "files": card.files if turn.is_last else None}
    return cards.draw(card.model_copy(update=own), body=body)


def _failure(failure: Failure) -> Html:
    rows = [(chip("failed", "bad"), f"{failure.command}\n{failure.error}".strip())]
    rows += [(chip("edited"), path) for path in failure.edited]
    rows += [(chip("worked", "good"), command) for command in failure.worked]
    return tag("div", *(part for label, text in rows for part in (label, tag("code", text))), class_="failure")
