"""The script that `agent-memory dashboard` hands to Streamlit, which imports it once and runs it for each page."""

import streamlit as st

from agent_memory.dashboard.access import MIDDLEWARE

if __name__ == "__main__":
    from agent_memory.dashboard.layout import render

    render()
else:
    app = st.App(__file__, middleware=MIDDLEWARE)
