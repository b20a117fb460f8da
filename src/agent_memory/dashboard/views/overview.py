"""The store at a glance."""

from datetime import timedelta
from itertools import accumulate

import streamlit as st

from agent_memory.dashboard import data, widgets
from agent_memory.dashboard.data import live
from agent_memory.memory.context import Context

_ACCENT = "#6b76e8"


@live
def show(ctx: Context) -> None:
    stats = data.stats()
    widgets.tiles(
        {
            "Memories": stats.total_memories,
            "Unconsolidated": stats.unconsolidated,
            "Insights": stats.consolidations,
            "Documents": stats.documents,
            "Pending jobs": stats.pending,
        }
    )
    if stats.total_memories:
        st.subheader("Growth", anchor=False)
        _growth_chart(stats.total_memories)
    recent, consolidations = st.columns([3, 2], gap="medium")
    with recent:
        st.subheader("Recent memories", anchor=False)
        widgets.last_stored(ctx, "note", "Nothing is stored yet. Memories appear here as your agent saves them.")
    with consolidations:
        st.subheader("Consolidation history", anchor=False)
        widgets.last_stored(ctx, "insight", "Nothing has been consolidated yet.", size=5)


def _growth_chart(total: int) -> None:
    if not (by_day := data.growth(total)):
        return
    first = min(by_day)
    # A start at zero gives a single day a slope.
    days = [first - timedelta(days=min(1, first.toordinal() - 1)), *by_day]
    points = [
        {"day": day.isoformat(), "memories": count}
        for day, count in zip(days, accumulate(by_day.values(), initial=0), strict=True)
    ]
    when = {"field": "day", "type": "temporal", "timeUnit": "utcyearmonthdate", "title": None}
    st.vega_lite_chart(
        {
            "data": {"values": points},
            "height": 170,
            "mark": {"type": "area", "color": _ACCENT, "opacity": 0.25, "line": {"color": _ACCENT}, "tooltip": True},
            "encoding": {"x": when, "y": {"field": "memories", "type": "quantitative", "title": None}},
        }
    )
