"""Drawing memories and the links among them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations

import streamlit as st
from rich.console import Console
from rich.text import Text

from agent_memory.dashboard import markup
from agent_memory.dashboard.cards import Card
from agent_memory.dashboard.markup import tag
from agent_memory.schemas.base import join_lines

# Two ids, and the kind of edge.
Link = tuple[int, int, str]
# Mid tones, with a contrast of 3:1 or more on light and on dark.
_COLOURS = {
    "semantic": "#6b76e8",
    "entity": "#1f9455",
    "causal": "#e5533d",
    "temporal": "#7d8492",
    "outdates": "#b87a00",
}
# In terminal cells, of which a Japanese character takes two.
_LABEL_WIDTH, _LABEL_LINES = 24, 3
# In inches. The boxes stand in a grid, so that the picture's width is known: four columns fit a window of 1280 pixels.
_COLUMNS, _BOX, _CELL = 4, "width=2, height=0.95", (2.4, 1.4)


def draw(nodes: Collection[Card], links: Iterable[Link], centre: int | None = None) -> None:
    ids = {card.id for card in nodes}
    corrections = [(card.id, card.outdated_by, "outdates") for card in nodes if card.outdated_by in ids]
    edges = {frozenset(link[:2]): link for link in (*links, *corrections) if ids.issuperset(link[:2])}
    places = _places([card.id for card in nodes], list(edges.values()))
    lines = [
        "graph [layout=neato, bgcolor=transparent, splines=true, pad=0.15]",
        f'node [shape=box, fixedsize=true, {_BOX}, style="rounded,filled", penwidth=0]',
        'node [fontcolor=white, fontname="Helvetica", fontsize=10]',
        "edge [penwidth=1.4]",
        *(_node(card, card.id == centre) for card in nodes),
        *(f'{id_} [pos="{x * _CELL[0]:g},{-y * _CELL[1]:g}!"]' for id_, (y, x) in places.items()),
        *(f'{one} -- {other} [color="{_COLOURS[kind]}", tooltip="{kind}"]' for one, other, kind in edges.values()),
    ]
    legend = (tag("span", tag("i", style=f"background:{colour}"), kind) for kind, colour in _COLOURS.items())
    markup.show(tag("footer", *legend, tag("span", "Scroll sideways for more.", class_="if-narrow"), class_="legend"))
    st.graphviz_chart("graph {\n" + "\n".join(lines) + "\n}")


def _places(ids: Sequence[int], links: Sequence[Link]) -> dict[int, tuple[int, int]]:
    """Each one's row and column. Boxes are swapped for as long as that shortens the links."""
    places = {id_: divmod(index, _COLUMNS) for index, id_ in enumerate(ids)}

    def length(trial: Mapping[int, tuple[int, int]]) -> float:
        return sum(math.dist(trial[one], trial[other]) ** 2 for one, other, _ in links)

    while True:
        swaps = (places | {one: places[other], other: places[one]} for one, other in combinations(ids, 2))
        if (best := min((places, *swaps), key=length)) is places:
            return places
        places = best


def _wrapped(text: str) -> list[str]:
    lines = [line.plain.strip() for line in Text(" ".join(text[:200].split())).wrap(Console(), _LABEL_WIDTH)]
    return [*lines[: _LABEL_LINES - 1], f"{lines[_LABEL_LINES - 1]}…"] if len(lines) > _LABEL_LINES else lines


def _node(card: Card, is_centre: bool) -> str:
    marks = [", ".join(card.marks).upper()] if card.marks else []
    label = _quoted([f"Memory {card.id} · {card.what}", *marks, *_wrapped(card.text)])
    about = join_lines(
        f"Memory {card.id}",
        card.stale,
        card.undone,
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
