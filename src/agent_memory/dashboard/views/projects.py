"""Each project, and what it holds."""

from collections.abc import Sequence

import streamlit as st

from agent_memory.dashboard import data, markup, widgets
from agent_memory.dashboard.data import live
from agent_memory.dashboard.widgets import paged
from agent_memory.memory.context import Context
from agent_memory.schemas.fields import project_key


@live
def show(ctx: Context) -> None:
    stats = data.stats()
    counts = list(stats.by_project.items())
    if not counts:
        markup.notice("No project has a memory yet.")
        return

    def draw(page: Sequence[tuple[str, int]]) -> None:
        rows = ((name, count, f"{count / stats.total_memories:.0%}") for name, count in page)
        markup.table(("Project", "Memories", "Share"), rows)

    paged("projects", lambda limit, offset: counts[offset : offset + limit], draw)
    chosen = st.selectbox("Recent memories of", sorted(stats.by_project), key="project")
    widgets.last_stored(ctx, "note", "It has none now.", project_key(chosen))
