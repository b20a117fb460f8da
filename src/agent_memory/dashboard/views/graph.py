"""The newest notes, or those around an entity, and the links among them."""

import streamlit as st

from agent_memory.dashboard import cards, diagram, markup, widgets
from agent_memory.memory.context import Context
from agent_memory.operations import RELATED, run
from agent_memory.store.queries import listing

# More than this cannot be read in one picture.
_STARTS = 8
_LINKS_EACH = 3


def show(ctx: Context) -> None:
    with st.container(horizontal=True):
        entity = widgets.text("Around", "around", placeholder="A name or an identifier")
        project = widgets.choose_project(ctx)
    if not (starts := _starts(ctx, project, entity)):
        if entity:
            markup.none_match(f"No memory{f' of {project}' if project else ''} names that.", "graph")
        elif project:
            markup.none_match(f"{project} has no notes. Episodes and commits have no links.", "graph")
        else:
            markup.empty("There is no note to draw yet. Episodes and commits have no links.", markup.ADD_COMMAND)
        return
    ids, links = dict.fromkeys(starts), []
    for start in starts:
        for hit in run(RELATED, ctx, {"id": start, "project": project, "limit": _LINKS_EACH}).results:
            if hit.edge and (hit.id in ids or len(ids) < 2 * _STARTS):
                ids[hit.id] = None
                links.append((start, hit.id, hit.edge))
    which = "memories that name it" if entity else "newest notes"
    markup.show(markup.aside(f"Up to {_STARTS} {which}, and their closest neighbours. Click one to open it."))
    diagram.draw(cards.by_ids(ctx, ids).values(), links)


def _starts(ctx: Context, project: str | None, entity: str) -> list[int]:
    if entity:
        reply = run(RELATED, ctx, {"entity": entity, "project": project, "limit": _STARTS})
        return [hit.id for hit in reply.results]
    with ctx.read() as tx:
        return [memory.id for memory in listing.newest(tx, ("note",), project, _STARTS, 0)]
