"""What the memory did this week and before, what waits for review, and what is stored."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import streamlit as st

from agent_memory.dashboard import background, cards, markup, times, told, widgets
from agent_memory.dashboard.data import context
from agent_memory.dashboard.views import review
from agent_memory.memory.context import Context
from agent_memory.memory.sessions.stalled import stalled_projects
from agent_memory.records import WRITTEN_ROLES, now
from agent_memory.schemas.base import join_sentences, pluralize
from agent_memory.store import Tx
from agent_memory.store.queries import listing, recalls, sessions

_ACCENT = "#6b76e8"
_WEEKS = 8
_SHOWN = 3
_PAGE_SIZE = 5
_PREVIEW_CHARS = 240
_DATE_TICKS = 4
_COUNT_AXIS = {"type": "quantitative", "title": None, "axis": {"tickMinStep": 1, "format": ",d"}}
_LEGEND = {"orient": "bottom", "columns": 2, "labelLimit": 220}


class _Week(NamedTuple):
    start: datetime
    use: recalls.Use
    turns: int

    @property
    def figures(self) -> dict[str, int]:
        return {
            "Recalls this week": sum(self.use.recalls.values()),
            "Sessions served": self.use.sessions,
            "Tokens, with briefs": self.use.tokens,
            "Turns captured": self.turns,
        }


def show(ctx: Context) -> None:
    with ctx.read() as tx:
        counts, weeks = listing.count_memories(tx, None), _weeks(tx)
        most_used, last_captured = recalls.most_used(tx, weeks[0].start, _SHOWN), sessions.last_captured(tx, None)
    if not (total := counts.by_project.total()) and not counts.documents:
        markup.empty("No memory is current." if counts.inactive else "Nothing is stored yet.", *markup.FIRST_COMMANDS)
        return
    with st.container(gap=None):
        checked, rivals = background.latest(review.find_stale, None), background.latest(review.find_rivals, None)
        _warn_of_stalled_capture(background.latest(stalled_projects) or {})
    # Each stale memory, and the earlier note of each pair of rivals.
    waiting = None
    if checked and rivals is not None:
        waiting = list(dict.fromkeys((*(one.id for one in checked.stale), *(link.source_id for link in rivals))))
    to_review = markup.link("…" if waiting is None else f"{len(waiting):,}", "review")
    markup.tiles(_compared(weeks) | {"Memories to review": to_review})
    captured = f"The last turn was captured on {times.moment(last_captured)}." if last_captured else None
    markup.show(markup.aside(join_sentences("A week is seven days, and this one ends today.", captured)))
    left, right = st.columns(2, gap="medium")
    with left:
        markup.heading("Recalls by week")
        _use_chart(weeks)
    with right:
        markup.heading("Growth")
        _growth_chart(_growth(total, str(times.zone())))
    left, right = st.columns(2, gap="medium")
    with left:
        _most_used(ctx, most_used)
    with right:
        _to_review(ctx, waiting)
        if checked:
            review.show_unchecked(checked)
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


def _weeks(tx: Tx) -> list[_Week]:
    """This one first. An earlier one is left out if the record has lost a part of it."""
    tomorrow, whole_since = times.local(now()).date() + timedelta(days=1), recalls.whole_since(tx)
    bounds = [times.on(tomorrow - timedelta(weeks=ago)) for ago in range(_WEEKS + 1)]
    return [
        _Week(start, recalls.use_between(tx, start, end), sessions.count_turns(tx, start, end))
        for end, start in pairwise(bounds)
        if end == bounds[0] or not whole_since or start >= whole_since
    ]


def _compared(weeks: Sequence[_Week]) -> dict[str, object]:
    this, *earlier = (week.figures for week in weeks)
    before = {
        name: markup.tag("small", f"{count:,} the week before") for week in earlier[:1] for name, count in week.items()
    }
    return {name: markup.tag("span", f"{count:,}", before.get(name)) for name, count in this.items()}


def _warn_of_stalled_capture(last_captured: Mapping[str, datetime]) -> None:
    for project, at in last_captured.items():
        markup.notice(
            f"Capture has stopped in {project}: it has turns after {times.moment(at)} that were not captured.", "bad"
        )
    if last_captured:
        markup.show(markup.aside("To find the cause and catch up, run in its repository:"))
        markup.command("agent-memory doctor", "agent-memory learn")


def _most_used(ctx: Context, counts: dict[int, int]) -> None:
    markup.heading("Most used this week")
    if not counts:
        advice = (
            "No current memory was recalled this week, apart from briefs. To check a repository's hooks, run there:"
        )
        markup.empty(advice, "agent-memory doctor")
        return
    markup.show(
        *(
            cards.draw(card, markup.chip(pluralize(counts[id_], "recall"), "accent"), chars=_PREVIEW_CHARS)
            for id_, card in cards.by_ids(ctx, counts).items()
        )
    )


def _to_review(ctx: Context, waiting: Sequence[int] | None) -> None:
    markup.heading("Waiting for review")
    if waiting is None:
        markup.notice("Checking the memories against their checkouts…")
    elif not waiting:
        markup.notice("No stale or conflicting memories were found.", "good")
    else:
        first = cards.by_ids(ctx, waiting[:_SHOWN]).values()
        more = markup.tag("footer", markup.link(f"Review all {len(waiting):,}", "review"))
        markup.show(*(cards.draw(card, chars=_PREVIEW_CHARS) for card in first), more)


def _use_chart(weeks: Sequence[_Week]) -> None:
    starts = [f"{week.start:%b} {week.start.day}" for week in weeks]
    points = [
        {"week from": start, "occasion": told.occasion(moment), "recalls": count}
        for start, week in zip(starts, weeks, strict=True)
        for moment, count in week.use.recalls.items()
    ]
    _chart(
        points,
        {"type": "bar"},
        x={"field": "week from", "scale": {"domain": starts[::-1]}, "axis": {"labelAngle": 0}, "title": None},
        y={"field": "recalls"} | _COUNT_AXIS,
        color={"field": "occasion", "title": None, "scale": {"scheme": "tableau10"}, "legend": _LEGEND},
    )


@st.cache_resource(max_entries=1, show_spinner=False)
def _growth(total: int, zone: str) -> Counter[date]:
    """By day. Counted again only when the total or the zone has changed."""
    by_day: Counter[date] = Counter()
    with context().read() as tx:
        for at, count in listing.memories_over_time(tx).items():
            by_day[times.local(at).date()] += count
    return by_day


def _growth_chart(by_day: Mapping[date, int]) -> None:
    first = min(by_day, default=times.local(now()).date())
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
    st.vega_lite_chart({"data": {"values": points}, "mark": mark | {"tooltip": True}, "encoding": encoding}, height=240)
