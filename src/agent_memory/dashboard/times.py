"""Days and times as the user has them."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import streamlit as st

# A browser that hides its zone claims one of these.
_UNTOLD = (None, "UTC", "Etc/UTC", "Atlantic/Reykjavik")


def zone() -> tzinfo | None:
    """The browser's, since a container or a remote machine is often in another. None is the machine's."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return None if (name := st.context.timezone) in _UNTOLD else ZoneInfo(str(name))
    return None


def local(value: datetime) -> datetime:
    # Windows has no local time before 1970.
    with suppress(OverflowError, OSError, ValueError):
        return value.astimezone(zone())
    return value


def on(day: date, at: time = time.min) -> datetime:
    return local(datetime.combine(day, at, zone()))


def moment(value: datetime) -> str:
    """A date that was given without a time is stored as midnight UTC, and is shown alone."""
    if (universal := value.astimezone(UTC)).time() == time.min:
        return str(universal.date())
    return local(value).replace(tzinfo=None).isoformat(" ", "minutes")
