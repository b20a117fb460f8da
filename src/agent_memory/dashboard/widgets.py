"""Paged lists of memories, metric tiles and the graph's drawing."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import streamlit as st

from agent_memory.dashboard import markup
from agent_memory.memory.context import Context
from agent_memory.records import EdgeKind, Role
from agent_memory.schemas.memories import Hit
from agent_memory.store.queries import insights, listing

Item = TypeVar("Item")
_PAGE_SIZE = 10
Link = tuple[int, int, EdgeKind]
# Mid tones, which read on light and on dark.
_COLOURS: dict[EdgeKind, str] = {
    "semantic": "#6b76e8",
    "entity": "#2fa866",
    "causal": "#e5533d",
    "temporal": "#9aa0ac",
}
_LABEL_WIDTH, _LABEL_LINES = 20, 3


def paged(
    key: str,
    fetch: Callable[[int, int], Sequence[Item]],
    draw: Callable[[Sequence[Item]], None],
    size: int = _PAGE_SIZE,
) -> Sequence[Item]:
    """Draw and return the open page. `fetch(limit, offset)` is asked for one too many, which spares a count."""
    key = f"page-{key}"
    page = st.session_state.get(key, 0)
    items = fetch(size + 1, page * size)
    draw(items[:size])
    if page or len(items) > size:
        with st.container(horizontal=True, vertical_alignment="center"):
            for label, target, possible in (("Previous", page - 1, page > 0), ("Next", page + 1, len(items) > size)):
                st.button(label, f"{key}-{label}", on_click=_set_page, args=(key, target), disabled=not possible)
            st.caption(f"Page {page + 1}")
    return items[:size]


def last_stored(ctx: Context, role: Role, when_empty: str, project: str | None = None, size: int = _PAGE_SIZE) -> None:
    def fetch(limit: int, offset: int) -> list[Hit]:
        with ctx.read() as tx:
            found = listing.last_stored(tx, role, project, limit, offset)
            sources = insights.sources_of(tx, [memory.id for memory in found if memory.role == "insight"])
        return [Hit.of(memory, sources=sources.get(memory.id)) for memory in found]

    paged(f"{role}-{project}-{size}", fetch, lambda hits: markup.cards(hits, when_empty), size)


def draw_graph(nodes: Iterable[Hit], links: Iterable[Link], centre: int | None = None) -> None:
    lines = [
        'graph [bgcolor=transparent, overlap=false, sep="+6", splines=true, pack=true, pad=0.2]',
        'node [shape=box, style="rounded,filled", penwidth=0, fontcolor=white, fontname="Helvetica", fontsize=11]',
        "edge [penwidth=1.4]",
        *(_node(hit, hit.id == centre) for hit in nodes),
        *(f'{one} -- {other} [color="{_COLOURS[kind]}", tooltip="{kind}"]' for one, other, kind in links),
    ]
    legend = (markup.tag("span", f"━ {kind}", style=f"color:{colour}") for kind, colour in _COLOURS.items())
    markup.show(markup.tag("footer", *legend))
    st.graphviz_chart("graph {\nlayout=neato\n" + "\n".join(lines) + "\n}")


def tiles(figures: dict[str, int]) -> None:
    for column, (label, value) in zip(st.columns(len(figures)), figures.items(), strict=True):
        column.metric(label, f"{value:,}", border=True)


def _set_page(key: str, page: int) -> None:
    st.session_state[key] = page


def _node(hit: Hit, is_centre: bool) -> str:
    printable = "".join(char if char.isprintable() else " " for char in hit.text[:200])
    lines = [f"Memory {hit.id}", *textwrap.wrap(printable, _LABEL_WIDTH, max_lines=_LABEL_LINES, placeholder="…")]
    label = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    fill = "#4f5bd5" if is_centre else "#8a5cc2" if hit.derived else "#565e70"
    return f'{hit.id} [label="{label}", fillcolor="{fill}", tooltip="Memory {hit.id}", href="memory?id={hit.id}"]'
