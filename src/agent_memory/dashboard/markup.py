"""The only way that stored text reaches a page: escaped, and never through Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Literal
from urllib.parse import urlencode

import streamlit as st

from agent_memory.memory.curate import review

Tone = Literal["plain", "good", "bad", "accent", "warn"]
ADD_COMMAND = 'agent-memory add "We deploy with Helm."'
FIRST_COMMANDS = (
    "# In a repository: connect your agent, and learn from the history",
    "agent-memory install --learn",
    "# Or store a first memory yourself",
    ADD_COMMAND,
)


class Html(str):
    """Markup that is safe already. Every other string is escaped on its way in."""


def tag(name: str, *children: object, **attributes: str) -> Html:
    """A child that is None is left out."""
    inner = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children if child is not None)
    settings = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{settings}>{inner}</{name}>")


def show(*parts: Html | None) -> None:
    st.html(tag("div", *parts, class_="am"))


def heading(text: str) -> None:
    show(tag("h3", text))


def notice(text: str, tone: Tone = "plain") -> None:
    show(tag("div", text, class_=f"notice {tone}", role="status"))


def command(*lines: str) -> None:
    """Show a command with a button that copies it."""
    st.code("\n".join(lines), language=None, wrap_lines=True)


def command_line(*words: object, project: str | None = None, example: str = "") -> str:
    """With its project, so that it works in any folder. `example` is for the user to replace, and is not quoted."""
    line = review.command_line(*words, *([f"--project={project}"] if project else []))
    return f"{line} {example}".rstrip()


def none_match(text: str, page: str) -> None:
    """For a list that only its filters leave empty."""
    show(tag("div", text, " ", link("Show all", page), class_="notice plain", role="status"))


def empty(text: str, *commands: str) -> None:
    """Say that there is nothing to show, and which commands would add something."""
    notice(text)
    if commands:
        command(*commands)


def aside(*children: object) -> Html:
    return tag("p", *children, class_="aside")


def chip(text: str, tone: Tone = "plain") -> Html:
    return tag("span", text, class_=f"chip {tone}")


def url(page: str, /, **state: object) -> str:
    query = urlencode({name: value for name, value in state.items() if value is not None})
    return f"{page}?{query}" if query else page


def link(text: object, page: str, /, **state: object) -> Html:
    return tag("a", text, href=url(page, **state))


def memory_link(memory_id: int, label: str = "Memory") -> Html:
    return link(f"{label} {memory_id}", "memory", id=memory_id)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Where it is too narrow for its columns, each cell stands under its own label."""

    def cells(row: Sequence[object]) -> Iterable[Html]:
        return (tag("td", _figure(cell), data_label=label) for label, cell in zip(headings, row, strict=True))

    head = tag("thead", tag("tr", *(tag("th", text) for text in headings)))
    show(tag("table", head, tag("tbody", *(tag("tr", *cells(row)) for row in rows))))


def facts(named: Mapping[str, object]) -> Html:
    return _definitions({name: value for name, value in named.items() if value}, "facts")


def tiles(figures: Mapping[str, object]) -> None:
    show(_definitions(figures, "tiles"))


def _definitions(named: Mapping[str, object], style: str) -> Html:
    entries = (tag("div", tag("dt", name), tag("dd", _figure(value))) for name, value in named.items())
    return tag("dl", *entries, class_=style)


def _figure(value: object) -> object:
    return f"{value:,}" if isinstance(value, int) else value
