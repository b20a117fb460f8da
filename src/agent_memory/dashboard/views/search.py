"""Search, with its filters and the reason for each rank."""

from typing import Any, get_args

import streamlit as st

from agent_memory import limits
from agent_memory.dashboard import data, markup
from agent_memory.dashboard.data import guarded
from agent_memory.dashboard.widgets import paged
from agent_memory.memory.context import Context
from agent_memory.memory.recall.search import search
from agent_memory.records import TRUST_LEVELS, Kind
from agent_memory.schemas.search import SearchMode, SearchRequest


@guarded
def show(ctx: Context) -> None:
    query = st.text_input("Query", placeholder="A question, some words or an identifier", label_visibility="collapsed")
    request = SearchRequest.of(query=query, limit=limits.RESULTS, explain=True, **_filters())
    reply = search(ctx, request)
    if reply.degraded:
        markup.notice(f"Degraded: {reply.degraded}", "bad")
    if reply.weak:
        markup.notice("Weak: even the best hit may be off topic.", "accent")
    if reply.filtered and reply.results:
        markup.notice(f"Filters removed {reply.filtered:,} matches.")
    paged(
        f"search-{hash(request)}",
        lambda limit, offset: reply.results[offset : offset + limit],
        lambda hits: markup.cards(hits, reply.reason or "No memory matches."),
    )


def _filters() -> dict[str, Any]:
    projects = sorted(data.stats().by_project)
    with st.expander("Filters"):
        cells = (cell for _ in range(3) for cell in st.columns(4, vertical_alignment="bottom"))
        return {
            "project": next(cells).selectbox("Project", projects, None, placeholder="Any", accept_new_options=True),
            "kind": next(cells).selectbox("Kind", get_args(Kind), None, placeholder="Any"),
            "min_trust": next(cells).selectbox("Least trust", TRUST_LEVELS, None, placeholder="Any"),
            "mode": next(cells).selectbox("Mode", get_args(SearchMode)),
            "tags": next(cells).text_input("Tags", placeholder="Separated by commas"),
            "source": next(cells).text_input("Source", placeholder="repo, or repo@branch"),
            "session": next(cells).text_input("Session"),
            "include_inactive": next(cells).toggle("Include inactive"),
            "since": next(cells).date_input("Since", None, format="YYYY-MM-DD"),
            "until": next(cells).date_input("Until", None, format="YYYY-MM-DD"),
            "as_of": next(cells).date_input("As of", None, format="YYYY-MM-DD"),
        }
