from datetime import UTC, datetime

import pytest

from tests.support.transfer import Read


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-25 14:30",
        "2024-03-25t15:30:00+01:00",
        "25/03/2024 14:30",
        "3/25/2024 2:30 PM",
        "25.03.24 14:30:00",
        "2024/3/25 14:30",
        "March 25, 2024 2:30pm",
        "25-Mar-24 10:30 -0400",
        "25. März 2024, 14:30 Uhr",
        "25 de marzo de 2024 14:30",
        "25-mars-24 14:30",
        "45376.6041666667",
        "1711377000",
        "1711377000000",
    ],
)
def test_a_time_is_read_in_any_usual_spelling(write, spelling):
    [request] = Read(write("a.csv", f'text,date\r\nx,"{spelling}"\r\n')).requests
    assert request.occurred_at == datetime(2024, 3, 25, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "spelling",
    [
        "March 25",
        "March 2024",
        "14:30 UTC 01/02/2024",
        "Mon 01/02/2024",
        "2024-13-01",
        "2024-03-25 14.30",
        "Mar 25 2024 15:30 GMT+0100",
        "2024",
        "31/31/2024",
        "25 Mar 2024 14:30 CST",
        "1,71138E+09",
        "#VALUE!",
    ],
)
def test_a_time_that_would_take_a_guess_is_refused(write, spelling):
    assert repr(spelling) in Read(write("a.csv", f'text,date\r\nx,"{spelling}"\r\n')).rejected["line 2"]
