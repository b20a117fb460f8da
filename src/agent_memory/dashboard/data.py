"""The dashboard's read-only connection to the store, and the redrawing of a page from it."""

from collections.abc import Callable

import streamlit as st

from agent_memory.app import SERVER_EMBEDDER_WAIT, App
from agent_memory.config import load_settings
from agent_memory.dashboard import markup
from agent_memory.errors import AgentMemoryError, NoStoreError
from agent_memory.memory.context import Context

REFRESH_SECONDS = 15
# In the session's state: whether the page or its URL is new since the last drawing.
HAS_ARRIVED = "has-arrived"


@st.cache_resource(show_spinner=False)
def context() -> Context:
    return App(load_settings(), read_only=True, embedder_wait=SERVER_EMBEDDER_WAIT).context


def live(page: Callable[[Context], None]) -> Callable[[], None]:
    """Redraw a page now and then, leaving alone whatever is being typed. If it cannot be drawn, show why."""

    @st.fragment(run_every=REFRESH_SECONDS)
    def draw() -> None:
        place = (page.__module__, st.query_params.to_dict())
        st.session_state[HAS_ARRIVED] = st.session_state.get("drawn-at") != place
        try:
            page(context())
        except NoStoreError as error:
            markup.empty(f"Waiting for the store. {error}", *markup.FIRST_COMMANDS)
        except AgentMemoryError as error:
            markup.notice(str(error), "bad")
        # Last, since Streamlit breaks off a run when the next one is due.
        st.session_state["drawn-at"] = place

    return draw
