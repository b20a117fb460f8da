"""Dates and times as programs, spreadsheets and people write them. Without a zone, a time is UTC.

Not dateparser: even in strict mode it guesses at 01/02/2024, 2024-13-01 and zones such as CST without saying so.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property

from dateutil import parser

from agent_memory.formats.entries import short_repr
from agent_memory.schemas.transfer import DateOrder

_MAX_CHARS = 80
# With fewer digits before the exponent, a spreadsheet has rounded the time by hours.
_NUMBER = re.compile(r"\d+([.,]\d+|[.,]\d{9,}E\+?\d+)?", re.ASCII)
_ALL_DIGITS_DATE = re.compile(r"(?:[A-Z]{3,9},? )?(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?![\d:])[T, ]*(.*)")
_YEAR_FIRST = re.compile(r"(\d{4}) ?[/.年-] ?(\d{1,2}) ?[/.月-] ?(\d{1,2})(?![\d:])[.日]?[T, ]*(.*)")
_MONTH_NAME = re.compile("JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC")
# JavaScript's "GMT+0200 (Zone name)". dateutil would read that sign the POSIX way, which is backwards.
_ZONE_DECORATION = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|(?<=[+-]\d{4}) \(.*\)$|[()]")
# Only abbreviations that have one meaning: CST, IST and BST each have several.
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "JST": 9}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# As spreadsheets in German, French and Spanish write them.
_MONTHS = {
    "JAN": "JANUAR JANVIER JANV ENERO ENE",
    "FEB": "FEBRUAR FÉVRIER FÉVR FEBRERO",
    "MAR": "MÄRZ MÄR MRZ MARS MARZO",
    "APR": "AVRIL AVR ABRIL ABR",
    "MAY": "MAI MAYO",
    "JUN": "JUNI JUIN JUNIO",
    "JUL": "JULI JUILLET JUIL JULIO",
    "AUG": "AOÛT AGOSTO AGO",
    "SEP": "SEPTEMBRE SEPTIEMBRE",
    "OCT": "OKTOBER OKT OCTOBRE OCTUBRE",
    "NOV": "NOVEMBRE NOVIEMBRE",
    "DEC": "DEZEMBER DEZ DÉCEMBRE DÉC DICIEMBRE DIC",
}
_IN_ENGLISH = {word: month for month, words in _MONTHS.items() for word in words.split()} | {"DE": "", "UHR": ""}
_WORD = re.compile(r"[^\W\d_]+\.?")
# Both parsers would read 14.30 as a fraction.
_DOTTED_CLOCK = re.compile(r"(?:(?<=\d[ T])|(?<=\d, ))\d\d?\.\d\d(?:\.\d\d)?(?![\d.])")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
# A spreadsheet's day numbers for 1954 to 2119, and epoch seconds for 1973 to 2286: the ranges do not meet.
_SPREADSHEET_DAYS = (20_000, 80_000)
_EPOCH_SECONDS = (1e8, 1e10)


class DateParser:
    """Parses the times of one file. 01/02/2024 is refused unless `order` or the file's other dates settle it."""

    def __init__(self, order: DateOrder | None = None, all_times: Callable[[], Iterable[object]] = tuple) -> None:
        self._order = order
        self._all_times = all_times

    def parse(self, value: object) -> datetime:
        """Raises ValueError with a message for the user."""
        try:
            moment = self._parse(value)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except _AmbiguousDateError:
            raise
        except (ValueError, ArithmeticError):
            raise ValueError(
                f"{short_repr(value)} is not a time that can be read. Write it as 2026-03-01 or 2026-03-01T09:30:00Z."
            ) from None

    def _parse(self, value: object) -> datetime:
        if isinstance(value, date):
            return value if isinstance(value, datetime) else datetime.combine(value, time.min)
        if isinstance(value, bool) or not isinstance(value, str | int | float) or len(str(value)) > _MAX_CHARS:
            raise ValueError
        text = _normalize(value)
        if _NUMBER.fullmatch(text):
            return _from_number(text)
        if found := _ALL_DIGITS_DATE.fullmatch(text):
            return _on_day(self._day(found), found[5])
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if found := _YEAR_FIRST.fullmatch(text):
            return _on_day(date(int(found[1]), int(found[2]), int(found[3])), found[4])
        return _with_month_name(text)

    def _day(self, found: re.Match[str]) -> date:
        candidates = _candidates(found, self._order)
        if len(set(candidates.values())) > 1:
            candidates = {
                order: day for order, day in candidates.items() if order in self._orders_that_fit
            } or candidates
        if len(days := sorted(set(candidates.values()))) > 1:
            options = " or ".join(f"--date-order {order} for {day}" for order, day in candidates.items())
            raise _AmbiguousDateError(f"{short_repr(found[0])} is ambiguous. Import again with {options}.")
        if not days:
            raise ValueError
        return days[0]

    @cached_property
    def _orders_that_fit(self) -> set[DateOrder]:
        fitting: set[DateOrder] = {"dmy", "mdy", "ymd"}
        for value in self._all_times():
            if isinstance(value, str) and (found := _ALL_DIGITS_DATE.fullmatch(_normalize(value[:_MAX_CHARS]))):
                fitting &= set(_candidates(found, None)) or fitting
        return fitting


class _AmbiguousDateError(ValueError):
    pass


def _normalize(value: object) -> str:
    """In capitals and in English. A spreadsheet puts an apostrophe before a value that is to stay text."""
    text = _ZONE_DECORATION.sub("", unicodedata.normalize("NFKC", str(value)).upper())
    text = _WORD.sub(lambda word: _IN_ENGLISH.get(word[0].rstrip("."), word[0]), text)
    return _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), " ".join(text.split()).lstrip("'"))


def _candidates(found: re.Match[str], order: DateOrder | None) -> dict[DateOrder, date]:
    first, separator, second, third = found.groups()[:4]
    parts: dict[DateOrder, tuple[str, str, str]] = {"dmy": (third, second, first)}
    # With dots, the day comes first wherever they are the custom.
    if separator != "." or order or int(second) > 12:
        parts["mdy"] = (third, first, second)
    if len(third) == 2 and (separator == "-" or order):
        parts["ymd"] = (first, second, third)
    candidates = {}
    for name, (year, month, day) in parts.items():
        if order in (None, name):
            with suppress(ValueError):
                candidates[name] = date(_full_year(year), int(month), int(day))
    return candidates


def _full_year(digits: str) -> int:
    """POSIX's rule for two digits."""
    year = int(digits)
    return year if len(digits) > 2 else year + (1900 if year > 68 else 2000)


def _from_number(text: str) -> datetime:
    if text.isdecimal() and len(text) in (8, 14):
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    number = float(text.replace(",", "."))
    if _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if _EPOCH_SECONDS[0] <= number / per_second < _EPOCH_SECONDS[1]:
            return _EPOCH + timedelta(seconds=number / per_second)
    raise ValueError


def _on_day(day: date, clock: str) -> datetime:
    moment = _dateutil_parse(f"{day.isoformat()} {clock}", date.min) if clock else datetime.combine(day, time.min)
    if moment.date() != day:
        raise ValueError
    return moment


def _with_month_name(text: str) -> datetime:
    if not _MONTH_NAME.search(text):
        raise ValueError
    # dateutil fills a missing year in silently, which two different defaults show.
    one, other = (_dateutil_parse(text, date(year, 1, 1)) for year in (2000, 2004))
    if one != other:
        raise ValueError
    return one


def _dateutil_parse(text: str, default: date) -> datetime:
    moment: datetime = parser.parse(text, default=datetime.combine(default, time.min), tzinfos=_zone_seconds)
    return moment


def _zone_seconds(name: str | None, offset: int | None) -> int:
    if offset is not None or name is None:
        return offset or 0
    if name not in _ZONE_HOURS:
        raise ValueError
    return _ZONE_HOURS[name] * 3600
