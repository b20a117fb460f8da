"""Search, with its filters and the reason for each rank."""

from collections.abc import Sequence
from datetime import time
from functools import partial
from typing import Any, get_args

import streamlit as st

from agent_memory import limits, operations
from agent_memory.dashboard import cards, markup, widgets
from agent_memory.memory.context import Context
from agent_memory.memory.recall import stale
from agent_memory.memory.recall.hits import to_hits, with_newer
from agent_memory.records import TRUST_LEVELS, Kind
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.search import SearchMode, SearchReply, SearchRequest
from agent_memory.store.filters import Filters
from agent_memory.store.queries import candidates

# Room for every hit: a reader pays nothing for tokens.
_MAX_TOKENS = 1_000_000
_WIDTH = 170
_FILTERS = ("kind", "min_trust", "tags", "source", "session", "include_inactive", "since", "until", "as_of")


def show(ctx: Context) -> None:
    with st.container(horizontal=True):
        query = widgets.text("Query", "query", placeholder="A question, some words or an identifier")
        project = widgets.choose_project(ctx)
    options = {"limit": limits.RESULTS, "max_tokens": _MAX_TOKENS, "explain": True}
    request = SearchRequest.of(query=query, project=project, **options, **_filters())
    if not query:
        widgets.paged(partial(_newest, ctx, request), lambda hits: _draw(ctx, hits, request))
        return
    reply = _search(ctx, request)
    if reply.degraded:
        markup.notice(f"Degraded: {reply.degraded}", "bad")
    if reply.weak:
        markup.notice("Weak: even the best hit may be off topic.", "warn")
    if reply.hint:
        markup.notice(reply.hint)
    if reply.filtered and reply.results:
        markup.notice(f"Filters removed {reply.filtered:,} matches.")
    if len(reply.results) == limits.RESULTS and not reply.weak:
        markup.notice(f"These are the best {limits.RESULTS} hits. Add words or a filter to find others.")
    if not reply.results:
        markup.notice(reply.reason or "No memory matches.")
        return
    shown = widgets.paged(reply.results, lambda hits: _draw(ctx, hits, request))
    used = {name for hit in shown for name in hit.signals or ()}
    markup.heading("What the signals mean")
    meanings = {name.replace("_", " "): meaning for name, meaning in cards.SIGNALS.items() if name in used}
    markup.show(markup.aside("A hit's score is the sum of its signals."), markup.facts(meanings))


def _search(ctx: Context, request: SearchRequest) -> SearchReply:
    return operations.run(operations.SEARCH, ctx, request.model_dump(exclude_unset=True))


def _newest(ctx: Context, request: SearchRequest, limit: int, offset: int) -> list[Hit]:
    """What a search without a query lists, but with no limit on paging."""
    filters = Filters(project=request.project, **{name: getattr(request, name) for name in _FILTERS})
    with ctx.read() as tx:
        ids = candidates.latest(tx, candidates.visible(tx.access, filters), offset + limit)[offset:]
        hits = to_hits(tx, {passage_id: {} for passage_id in ids}, request.as_of)
        return hits if request.as_of else stale.checked(ctx, tx, with_newer(tx, hits))


def _draw(ctx: Context, hits: Sequence[Hit], request: SearchRequest) -> None:
    if not hits:
        markup.notice(_search(ctx, request).reason or "No memory matches.")
        return
    with ctx.read() as tx:
        markup.show(*map(cards.draw, cards.of_hits(tx, hits)))


def _filters() -> dict[str, Any]:
    # Open where a link has set one, since a filter that is not seen looks like missing memories.
    is_open = st.session_state.setdefault("filters-open", False) or any(name in st.query_params for name in _FILTERS)
    st.session_state["filters-open"] = is_open
    with st.expander("Filters", expanded=is_open), st.container(horizontal=True, vertical_alignment="bottom"):
        return {
            "kind": widgets.choice("Kind", "kind", get_args(Kind), placeholder="Any", width=_WIDTH),
            "min_trust": widgets.choice("Minimum trust", "min_trust", TRUST_LEVELS, placeholder="Any", width=_WIDTH),
            "mode": widgets.choice("Mode", "mode", get_args(SearchMode), placeholder="hybrid", width=_WIDTH),
            "tags": widgets.text("Tags", "tags", placeholder="Separated by commas", width=_WIDTH),
            "source": widgets.text("Source", "source", placeholder="repo, or repo@branch", width=_WIDTH),
            "session": widgets.text("Session", "session", width=_WIDTH),
            "since": widgets.day("Since", "since", at=time.min, width=_WIDTH),
            "until": widgets.day("Until", "until", width=_WIDTH),
            "as_of": widgets.day("As of", "as_of", width=_WIDTH),
            "include_inactive": widgets.switch("Include inactive", "include_inactive"),
        }
