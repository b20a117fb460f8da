"""What happened in a session: its turns, each with the recalls that it caused, and what came between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from agent_memory.records import Capture, Memory
from agent_memory.store import Tx
from agent_memory.store.queries import activity, recalls
from agent_memory.store.queries.recalls import Moment, Recall
from agent_memory.store.queries.sessions import SessionKey
from agent_memory.text.episodes import Exchange, Failure, parse_episode

# Some clients note a prompt's time before its hook runs, and some after.
_PROMPT_SLACK = timedelta(seconds=10)


class Entry(NamedTuple):
    """One memory of a reply."""

    id: int
    tokens: int
    is_title: bool
    revision: int | None
    # Its part of the reply, if that was kept.
    text: str | None


class Told(NamedTuple):
    """One reply of a hook."""

    at: datetime
    moment: Moment
    action: str | None
    entries: list[Entry]


class Saved(NamedTuple):
    at: datetime
    note: Memory


@dataclass(frozen=True)
class Turn:
    at: datetime
    episode: Memory
    exchange: Exchange
    # An episode may hold several turns. Its files and failures go with the last.
    is_last: bool
    failures: Sequence[Failure]
    told: list[Told] = field(default_factory=list)


Event = Turn | Told | Saved


def read_events(tx: Tx, key: SessionKey) -> list[Event]:
    """Oldest first. A recall stands by itself if no captured turn was running."""
    stored = [one for one in activity.in_session(tx, key.session, key.project) if one.state == "current"]
    episodes = [one for one in stored if one.kind == "episode"]
    turns = sorted(_turns(episodes, activity.of_memories(tx, [one.id for one in episodes])), key=lambda one: one.at)
    events: list[Event] = [*turns, *(Saved(one.occurred_at, one) for one in stored if one.kind != "episode")]
    for told in _replies(recalls.in_session(tx, *key)):
        if turn := _cause(told, turns):
            turn.told.append(told)
        else:
            events.append(told)
    return sorted(events, key=lambda event: event.at)


def replies_in(events: Sequence[Event]) -> Iterator[Told]:
    for event in events:
        yield from event.told if isinstance(event, Turn) else [event] if isinstance(event, Told) else ()


def _turns(episodes: Sequence[Memory], captures: Sequence[Capture]) -> Iterator[Turn]:
    began = {(one.memory_id, one.position): one.at for one in reversed(captures)}
    for memory in episodes:
        episode = parse_episode(memory.text)
        exchanges = episode.exchanges or (Exchange("", ""),)
        for position, exchange in enumerate(exchanges):
            is_last = position == len(exchanges) - 1
            at = began.get((memory.id, position), memory.occurred_at)
            yield Turn(at, memory, exchange, is_last, episode.failures if is_last else ())


def _replies(recorded: Sequence[Recall]) -> Iterator[Told]:
    """A brief's titles are recorded apart from its entries, with the same time."""
    for at, (first, *rest) in groupby(recorded, lambda one: one.at):
        entries = [
            Entry(id_, tokens, one.moment == "title", one.revisions.get(id_), one.texts.get(id_))
            for one in (first, *rest)
            for id_, tokens in one.tokens.items()
        ]
        yield Told(at, first.moment, first.action, entries)


def _cause(told: Told, turns: Sequence[Turn]) -> Turn | None:
    # An episode is written when its turn ends.
    unfinished = [turn for turn in turns if told.at <= turn.episode.updated_at]
    if told.moment == "prompt":
        near = (turn for turn in unfinished if abs(turn.at - told.at) <= _PROMPT_SLACK)
        if nearest := min(near, key=lambda turn: abs(turn.at - told.at), default=None):
            return nearest
    last = next((turn for turn in reversed(turns) if turn.at <= told.at), None)
    return last if last in unfinished and told.moment not in ("start", "title") else None
