import time
from datetime import UTC, date, datetime

import pytest

from agent_memory.dashboard.markup import moment
from agent_memory.store.queries.listing import memories_by_day


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs time.tzset")
def test_times_and_days_are_the_machines(api, monkeypatch, cleanup):
    cleanup.callback(time.tzset)
    cleanup.enter_context(monkeypatch.context()).setenv("TZ", "PST8")
    time.tzset()
    evening = datetime(2026, 3, 3, 1, 30, tzinfo=UTC)
    api.ingest_memory("The release went out.", occurred_at=evening)
    assert (moment(evening), moment(evening.replace(hour=0, minute=0))) == ("2026-03-02 17:30", "2026-03-03")
    with api.ctx.read() as tx:
        assert memories_by_day(tx) == {date(2026, 3, 2): 1}
