"""The newest memories, or those around an entity, and the links among them."""

import streamlit as st

from agent_memory.dashboard import data, markup, widgets
from agent_memory.dashboard.data import guarded
from agent_memory.memory.context import Context
from agent_memory.memory.recall.related import related
from agent_memory.schemas.fields import project_key
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import RelatedRequest
from agent_memory.store.queries import listing

# More than this cannot be read in one picture.
_STARTS = 10
_LINKS_EACH = 3


@guarded
def show(ctx: Context) -> None:
    left, right = st.columns(2)
    project = left.selectbox("Project", sorted(data.stats().by_project), None, placeholder="Any")
    entity = right.text_input("Around", placeholder="A name or an identifier; the newest memories if empty").strip()
    starts = _starts(ctx, project, entity)
    if not starts:
        markup.notice("No memory names that." if entity else "There is nothing to draw yet.")
        return
    nodes = {hit.id: hit for hit in starts}
    links: dict[frozenset[int], widgets.Link] = {}
    for start in starts:
        for hit in related(ctx, RelatedRequest.of(id=start.id, project=project, limit=_LINKS_EACH)).results:
            if hit.edge and (hit.id in nodes or len(nodes) < 2 * _STARTS):
                nodes.setdefault(hit.id, hit)
                links.setdefault(frozenset((start.id, hit.id)), (start.id, hit.id, hit.edge))
    widgets.draw_graph(nodes.values(), links.values())


def _starts(ctx: Context, project: str | None, entity: str) -> list[Hit]:
    if entity:
        return list(related(ctx, RelatedRequest.of(entity=entity, project=project, limit=_STARTS)).results)
    with ctx.read() as tx:
        newest = listing.last_stored(tx, "note", project and project_key(project), _STARTS, 0)
    return [Hit.of(memory) for memory in newest]
