"""Run the dashboard from a clone: `uv run python -m streamlit run dashboard.py`."""

import asyncio_noise
from agent_memory.dashboard.layout import render

asyncio_noise.install()
render()
