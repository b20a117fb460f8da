"""The dashboard's read-only connection to the store, and its cached counts."""

from collections.abc import Callable
from datetime import date
from functools import wraps

import streamlit as st

from agent_memory.app import SERVER_EMBEDDER_WAIT, App
from agent_memory.config import load_settings
from agent_memory.dashboard import markup
from agent_memory.errors import AgentMemoryError, NoStoreError
from agent_memory.memory.admin.status import memory_stats
from agent_memory.memory.admin.status import status as store_status
from agent_memory.memory.context import Context
from agent_memory.schemas.admin import StatsReply, StatsRequest, StatusReply
from agent_memory.store.queries import listing

REFRESH_SECONDS = 15
_CACHE_SECONDS = REFRESH_SECONDS - 5


@st.cache_resource(show_spinner=False)
def context() -> Context:
    return App(load_settings(), read_only=True, embedder_wait=SERVER_EMBEDDER_WAIT).context


def guarded(section: Callable[[Context], None]) -> Callable[[], None]:
    """Show why a section cannot be drawn, in its place."""

    @wraps(section)
    def draw() -> None:
        try:
            section(context())
        except NoStoreError as error:
            markup.notice(f"Waiting for the store. {error}")
        except AgentMemoryError as error:
            markup.notice(str(error), "bad")

    return draw


def live(section: Callable[[Context], None]) -> Callable[[], None]:
    """Redraw a section by itself now and then, leaving alone whatever is being typed elsewhere."""
    return st.fragment(guarded(section), run_every=REFRESH_SECONDS)


@st.cache_resource(ttl=_CACHE_SECONDS, show_spinner=False)
def stats() -> StatsReply:
    return memory_stats(context(), StatsRequest.of())


@st.cache_resource(ttl=_CACHE_SECONDS, show_spinner=False)
def status() -> StatusReply:
    return store_status(context())


@st.cache_resource(max_entries=1, show_spinner=False)
def growth(total: int) -> dict[date, int]:
    """Counted again only when the total has changed."""
    with context().read() as tx:
        return listing.notes_by_day(tx)
