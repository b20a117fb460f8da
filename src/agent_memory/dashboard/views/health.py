"""Whether the provider answers, and what work is waiting or has failed."""

import streamlit as st

from agent_memory.dashboard import data, markup, model_panel, widgets
from agent_memory.dashboard.data import live
from agent_memory.memory.context import Context
from agent_memory.schemas.base import megabytes


@live
def show(ctx: Context) -> None:
    status = data.status()
    widgets.tiles(
        {
            "Pending jobs": status.pending,
            "Waiting for a model": status.awaiting_model or 0,
            "Set aside": status.parked or 0,
            "Passages to embed": status.unembedded,
        }
    )
    for warning in status.warnings:
        markup.notice(warning, "bad")
    st.subheader("Store", anchor=False)
    store = {
        "Location": status.store,
        "Size": megabytes(status.size_bytes),
        "Format": status.format,
        "Last backup": markup.moment(status.last_backup) if status.last_backup else "none",
        "Embedder": status.embedding_model,
        "Release": status.version,
    }
    markup.show(markup.facts(store))
    if status.parked_jobs:
        st.subheader("Jobs set aside", anchor=False)
        rows = ((markup.memory_link(job.memory), job.kind, job.attempts, job.error) for job in status.parked_jobs)
        markup.table(("Memory", "Job", "Attempts", "Last error"), rows)
    if status.inbox_problems:
        st.subheader("Inbox", anchor=False)
        markup.table(
            ("File", "State", "Why"), ((file.path, file.status, file.reason) for file in status.inbox_problems)
        )
    st.subheader("Provider", anchor=False)
    model_panel.show_status(ctx.chooser.current())
