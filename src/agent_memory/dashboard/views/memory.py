"""One memory: its text, its history and its neighbours."""

import streamlit as st

from agent_memory.dashboard import markup, widgets
from agent_memory.dashboard.data import guarded
from agent_memory.dashboard.widgets import paged
from agent_memory.memory.context import Context
from agent_memory.memory.recall.get import get_memories
from agent_memory.memory.recall.related import related
from agent_memory.schemas.memories import GetRequest, PastVersion, WholeMemory
from agent_memory.schemas.recall import RelatedRequest


@guarded
def show(ctx: Context) -> None:
    wanted = st.text_input("Id", key="id", placeholder="Such as 12", bind="query-params", width=160).strip()
    if not wanted:
        markup.notice("Type a memory's id, or follow one from another page.")
        return
    memory = get_memories(ctx, GetRequest.of(ids=wanted, history=True)).memories[0]
    markup.show(markup.card(memory, whole=True), markup.facts(_facts(memory)))
    history, neighbours = st.columns(2, gap="medium")
    with history:
        st.subheader("History", anchor=False)
        _history(memory)
    with neighbours:
        st.subheader("Neighbours", anchor=False)
        around = related(ctx, RelatedRequest.of(id=memory.id)).results
        paged(
            f"neighbours-{memory.id}",
            lambda limit, offset: around[offset : offset + limit],
            lambda hits: markup.cards(hits, "No current memory is linked to this one."),
            size=4,
        )
    if around:
        widgets.draw_graph([memory, *around], [(memory.id, hit.id, hit.edge) for hit in around if hit.edge], memory.id)


def _facts(memory: WholeMemory) -> dict[str, object]:
    return {
        "Source": memory.source,
        "Session": memory.session,
        "Author": memory.author,
        "Trust": memory.trust,
        "Importance": f"{memory.importance:g}",
        "Stored": markup.moment(memory.created_at),
        "Version": memory.version,
        "Confirmations": memory.confirmations,
        "Feedback": memory.feedback and f"{memory.feedback:+}",
        "Consolidated": "yes" if memory.consolidated else "no",
        "Entities": ", ".join(memory.entities or ()),
        "Topics": ", ".join(memory.topics or ()),
    }


def _history(memory: WholeMemory) -> None:
    chain = (memory.versions or ())[::-1]
    if not any((link.id, link.version) != (memory.id, memory.version) for link in chain):
        markup.notice("It has not changed since it was stored.")
        return
    paged(
        f"history-{memory.id}",
        lambda limit, offset: chain[offset : offset + limit],
        lambda page: markup.show(*map(_version_card, page)),
        size=4,
    )


def _version_card(link: PastVersion) -> markup.Html:
    span = f"until {markup.moment(link.valid_until)}" if link.valid_until else f"since {markup.moment(link.valid_from)}"
    labels = (markup.chip(f"version {link.version}"), markup.chip(link.kind) if link.kind != "general" else None)
    header = markup.tag("header", markup.memory_link(link.id), *labels, markup.tag("span", span, class_="when"))
    return markup.tag("article", header, markup.tag("p", link.text, class_="text"))
