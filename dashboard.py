"""Run the dashboard from a clone: `uv run python -m streamlit run dashboard.py`."""

import streamlit as st

import asyncio_noise
from agent_memory.dashboard.access import MIDDLEWARE

# Streamlit imports this file once, to find `app`, and then runs it for each page.
if __name__ == "__main__":
    from agent_memory.dashboard.layout import render

    render()
else:
    asyncio_noise.install()
    app = st.App(__file__, middleware=MIDDLEWARE)
