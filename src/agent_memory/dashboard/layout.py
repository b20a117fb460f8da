"""What every page has: the navigation, the styles and the model panel."""

from importlib import resources

import streamlit as st

from agent_memory.dashboard import markup, model_panel
from agent_memory.dashboard.data import context, live
from agent_memory.dashboard.views import (
    documents,
    files,
    graph,
    health,
    insights,
    memory,
    overview,
    projects,
    review,
    rules,
    search,
    sessions,
)
from agent_memory.errors import ConfigError

# Streamlit would fetch an emoji or a Material icon from a CDN to show it in the tab.
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#4f5bd5"/>'
    '<path d="M10 21l6-11 6 11z" fill="none" stroke="#fff" stroke-width="2"/><g fill="#fff">'
    '<circle cx="10" cy="21" r="3"/><circle cx="16" cy="10" r="3"/><circle cx="22" cy="21" r="3"/></g></svg>'
)
_SIDEBAR_PIXELS = 240
_PAGES = (
    ("Overview", "space_dashboard", overview.show),
    ("Sessions", "history", sessions.show),
    ("Rules", "gavel", rules.show),
    ("Review", "rule", review.show),
    ("Files", "account_tree", files.show),
    ("Search", "search", search.show),
    ("Memory", "article", memory.show),
    ("Graph", "hub", graph.show),
    ("Projects", "folder", projects.show),
    ("Documents", "description", documents.show),
    ("Insights", "lightbulb", insights.show),
    ("Health", "monitor_heart", health.show),
)


def render() -> None:
    st.set_page_config(page_title="agent-memory", page_icon=_ICON, layout="wide", initial_sidebar_state=_SIDEBAR_PIXELS)
    st.logo(_ICON)
    st.html(f"<style>{_resource('style.css')}</style>")
    st.html(f"<script>{_resource('links.js')}</script>", unsafe_allow_javascript=True)
    pages = [
        st.Page(live(show), title=title, icon=f":material/{icon}:", url_path=title.lower())
        for title, icon, show in _PAGES
    ]
    page = st.navigation(pages, expanded=True)
    try:
        ctx = context()
    except ConfigError as error:
        markup.notice(str(error), "bad")
        return
    st.title(page.title, anchor=False)
    page.run()
    with st.sidebar:
        model_panel.show(ctx)


def _resource(name: str) -> str:
    return resources.files("agent_memory.dashboard").joinpath(name).read_text(encoding="utf-8")
