"""Dates in English prose: the period that a query names, and whether a text mentions a time at all."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta

from agent_memory.text.terms import word_list

# "In June" may mean any June; a store is seldom older than this.
_YEARS_BACK = 10

_MONTHS = word_list("january february march april may june july august september october november december")
_WEEKDAYS = word_list("monday tuesday wednesday thursday friday saturday sunday")
# By their first month, as in the northern hemisphere.
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_COUNTS = {"a": 1, "an": 1, "couple": 2, "few": 3} | {
    word: number for number, word in enumerate(word_list("one two three four five six seven eight nine ten"), 1)
}
_UNITS = {
    "hour": relativedelta(hours=1),
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "quarter": relativedelta(months=3),
    "year": relativedelta(years=1),
}

_MONTH = rf"(?P<month>{'|'.join(_MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?)(?!\w)"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_AND_YEAR = rf"(?:(?:, ?| of | ){_YEAR})?"
_UNIT = rf"(?P<unit>{'|'.join(_UNITS)})"
_COUNT = rf"(?:a (?=couple|few))?(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)})(?: of)?"
_LEAD_IN = r"(?:(?<=\bin )|(?<=\bof )|(?<=during )|(?<=since )|(?<=early )|(?<=\blate )|(?<=\bmid-)|(?<=\bmid ))"


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    # The first moment after it.
    end: datetime


@dataclass(frozen=True, slots=True)
class DatePhrase:
    """Where a text names a time, and each period that it may mean."""

    start: int
    end: int
    periods: tuple[Period, ...]


def _calendar(match: re.Match[str], now: datetime) -> Iterator[Period]:
    parts = match.groupdict()
    month, length = 1, _UNITS["year"]
    if name := (parts.get("month") or "").lower():
        month = int(name) if name.isdigit() else [known[:3] for known in _MONTHS].index(name[:3]) + 1
        length = _UNITS["day" if parts.get("day") else "month"]
    elif name := parts.get("season") or parts.get("quarter") or "":
        month, length = _SEASONS.get(name.lower()) or 3 * int(name) - 2, _UNITS["quarter"]
    for year in [int(parts["year"])] if parts.get("year") else range(now.year - _YEARS_BACK, now.year + 1):
        with suppress(ValueError):
            start = datetime(year, month, int(parts.get("day") or 1), tzinfo=UTC)
            yield Period(start, start + length)


def _start_of(unit: str, now: datetime) -> datetime:
    day = now.replace(hour=0, minute=0, second=0, microsecond=0)
    return {
        "hour": day.replace(hour=now.hour),
        "day": day,
        "week": day - timedelta(days=day.weekday()),
        "month": day.replace(day=1),
        "quarter": day.replace(month=day.month - (day.month - 1) % 3, day=1),
        "year": day.replace(month=1, day=1),
    }[unit]


def _back(unit: str, count: int, now: datetime) -> Period:
    start = _start_of(unit, now) - _UNITS[unit] * count
    return Period(start, start + _UNITS[unit])


def _count(match: re.Match[str]) -> int:
    word = (match["count"] or "a").lower()
    return _COUNTS.get(word) or int(word)


def _ago(match: re.Match[str], now: datetime) -> Iterator[Period]:
    yield _back(match["unit"].lower(), _count(match), now)


def _past(match: re.Match[str], now: datetime) -> Iterator[Period]:
    yield Period(now - _UNITS[match["unit"].lower()] * _count(match), now)


def _last_or_this(match: re.Match[str], now: datetime) -> Iterator[Period]:
    yield _back(match["unit"].lower(), int(match["which"].lower() != "this"), now)


def _named_day(match: re.Match[str], now: datetime) -> Iterator[Period]:
    yield _back("day", 2 if match["before"] else int(bool(match["yesterday"])), now)


def _weekday(match: re.Match[str], now: datetime) -> Iterator[Period]:
    name = match["weekday"].lower()
    day = _back("day", (now.weekday() - _WEEKDAYS.index(name.replace("weekend", "saturday")) - 1) % 7 + 1, now)
    yield Period(day.start, day.end + timedelta(days=name == "weekend"))


_Parser = Callable[[re.Match[str], datetime], Iterator[Period]]
# More specific patterns come first, and a later one never overlaps an earlier match.
_PATTERNS: tuple[tuple[re.Pattern[str], _Parser], ...] = tuple(
    (re.compile(rf"(?<![\w./:])(?<!\w-(?=\d)){pattern}(?![\w/-]|\.\w)", re.IGNORECASE | re.ASCII), parse)
    for pattern, parse in (
        (rf"{_YEAR}[-/](?P<month>[01]\d)(?:[-/](?P<day>[0-3]\d))?", _calendar),
        (rf"{_DAY} (?:of )?{_MONTH}(?! (?:be|have|not)\b){_AND_YEAR}", _calendar),
        (rf"{_MONTH} (?:the )?{_DAY}{_AND_YEAR}", _calendar),
        (rf"{_MONTH}(?:, ?| of | ){_YEAR}", _calendar),
        (rf"(?P<season>{'|'.join(_SEASONS)})(?:, ?| of | ){_YEAR}", _calendar),
        (rf"q(?P<quarter>[1-4])(?: of | ){_YEAR}", _calendar),
        (rf"(?:{_LEAD_IN}|(?<=\blast )){_MONTH}", _calendar),
        (rf"{_LEAD_IN}{_YEAR}(?! ?(?:ms|s|[kmg]i?b|bytes|bits)\b)", _calendar),
        (rf"{_COUNT} {_UNIT}s? ago", _ago),
        (rf"(?:past |last (?={_COUNT.replace('?P<count>', '?:')} ))(?:{_COUNT} )?{_UNIT}s?", _past),
        (rf"(?P<which>last|this|previous) {_UNIT}(?! of\b)", _last_or_this),
        (rf"(?:last|on) (?P<weekday>{'|'.join(_WEEKDAYS)}|weekend)(?! of\b)", _weekday),
        (
            r"(?:(?P<before>day before )?(?P<yesterday>yesterday|last night)|today|this (?:morning|afternoon))",
            _named_day,
        ),
    )
)
_TIME_MENTION = re.compile(
    rf"""\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:day|week|month|year)s|the\ other\ day
    | (?:last|next|this|past)\ (?:night|week|month|year|spring|summer|autumn|fall|winter|mon|tue|wed|thu|fri|sat|sun)\w*
    | (?:{"|".join(_WEEKDAYS + [month for month in _MONTHS if month != "may"])})s? | (?:19|20)\d\d | \d\d?:\d\d
    | (?:hour|night|dai|week|month|quarter|year)ly)\b""",
    re.VERBOSE,
)


def find_dates(text: str, now: datetime) -> list[DatePhrase]:
    """Days are those of UTC, as in every filter. "Last week" is counted from `now`."""
    phrases: list[DatePhrase] = []
    for pattern, parse in _PATTERNS:
        for match in pattern.finditer(text):
            if all(match.end() <= other.start or match.start() >= other.end for other in phrases):
                # "999 years ago" may lie before the calendar's start.
                with suppress(ValueError, OverflowError, IndexError):
                    if periods := tuple(parse(match, now.astimezone(UTC))):
                        phrases.append(DatePhrase(match.start(), match.end(), periods))
    return _with_ranges(text, sorted(phrases, key=lambda phrase: phrase.start), now)


def mentions_time(text: str) -> bool:
    return bool(_TIME_MENTION.search(text.lower()))


def _with_ranges(text: str, phrases: list[DatePhrase], now: datetime) -> list[DatePhrase]:
    """Joins "between A and B" and "from A to B" into one period, and lets "since A" run until now."""
    joined: list[DatePhrase] = []
    for phrase in phrases:
        last = phrase.periods[-1]
        if joined and _is_range(text, joined[-1], phrase):
            first = joined.pop()
            starts = [period.start for period in first.periods if period.start < last.end] or [last.start]
            phrase = DatePhrase(first.start, phrase.end, (Period(starts[-1], last.end),))
        elif text[: phrase.start].lower().endswith("since ") and phrase.periods[0].start < now:
            start = max(period.start for period in phrase.periods if period.start < now)
            phrase = DatePhrase(phrase.start, phrase.end, (Period(start, now),))
        joined.append(phrase)
    return joined


def _is_range(text: str, first: DatePhrase, second: DatePhrase) -> bool:
    link = text[first.end : second.start].strip().lower()
    return link in ("to", "until", "-", "–") or (link == "and" and text[: first.start].lower().endswith("between "))
