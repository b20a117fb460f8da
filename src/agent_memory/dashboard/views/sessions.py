"""The sessions by day, and for one of them what was captured from it and recalled into it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby

import streamlit as st

from agent_memory.dashboard import cards, markup, widgets
from agent_memory.dashboard.cards import Card
from agent_memory.dashboard.markup import Html, chip, tag
from agent_memory.memory.context import Context
from agent_memory.memory.recall.notes import MAX_RECALLED
from agent_memory.records import Memory
from agent_memory.schemas.base import pluralize
from agent_memory.schemas.search import SearchRequest
from agent_memory.store import Tx
from agent_memory.store.queries import activity, listing, recalls
from agent_memory.store.queries.listing import SessionKey
from agent_memory.store.queries.recalls import Moment, Recall
from agent_memory.text.budget import first_words
from agent_memory.text.episodes import Failure, parse_episode

MOMENTS: dict[Moment, str] = {
    "start": "at the start",
    "compaction": "after a compaction",
    "sub_agent": "for a sub-agent",
    "title": "by title only",
    "prompt": "for a prompt",
    "file": "on opening a file",
    "edit": "for an edit",
    "command": "for a command",
    "failure": "after a failed command",
    "search": "by a search",
}
_SESSIONS_SHOWN, _EVENTS_SHOWN = 8, 15
_TITLE_TOKENS = 24
_RECALLED_CHARS, _ANSWER_CHARS = 240, 500


@dataclass(frozen=True)
class _Session:
    key: SessionKey
    # Its episodes, the notes that were saved under its id, and its recalls. Oldest first.
    events: list[Memory | Recall]

    @cached_property
    def episodes(self) -> list[Memory]:
        return [one for one in self.events if isinstance(one, Memory) and one.kind == "episode"]

    @property
    def title(self) -> str:
        opening = [text for one in self.episodes[:1] for said in parse_episode(one.text).exchanges for text in said]
        return first_words(next(filter(None, opening), "Nothing was captured"), _TITLE_TOKENS)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(path for one in self.episodes for path in one.files))

    @property
    def figures(self) -> dict[str, int]:
        recalled = [one for one in self.events if isinstance(one, Recall)]
        fixed = [failure for one in self.episodes for failure in parse_episode(one.text).failures if failure.worked]
        return {
            "episode": len(self.episodes),
            "file": len(self.files),
            "fixed error": len(fixed),
            "recall": sum(len(one.tokens) for one in recalled if one.moment != "title"),
            "token": sum(sum(one.tokens.values()) for one in recalled),
        }


def show(ctx: Context) -> None:
    with st.container(horizontal=True):
        project = widgets.choose_project(ctx, "session", "of")
        day = widgets.day("Up to", "until", "session", "of", width=180)
    asked = SearchRequest.of(until=day, session=st.query_params.get("session"), project=st.query_params.get("of"))

    def fetch(limit: int, offset: int) -> list[_Session]:
        with ctx.read() as tx:
            return [_read(tx, key) for key in listing.sessions(tx, project, asked.until, limit, offset)]

    chosen = SessionKey(asked.project, asked.session) if asked.project and asked.session else None
    left, right = st.columns([2, 3], gap="medium")
    with left:
        listed = widgets.paged(fetch, lambda page: _draw_days(page, chosen), _SESSIONS_SHOWN)
    with right:
        if chosen:
            with ctx.read() as tx:
                session = _read(tx, chosen)
            _draw_session(ctx, session, "asked-for")
        elif listed:
            _draw_session(ctx, listed[0])


def link_to(project: str, session: str, text: str) -> Html:
    return markup.link(text, "sessions", of=project, session=session)


def _read(tx: Tx, key: SessionKey) -> _Session:
    stored = [one for one in activity.in_session(tx, key.session, key.project) if one.state == "current"]
    events: list[Memory | Recall] = [*stored, *recalls.in_session(tx, *key)]
    return _Session(key, sorted(events, key=_time))


def _time(event: Memory | Recall) -> datetime:
    return (event.at if isinstance(event, Recall) else event.occurred_at).astimezone()


def _draw_days(page: Sequence[_Session], chosen: SessionKey | None) -> None:
    if not page:
        markup.empty(
            "No sessions yet. To capture new ones and import past ones, run in a repository:",
            "agent-memory install --learn",
        )
        return
    parts = []
    for day, sessions in groupby(page, lambda session: _time(session.events[-1]).date()):
        parts.append(tag("h4", f"{day:%A}, {day}"))
        parts += [_summary(session, session.key == (chosen or page[0].key)) for session in sessions]
    markup.show(tag("nav", *parts, class_="sessions"))


def _summary(session: _Session, is_chosen: bool) -> Html:
    project, name = session.key
    branches = dict.fromkeys(one.source.partition("@")[2] for one in session.episodes)
    first, last = _time(session.events[0]), _time(session.events[-1])
    span = f"{first:%H:%M}–{last:%H:%M}" if first.date() == last.date() else f"{first:%m-%d %H:%M} – {last:%H:%M}"
    kept = {name: st.query_params.get(name) for name in ("project", "until", "page")}
    return tag(
        "a",
        tag("header", chip(project), *map(chip, filter(None, branches)), tag("span", span, class_="when")),
        tag("p", session.title, class_="text"),
        markup.aside(" · ".join(pluralize(count, what) for what, count in session.figures.items() if count)),
        href=markup.url("sessions", **kept, of=project, session=name),
        class_="chosen" if is_chosen else "",
    )


def _draw_session(ctx: Context, session: _Session, style: str = "") -> None:
    project, name = session.key
    if not session.events:
        markup.notice(f"Nothing is stored for the session {name} in {project}.")
        return
    markup.tiles({f"{what.capitalize()}s": count for what, count in session.figures.items()})

    def draw(page: Sequence[Memory | Recall]) -> None:
        found = cards.by_ids(
            ctx, {id_ for one in page for id_ in (one.tokens if isinstance(one, Recall) else [one.id])}
        )
        steps = (_recall(one, found) if isinstance(one, Recall) else _stored(found[one.id]) for one in page)
        markup.show(tag("ol", *steps, class_=f"timeline {style}"))

    widgets.paged(session.events, draw, _EVENTS_SHOWN, "events-page")
    markup.show(markup.aside("To forget what was captured from it:"))
    markup.command(shlex.join(["agent-memory", "forget", f"--session={name}", f"--project={project}"]))


def _recall(recall: Recall, found: Mapping[int, Card]) -> Html:
    def draw(card: Card) -> Html:
        cost = chip(pluralize(recall.tokens[card.id], "token"), "accent")
        changed = chip("changed since", "warn") if card.occurred_at > recall.at else None
        return cards.draw(card, cost, changed, chars=_RECALLED_CHARS)

    shown = [draw(found[id_]) for id_ in recall.tokens if id_ in found]
    size = f"{pluralize(len(shown), 'memory', 'memories')}, {pluralize(sum(recall.tokens.values()), 'token')}"
    label = tag(
        "summary",
        tag("time", f"{recall.at.astimezone():%H:%M}"),
        f"Recalled {MOMENTS[recall.moment]}",
        tag("span", size),
    )
    state = {"open": ""} if len(shown) <= MAX_RECALLED and recall.moment != "title" else {}
    return tag("li", tag("details", label, *shown, **state), class_="recalled")


def _stored(card: Card) -> Html:
    is_episode = card.kind == "episode"
    label = tag("h5", tag("time", f"{card.occurred_at.astimezone():%H:%M}"), "Captured" if is_episode else "Saved")
    return tag("li", label, cards.draw(card, body=_episode(card) if is_episode else None))


def _episode(card: Card) -> Html:
    episode = parse_episode(card.text)
    parts = [
        cards.excerpt(card, text, _ANSWER_CHARS, style)
        for exchange in episode.exchanges
        for text, style in zip(exchange, ("asked", "answer"), strict=True)
        if text
    ]
    return tag("div", *parts, *map(_failure, episode.failures))


def _failure(failure: Failure) -> Html:
    rows = [(chip("failed", "bad"), f"{failure.command}\n{failure.error}".strip())]
    rows += [(chip("edited"), path) for path in failure.edited]
    rows += [(chip("worked", "good"), command) for command in failure.worked]
    return tag("div", *(part for label, text in rows for part in (label, tag("code", text))), class_="failure")
