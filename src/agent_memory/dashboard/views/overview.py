"""What the memory did this week, what waits for review, and what is stored."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from itertools import accumulate
from typing import Any

import streamlit as st

from agent_memory.dashboard import background, cards, markup, widgets
from agent_memory.dashboard.data import context
from agent_memory.dashboard.views import review
from agent_memory.dashboard.views.sessions import MOMENTS
from agent_memory.memory.context import Context
from agent_memory.records import WRITTEN_ROLES, now
from agent_memory.schemas.base import pluralize
from agent_memory.store.queries import listing, recalls
from agent_memory.store.queries.recalls import DailyUse

_ACCENT = "#6b76e8"
_DAYS = 7
_SHOWN = 3
_PAGE_SIZE = 5
_PREVIEW_CHARS = 240
_DATE_TICKS = 4
_COUNT_AXIS = {"type": "quantitative", "title": None, "axis": {"tickMinStep": 1, "format": ",d"}}


def show(ctx: Context) -> None:
    days = [now().astimezone().date() - timedelta(days=ago) for ago in reversed(range(_DAYS))]
    since = datetime.combine(days[0], time.min).astimezone()
    with ctx.read() as tx:
        counts = listing.count_memories(tx, None)
        use, sessions = recalls.by_day(tx, since), recalls.count_sessions(tx, since)
        most_used = recalls.most_used(tx, since, _SHOWN)
    if not (total := counts.by_project.total()) and not counts.documents:
        markup.empty("Nothing is stored yet.", *markup.FIRST_COMMANDS)
        return
    with st.container(gap=None):
        checked, rivals = background.latest(review.find_stale, None), background.latest(review.find_rivals, None)
    # The id of each stale memory, and of the earlier note of each pair of rivals.
    waiting = None
    if checked and rivals is not None:
        waiting = [change.id for change in checked.stale] + [link.source_id for link in rivals]
    uses = [one for one in use if one.moment != "title"]
    markup.tiles(
        {
            "Recalls this week": sum(one.recalled for one in uses),
            "Sessions served": markup.link(f"{sessions:,}", "sessions"),
            "Tokens recalled": sum(one.tokens for one in use),
            "To review": markup.link("…" if waiting is None else f"{len(waiting):,}", "review"),
        }
    )
    left, right = st.columns(2, gap="medium")
    with left:
        _most_used(ctx, most_used)
    with right:
        _to_review(ctx, waiting)
        if checked:
            review.show_unchecked(checked)
    left, right = st.columns(2, gap="medium")
    with left:
        markup.heading("Recalls by day")
        _use_chart(days, uses)
    with right:
        markup.heading("Growth")
        _growth_chart(_growth(total))
    stored = {"Memories": total, "Unconsolidated": counts.unconsolidated, "Insights": counts.insights}
    markup.tiles(stored | {"Documents": counts.documents})
    left, right = st.columns(2, gap="medium")
    with left:
        markup.heading("Recent memories")
        recent = widgets.newest(ctx, WRITTEN_ROLES, None)
        widgets.paged(recent, lambda page: cards.show(page, "None yet.", *markup.FIRST_COMMANDS), _PAGE_SIZE)
    with right:
        markup.heading("Consolidation history")
        widgets.paged(
            widgets.newest(ctx, ("insight",), None),
            lambda page: cards.show(page, "Nothing has been consolidated yet.", "agent-memory consolidate"),
            _PAGE_SIZE,
            "insights-page",
        )


def _most_used(ctx: Context, times: dict[int, int]) -> None:
    markup.heading("Most used this week")
    if not times:
        markup.empty("Nothing was recalled this week. To check a repository's hooks, run there:", "agent-memory doctor")
        return
    markup.show(
        *(
            cards.draw(card, markup.chip(pluralize(times[id_], "recall"), "accent"), chars=_PREVIEW_CHARS)
            for id_, card in cards.by_ids(ctx, times).items()
        )
    )


def _to_review(ctx: Context, waiting: Sequence[int] | None) -> None:
    markup.heading("Waiting for review")
    if waiting is None:
        markup.notice("Checking the memories against their checkouts…")
    elif not waiting:
        markup.notice("No stale or conflicting memories were found.", "good")
    else:
        first = cards.by_ids(ctx, list(dict.fromkeys(waiting))[:_SHOWN]).values()
        more = markup.tag("footer", markup.link(f"Review all {len(waiting):,}", "review"))
        markup.show(*(cards.draw(card, chars=_PREVIEW_CHARS) for card in first), more)


def _use_chart(days: Sequence[date], uses: Sequence[DailyUse]) -> None:
    points = [{"day": f"{one.day:%a}", "moment": MOMENTS[one.moment], "recalls": one.recalled} for one in uses]
    week = {"scale": {"domain": [f"{day:%a}" for day in days]}, "axis": {"labelAngle": 0}, "title": None}
    _chart(
        points,
        {"type": "bar"},
        x={"field": "day", "type": "ordinal"} | week,
        y={"field": "recalls"} | _COUNT_AXIS,
        color={"field": "moment", "type": "nominal", "title": None, "scale": {"scheme": "tableau10"}},
    )


@st.cache_resource(max_entries=1, show_spinner=False)
def _growth(total: int) -> dict[date, int]:
    """Counted again only when the total has changed."""
    with context().read() as tx:
        return listing.memories_by_day(tx)


def _growth_chart(by_day: dict[date, int]) -> None:
    first = min(by_day, default=now().astimezone().date())
    # A start at zero gives a single day a slope.
    days = [first - timedelta(days=min(1, first.toordinal() - 1)), *by_day]
    points = [
        {"day": day.isoformat(), "memories": count}
        for day, count in zip(days, accumulate(by_day.values(), initial=0), strict=True)
    ]
    # More ticks than days would show a date twice.
    axis = {"tickCount": min((days[-1] - days[0]).days, _DATE_TICKS)}
    _chart(
        points,
        {"type": "area", "color": _ACCENT, "opacity": 0.25, "line": {"color": _ACCENT}},
        x={"field": "day", "type": "temporal", "timeUnit": "utcyearmonthdate", "title": None, "axis": axis},
        y={"field": "memories"} | _COUNT_AXIS,
    )


def _chart(points: list[dict[str, Any]], mark: dict[str, Any], **encoding: dict[str, Any]) -> None:
    st.vega_lite_chart({"data": {"values": points}, "mark": mark | {"tooltip": True}, "encoding": encoding}, height=190)
