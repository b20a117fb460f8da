"""Drawing memories and the links among them."""

import textwrap
from collections.abc import Collection, Iterable

import streamlit as st

from agent_memory.dashboard import markup
from agent_memory.dashboard.cards import Card
from agent_memory.schemas.base import join_lines

# Two ids, and the kind of edge.
Link = tuple[int, int, str]
# Mid tones, which read on light and on dark.
_COLOURS = {
    "semantic": "#6b76e8",
    "entity": "#2fa866",
    "causal": "#e5533d",
    "temporal": "#9aa0ac",
    "outdates": "#d9930d",
}
_LABEL_WIDTH, _LABEL_LINES = 22, 3


def draw(nodes: Collection[Card], links: Iterable[Link], centre: int | None = None) -> None:
    ids = {card.id for card in nodes}
    corrections = [(card.id, card.outdated_by, "outdates") for card in nodes if card.outdated_by in ids]
    edges = {frozenset((one, other)): (one, other, kind) for one, other, kind in (*links, *corrections)}
    lines = [
        'graph [bgcolor=transparent, overlap=false, sep="+6", splines=true, pack=true, pad=0.2]',
        'node [shape=box, style="rounded,filled", penwidth=0, fontcolor=white, fontname="Helvetica", fontsize=10]',
        "edge [penwidth=1.4]",
        *(_node(card, card.id == centre) for card in nodes),
        *(
            f'{one} -- {other} [color="{_COLOURS[kind]}", tooltip="{kind}"]'
            for one, other, kind in edges.values()
            if {one, other} <= ids
        ),
    ]
    legend = (markup.tag("span", f"━ {kind}", style=f"color:{colour}") for kind, colour in _COLOURS.items())
    markup.show(markup.tag("footer", *legend, markup.tag("span", "Scroll sideways for more.", class_="if-narrow")))
    st.graphviz_chart("graph {\nlayout=neato\n" + "\n".join(lines) + "\n}")


def _node(card: Card, is_centre: bool) -> str:
    words = textwrap.wrap(card.text[:200], _LABEL_WIDTH, max_lines=_LABEL_LINES, placeholder="…")
    kind = "insight" if card.derived else "document" if card.document else card.kind
    label = _quoted([f"Memory {card.id} · {kind}", *([", ".join(card.marks).upper()] if card.marks else ()), *words])
    about = join_lines(
        f"Memory {card.id}",
        card.stale,
        card.recall_when and f"Recall when: {'; '.join(card.recall_when)}",
        card.files and f"Files: {', '.join(card.files)}",
    )
    if card.marks:
        look = 'style="rounded,dashed,filled", penwidth=1.4, color="#e5533d", fillcolor="#fbe3df", fontcolor="#5c3a35"'
    else:
        look = f'fillcolor="{"#4f5bd5" if is_centre else "#8a5cc2" if card.derived else "#565e70"}"'
    return f"{card.id} [label={label}, {look}, tooltip={_quoted(about.splitlines())}, href={_quoted([card.url])}]"


def _quoted(lines: Iterable[str]) -> str:
    printable = ("".join(char if char.isprintable() else " " for char in line) for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in printable)
    return '"' + "\\n".join(escaped) + '"'
