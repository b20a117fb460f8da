"""One memory: its text, its use, its history and its neighbours."""

from collections.abc import Sequence

import streamlit as st

from agent_memory.dashboard import cards, diagram, markup, times, told, widgets
from agent_memory.dashboard.cards import Card
from agent_memory.dashboard.views import documents, sessions
from agent_memory.memory.context import Context
from agent_memory.memory.curate import review
from agent_memory.operations import GET, RELATED, run
from agent_memory.schemas.memories import PastVersion, WholeMemory
from agent_memory.store.queries import memories, recalls
from agent_memory.store.queries.recalls import Recall

_PAGE_SIZE = 4


def show(ctx: Context) -> None:
    typed = widgets.text("Id", "id", placeholder="Such as 12", width=160)
    if not typed:
        markup.notice("Type a memory's id, or follow one from another page.")
        return
    if not (memory_id := widgets.number_in(typed.lower().strip("[]#").removeprefix("memory").strip())):
        markup.notice("An id is a whole number, such as 12. To find a memory by its words, use Search.", "warn")
        return
    memory = run(GET, ctx, {"ids": memory_id, "history": True}).memories[0]
    card = Card(**{name: value for name, value in memory if name in Card.model_fields and value is not None})
    markup.show(cards.draw(card, chars=None), markup.facts(_facts(memory)))
    if memory.document:
        documents.show_document(ctx, memory.id)
        return
    left, right = st.columns(2, gap="medium")
    with left:
        _history(ctx, memory)
        _use(ctx, memory.id)
        markup.heading("Change it")
        _commands(memory)
    with right:
        markup.heading("Neighbours")
        edges = {hit.id: hit.edge for hit in run(RELATED, ctx, {"id": memory.id}).results}
        around = [one.model_copy(update={"edge": edges[id_]}) for id_, one in cards.by_ids(ctx, edges).items()]
        widgets.paged(around, lambda page: cards.show(page, "No current memory is linked to this one."), _PAGE_SIZE)
    if around:
        diagram.draw([card, *around], [(memory.id, one.id, one.edge) for one in around if one.edge], memory.id)


def _facts(memory: WholeMemory) -> dict[str, object]:
    return {
        "Source": memory.source,
        "Session": memory.session
        and sessions.link_to(memory.project, memory.session, memory.session, memory.occurred_at),
        "Author": memory.author,
        "Trust": memory.trust,
        "Importance": f"{memory.importance:g}",
        "Stored": times.moment(memory.created_at),
        "Version": memory.version,
        "Confirmations": memory.confirmations,
        "Feedback": memory.feedback and f"{memory.feedback:+}",
        "Consolidated": "yes" if memory.consolidated else "no",
        "Entities": ", ".join(memory.entities or ()),
        "Topics": ", ".join(memory.topics or ()),
    }


def _history(ctx: Context, memory: WholeMemory) -> None:
    markup.heading("History")
    chain = (memory.versions or ())[::-1]
    with ctx.read() as tx:
        pairs = review.pairs_of(tx, memories.require(tx, memory.id))
    sides = {link.source_id: "earlier: this one may outdate it" for link in pairs}
    sides |= {link.target_id: "later: it may outdate this one" for link in pairs}
    in_chain = {memory.id, *(link.id for link in chain)}
    if rivals := cards.by_ids(ctx, [id_ for id_ in sides if id_ not in in_chain]):
        drawn = (cards.draw(card, markup.chip(sides[id_], "warn")) for id_, card in rivals.items())
        markup.show(*drawn, markup.tag("footer", markup.link("Settle it in Review", "review", project=memory.project)))
    if len(chain) < 2:
        if not rivals:
            markup.notice("It has not changed since it was stored.")
        return
    last = {link.id: link.version for link in sorted(chain, key=lambda link: link.version)}

    def draw(page: Sequence[PastVersion]) -> None:
        owners = cards.by_ids(ctx, {link.id for link in page})
        markup.show(*(_version(link, owners[link.id], link.version == last[link.id]) for link in page))

    widgets.paged(chain, draw, _PAGE_SIZE, "history-page")


def _version(link: PastVersion, owner: Card, is_last: bool) -> markup.Html:
    labels = [markup.chip(f"version {link.version}")]
    if link.valid_until:
        labels.append(markup.chip(f"until {times.moment(link.valid_until)}", "bad"))
    if is_last:
        return cards.draw(owner, *labels, None if owner.marks else markup.chip("current", "good"))
    past = {name: getattr(link, name) for name in ("id", "text", "kind", "tags", "files", "pinned")}
    same = {name: getattr(owner, name) for name in ("source", "project", "created_at", "trust")}
    card = Card(**past, **same, recall_when=link.recall_when or (), occurred_at=link.valid_from, state="superseded")
    return cards.draw(card, *labels, chars=None)


def _use(ctx: Context, memory_id: int) -> None:
    def fetch(limit: int, offset: int) -> list[Recall]:
        with ctx.read() as tx:
            return recalls.of_memory(tx, memory_id, limit, offset)

    def draw(page: Sequence[Recall]) -> None:
        if not page:
            markup.notice(f"It was not recalled in the last {recalls.MAX_AGE.days} days.")
            return
        rows = ((times.moment(one.at), _where(one), one.tokens[memory_id]) for one in page)
        markup.table(("When", "Recalled", "Tokens"), rows)

    markup.heading("Use")
    widgets.paged(fetch, draw, _PAGE_SIZE, "use-page")


def _where(recall: Recall) -> str:
    occasion = told.occasion(recall.moment, recall.action)
    return sessions.link_to(recall.project, recall.session, occasion, recall.at) if recall.session else occasion


def _commands(memory: WholeMemory) -> None:
    def offer(name: str, *options: str, example: str = "") -> None:
        markup.command(markup.command_line(name, memory.id, *options, project=memory.project, example=example))

    if memory.state == "invalidated":
        markup.notice("It was derived from text that has changed, so it cannot be restored.")
    elif memory.state:
        offer("forget", "--undo")
    else:
        if not memory.derived:
            offer("update", example="--old 'OLD TEXT' --new 'NEW TEXT'")
        offer("forget")
