"""Dates and times as programs, spreadsheets and people write them. A time without a zone is in UTC."""

# dateutil takes naive defaults, and `_utc_offset` then sets the zone.
# ruff: noqa: DTZ001, DTZ007, DTZ901
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

from dateutil import parser

from agent_memory.formats.entries import short_repr
from agent_memory.schemas.transfer import DateOrder

_MAX_CHARS = 80
_NUMBER = re.compile(r"\d+([.,]\d+)?", re.ASCII)
_NUMERIC_DATE = re.compile(r"(?:[a-z]{3,9},? )?(\d{1,4}([/.-]) ?\d\d?\2 ?\d{1,4})(?![\d:])[T, ]*(.*)", re.IGNORECASE)
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)")
_FORMATS: dict[DateOrder, str] = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%Y/%m/%d"}
# dateutil would silently misread the sign in "GMT+0200", and a time written as 14.30.
_MISREAD = re.compile(r"(?:GMT|UTC)[+-]\d|(?<![\d:.])\d\d?\.\d\d(?![\d.])", re.IGNORECASE)
_EPOCH, _SPREADSHEET_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1899, 12, 30, tzinfo=UTC)
# A spreadsheet's day numbers for 1954 to 2119, and epoch seconds for 1973 to 2286. They do not overlap.
_SPREADSHEET_DAYS, _EPOCH_SECONDS = range(20_000, 80_000), range(10**8, 10**10)
_MONTHS = (
    "jan january januar janvier janv enero ene",
    "feb february februar février févr febrero",
    "mar march märz mär mrz mars marzo",
    "apr april avril avr abril abr",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juillet juil julio",
    "aug august août agosto ago",
    "sep sept september septembre septiembre",
    "oct october oktober okt octobre octubre",
    "nov november novembre noviembre",
    "dec december dezember dez décembre déc diciembre dic",
)


class _Words(parser.parserinfo):
    """English, German, French and Spanish."""

    MONTHS = [tuple(names.split()) for names in _MONTHS]  # type: ignore[misc]
    JUMP = [*parser.parserinfo.JUMP, "de"]


_WORDS = _Words()


class DateParser:
    """Parses the times of one file. 01/02/2024 is refused unless `order` or the file's other dates settle it."""

    def __init__(self, order: DateOrder | None = None, all_times: Callable[[], Iterable[object]] = tuple) -> None:
        self._order = order
        self._all_times = all_times

    def parse(self, value: object) -> datetime:
        """Raises ValueError with a message for the user."""
        text = _as_text(value)
        # What programs write. dateutil reads it the same, in a hundred times as long.
        with suppress(ValueError, ArithmeticError):
            if _RFC_3339.fullmatch(text):
                return datetime.fromisoformat(text).astimezone(UTC)
        numeric = _NUMERIC_DATE.fullmatch(text)
        day = self._day(numeric) if numeric else None
        with suppress(ValueError, ArithmeticError):
            if not numeric:
                return _from_number(text) if _NUMBER.fullmatch(text) else _from_words(text)
            if day:
                return _at_time(day, numeric[3])
        raise ValueError(f"{short_repr(value)} is not a known time format. Write 2026-03-01 or 2026-03-01T09:30:00Z.")

    def _day(self, numeric: re.Match[str]) -> date | None:
        days = _possible_days(numeric, self._order)
        if len(set(days.values())) > 1:
            days = {order: day for order, day in days.items() if order in self._orders_that_fit} or days
        if len(set(days.values())) > 1:
            options = " or ".join(f"--date-order {order} for {day}" for order, day in days.items())
            raise ValueError(f"{short_repr(numeric[0])} is ambiguous. Import again with {options}.")
        return next(iter(days.values()), None)

    @cached_property
    def _orders_that_fit(self) -> set[DateOrder]:
        fitting = set(_FORMATS)
        for value in self._all_times():
            if (numeric := _NUMERIC_DATE.fullmatch(_as_text(value))) and not numeric[1][:4].isdecimal():
                fitting &= set(_possible_days(numeric, None)) or fitting
        return fitting


def _as_text(value: object) -> str:
    text = (
        unicodedata.normalize("NFKC", str(value)).strip(" \t\n'") if isinstance(value, str | int | float | date) else ""
    )
    return text if len(text) <= _MAX_CHARS else ""


def _possible_days(numeric: re.Match[str], order: DateOrder | None) -> dict[DateOrder, date]:
    separator = numeric[2]
    text, days = numeric[1].replace(" ", "").replace(separator, "/"), {}
    # A two-digit year comes first only with dashes, and with dots the day comes first.
    usual: list[DateOrder] = ["dmy"] if separator == "." else ["dmy", "mdy"] if separator == "/" else [*_FORMATS]
    candidates: list[DateOrder] = ["ymd"] if text[:4].isdecimal() else [order] if order else usual
    for candidate in candidates:
        for year in ("%Y", "%y"):
            with suppress(ValueError):
                days[candidate] = datetime.strptime(text, _FORMATS[candidate].replace("%Y", year)).date()
    return days


def _from_number(text: str) -> datetime:
    if text.isdecimal() and len(text) == 8:
        return datetime.fromisoformat(text).replace(tzinfo=UTC)
    number = float(text.replace(",", "."))
    if int(number) in _SPREADSHEET_DAYS:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for seconds in (number, number / 1000):
        if int(seconds) in _EPOCH_SECONDS:
            return _EPOCH + timedelta(seconds=seconds)
    raise ValueError


def _at_time(day: date, time: str) -> datetime:
    moment = _parse(f"{day} {time}", datetime.min)
    if moment.date() != day:
        raise ValueError
    return moment.astimezone(UTC)


def _from_words(text: str) -> datetime:
    # dateutil silently fills in a missing year, month or day. Two different defaults reveal that.
    moment, other = (_parse(text, default) for default in (datetime(2000, 1, 1), datetime(2004, 3, 3)))
    # Without a month's name it would also guess the order of day and month.
    is_clear = re.match(r"\d{8}T", text) or any(map(_WORDS.month, re.findall(r"[^\W\d]+", text)))
    if moment != other or not is_clear:
        raise ValueError
    return moment.astimezone(UTC)


def _parse(text: str, default: datetime) -> datetime:
    if _MISREAD.search(text):
        raise ValueError
    moment: datetime = parser.parse(text.upper().removesuffix("UHR"), _WORDS, default=default, tzinfos=_utc_offset)
    return moment


def _utc_offset(name: str | None, offset: int | None) -> int:
    """A zone's name is refused, because CST, IST and BST each have several meanings."""
    if offset is None and name is not None:
        raise ValueError
    return offset or 0
