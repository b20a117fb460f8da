"""A hook's reply as the agent got it, with what has become of each memory since."""

from collections.abc import Iterator, Mapping

from agent_memory.dashboard import cards, markup, times
from agent_memory.dashboard.cards import Card
from agent_memory.dashboard.markup import Html, chip, tag
from agent_memory.dashboard.timeline import Entry, Told
from agent_memory.memory.recall.usage import ENTRY
from agent_memory.records import Memory
from agent_memory.schemas.base import pluralize
from agent_memory.store import Tx
from agent_memory.store.queries import history, memories
from agent_memory.store.queries.recalls import IN_A_BRIEF, Moment

# What goes before the file or command, and what stands for one that was not kept.
_OCCASIONS: dict[Moment, tuple[str, str]] = {
    "start": ("in the brief", ""),
    "title": ("in the brief", ""),
    "compaction": ("in the brief after a compaction", ""),
    "sub_agent": ("in a sub-agent's brief", ""),
    "prompt": ("for a prompt", ""),
    "file": ("on opening", "a file"),
    "edit": ("on editing", "a file"),
    "command": ("on running", "a command"),
    "failure": ("after the failure of", "a command"),
    "search": ("by a search", ""),
}
_UNKEPT_CHARS = 240


def occasion(moment: Moment, action: str | None = None) -> str:
    words, unnamed = _OCCASIONS[moment]
    return tag("span", f"{words} ", tag("code", action)) if action else f"{words} {unnamed}".strip()


def draw(tx: Tx, told: Told, found: Mapping[int, Card]) -> Html:
    entries = [entry for entry in told.entries if entry.id in found]
    today = memories.by_ids(tx, [entry.id for entry in entries])
    parts = [part for one in entries if one.id in today for part in _entry(tx, told, one, found[one.id], today[one.id])]
    if not all(entry.text for entry in entries):
        parts.insert(0, markup.aside("The exact words were not kept. A long memory may have been shown only in part."))
    tokens = pluralize(sum(entry.tokens for entry in entries), "token")
    label = tag(
        "summary",
        tag("time", f"{times.local(told.at):%H:%M}"),
        "Recalled ",
        occasion(told.moment, told.action),
        tag("small", f"{pluralize(len(entries), 'memory', 'memories')}, {tokens}"),
        chip("changed since", "warn") if any(_has_changed(told, one, today.get(one.id)) for one in entries) else None,
    )
    state = {} if told.moment in IN_A_BRIEF else {"open": ""}
    return tag("details", label, *parts, class_="told", **state)


def _entry(tx: Tx, told: Told, entry: Entry, card: Card, memory: Memory) -> Iterator[Html]:
    has_changed = _has_changed(told, entry, memory)
    header = tag(
        "header",
        tag("a", f"Memory {card.id}", href=card.url),
        chip(pluralize(entry.tokens, "token"), "accent"),
        chip("by title only") if entry.is_title else None,
        chip("changed since", "warn") if has_changed else None,
        *(chip(f"now {mark}", "bad") for mark in card.marks),
    )
    if not entry.text:
        then = history.past_text(tx, card.id, entry.revision) if has_changed and entry.revision else None
        caveat = markup.aside("This is today's text.") if has_changed and not then else None
        yield tag("article", header, cards.excerpt(card, then or card.text, _UNKEPT_CHARS), caveat)
        return
    # Headings and other lines stand between the entries.
    end = 0
    for found in ENTRY.finditer(entry.text):
        yield from _lines(entry.text[end : found.start()])
        yield tag("article", header, tag("p", found["text"].replace("\n  ", "\n").strip(), class_="text"))
        end = found.end()
    yield from _lines(entry.text[end:])


def _lines(text: str) -> Iterator[Html]:
    return map(markup.aside, text.splitlines())


def _has_changed(told: Told, entry: Entry, memory: Memory | None) -> bool:
    """Not by the time that a correction claims, which may be before the recall. Old records have no revision."""
    if memory and entry.revision:
        return memory.revision != entry.revision
    return bool(memory and memory.revision > 1 and memory.updated_at > told.at)
