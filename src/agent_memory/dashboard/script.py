"""The script that `agent-memory dashboard` hands to Streamlit."""

from agent_memory.dashboard.layout import render

render()
