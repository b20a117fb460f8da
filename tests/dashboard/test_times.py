from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from agent_memory.dashboard.times import moment
from agent_memory.store.queries import sessions
from agent_memory.store.queries.listing import memories_over_time
from tests.support.rules import captured


def test_without_a_browsers_zone_times_are_the_machines(time_zone):
    time_zone("PST8")
    evening = datetime(2026, 3, 3, 1, 30, tzinfo=UTC)
    assert (moment(evening), moment(evening.replace(hour=0, minute=0))) == ("2026-03-02 17:30", "2026-03-03")


@pytest.mark.both_backends
def test_days_end_at_midnight_in_winter_and_in_summer(api):
    for session, at in (("a", "01-10T07:50"), ("a", "07-10T06:50"), ("b", "07-10T06:55"), ("a", "07-10T07:10")):
        captured(api, f"Water the beds at {at}", session=session, at=f"2026-{at}Z")
    with api.ctx.read() as tx:
        days = [(day, key.session) for day, key in sessions.by_day(tx, "shop", None, ZoneInfo("America/Los_Angeles"))]
        assert days == [
            (date(2026, 7, 10), "a"),
            (date(2026, 7, 9), "b"),
            (date(2026, 7, 9), "a"),
            (date(2026, 1, 9), "a"),
        ]
        assert [(f"{at:%H:%M}", count) for at, count in memories_over_time(tx).items()] == [
            ("07:45", 1),
            ("06:45", 2),
            ("07:00", 1),
        ]
