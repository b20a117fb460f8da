from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.dates import find_dates

# A Wednesday.
NOW = datetime(2025, 3, 12, 15, tzinfo=UTC)
pytestmark = pytest.mark.usefixtures("time_zone")


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("in May 2023", "2023-05-01", "2023-06-01"),
        ("on 7 July, 2023?", "2023-07-07", "2023-07-08"),
        ("Sept. 3rd 2021", "2021-09-03", "2021-09-04"),
        ("the 2024-02-29 outage", "2024-02-29", "2024-03-01"),
        ("during 2022.", "2022-01-01", "2023-01-01"),
        ("winter of 2022", "2022-12-01", "2023-03-01"),
        ("Q3 2024", "2024-07-01", "2024-10-01"),
        ("in February", "2025-02-01", "2025-03-01"),
        ("between August 11 and August 15 2023", "2023-08-11", "2023-08-16"),
        ("since January", "2025-01-01", "2025-03-12"),
        ("before May 2024", "1970-01-01", "2024-05-01"),
        ("before February", "1970-01-01", "2025-02-01"),
        ("until 2023", "1970-01-01", "2024-01-01"),
        ("after June 2024", "2024-07-01", "2025-03-12"),
        ("between March and May 2024", "2024-03-01", "2024-06-01"),
        ("from November to February 2024", "2023-11-01", "2024-03-01"),
        ("from March 2023 to May", "2023-03-01", "2023-06-01"),
        ("between 2021 and 2023", "2021-01-01", "2024-01-01"),
        ("at the end of 2024", "2024-01-01", "2025-01-01"),
        ("in 2024 deploys were slow", "2024-01-01", "2025-01-01"),
        ("yesterday", "2025-03-11", "2025-03-12"),
        ("last week", "2025-03-03", "2025-03-10"),
        ("last Wednesday", "2025-03-05", "2025-03-06"),
        ("two months ago", "2025-01-01", "2025-02-01"),
        ("in the last 3 days", "2025-03-09", "2025-03-12"),
        ("the last week of May 2023", "2023-05-01", "2023-06-01"),
    ],
)
def test_a_date_is_read_as_its_period(text, start, end):
    [phrase] = find_dates(text, NOW)
    assert (str(phrase.periods[-1].start.date()), str(phrase.periods[-1].end.date())) == (start, end)


@pytest.mark.parametrize(
    "text",
    [
        *("may I push?", "step 2 may be slow", "port 2022", "a buffer of 2048 bytes", "logs/2024-01-05", "v2024-01"),
        *("in 2000 requests", "a limit of 2000 requests", "batches of 2000", "after 2000 rows", "in 2020 ms"),
    ],
)
def test_what_only_looks_like_a_date_is_none(text):
    assert find_dates(text, NOW) == []


@given(st.lists(st.sampled_from(["31", "feb", "2023", "999", "years", "ago", "since", "to", "in", "2023-19", "last"])))
def test_any_jumble_of_dates_gives_periods_that_run_forwards(parts):
    assert all(period.start < period.end for found in find_dates(" ".join(parts), NOW) for period in found.periods)


def test_a_day_is_this_machines_also_when_the_clocks_change(time_zone):
    time_zone("PST8PDT,M3.2.0,M11.1.0")
    evening = datetime(2025, 3, 11, 0, 47, tzinfo=UTC)
    [today], [yesterday], [named] = (find_dates(text, evening) for text in ("today", "yesterday", "2025-03-10"))
    assert str(today.periods[0].start) == str(yesterday.periods[0].end) == "2025-03-10 07:00:00+00:00"
    assert str(yesterday.periods[0].start) == "2025-03-09 08:00:00+00:00"
    assert str(named.periods[0].start) == "2025-03-10 00:00:00+00:00"
