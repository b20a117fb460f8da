"""Dates in English prose: the period that a query names, and whether a text mentions a time at all."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta

from agent_memory.text.terms import STOP_WORDS

# "In June" may mean any June; a store is seldom older than this.
_YEARS_BACK = 10

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
# Each season's first month in the northern hemisphere.
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {"a": 1, "an": 1, "couple": 2, "few": 3} | {word: number for number, word in enumerate(_NUMBERS, 1)}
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
_OPENERS = ("in", "during", "since", "before", "after", "until", "till", "between", "from", "early", "late", "mid")
# "The end of 2024" is a date, and "a limit of 2000" is not.
_PARTS = ("start of", "beginning of", "middle of", "end of", "half of", "rest of", "as of", "most of", "all of")
_LEAD_IN = "(?:" + "|".join(rf"(?<=\b{word}[ -])" for word in (*_OPENERS, *_PARTS)) + ")"
_RANGE_LINK = re.compile(r" ?(?:to|until|till|through|[-–]) ?| (?P<and>and) ", re.IGNORECASE)
_BOUND = re.compile(r"\b(?:(?P<before>before|prior to)|(?P<until>until|till|up to)|(?P<after>after)|since) $", re.I)
_NEXT_WORD = re.compile(r" ?([a-z]+)", re.IGNORECASE)
_MEASURES = re.compile(r"ms|s|px|rps|qps|[kmgt]i?b|bytes|bits|(?:milli)?seconds", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Period:
    start: datetime
    # Exclusive.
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


def _bare_year(match: re.Match[str], now: datetime) -> Iterator[Period]:
    """A number before a noun is a count, as in "in 2000 requests". A recent year is one only before a unit."""
    following = (word := _NEXT_WORD.match(match.string, match.end())) and word[1].lower()
    is_recent = now.year - _YEARS_BACK <= int(match["year"]) <= now.year + 1
    if not following or following in STOP_WORDS or (is_recent and not _MEASURES.fullmatch(following)):
        yield from _calendar(match, now)


def _back(unit: str, count: int, now: datetime) -> Period:
    """The hour, day, week etc. that is `count` before the current one. In local time, where a day may have 25 hours."""
    local = now.astimezone()
    day = local.replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    current = {
        "hour": day.replace(hour=local.hour),
        "day": day,
        "week": day - timedelta(days=day.weekday()),
        "month": day.replace(day=1),
        "quarter": day.replace(month=day.month - (day.month - 1) % 3, day=1),
        "year": day.replace(month=1, day=1),
    }
    start = current[unit] - _UNITS[unit] * count
    return Period(start.astimezone(UTC), (start + _UNITS[unit]).astimezone(UTC))


def _count(match: re.Match[str]) -> int:
    word = (match["count"] or "a").lower()
    return _COUNTS.get(word) or int(word)


def _ago(match: re.Match[str], now: datetime) -> Iterator[Period]:
    yield _back(match["unit"].lower(), _count(match), now)


def _past(match: re.Match[str], now: datetime) -> Iterator[Period]:
    yield Period(now - _UNITS[match["unit"].lower()] * _count(match), now)


def _last_or_this(match: re.Match[str], now: datetime) -> Iterator[Period]:
    yield _back(match["unit"].lower(), int(match["which"].lower() != "this"), now)


def _day(match: re.Match[str], now: datetime) -> Iterator[Period]:
    yield _back("day", 2 if match["before"] else int(bool(match["yesterday"])), now)


def _weekday(match: re.Match[str], now: datetime) -> Iterator[Period]:
    name = match["weekday"].lower()
    weekday = _WEEKDAYS.index(name.replace("weekend", "saturday"))
    day = _back("day", (now.astimezone().weekday() - weekday - 1) % 7 + 1, now)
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
        (rf"(?:{_LEAD_IN}|(?<=\blast )|(?<=\bof )){_MONTH}(?! (?:be|have|not)\b)", _calendar),
        (rf"{_LEAD_IN}{_YEAR}", _bare_year),
        (rf"{_COUNT} {_UNIT}s? ago", _ago),
        (rf"(?:past |last (?={_COUNT.replace('?P<count>', '?:')} ))(?:{_COUNT} )?{_UNIT}s?", _past),
        (rf"(?P<which>last|this|previous) {_UNIT}(?! of\b)", _last_or_this),
        (rf"(?:last|on) (?P<weekday>{'|'.join(_WEEKDAYS)}|weekend)(?! of\b)", _weekday),
        (r"(?:(?P<before>day before )?(?P<yesterday>yesterday|last night)|today|this (?:morning|afternoon))", _day),
    )
)
# At the end of a range, a bare month or year needs no word such as "in" before it.
_RANGE_ENDS: tuple[tuple[re.Pattern[str], _Parser], ...] = (
    (re.compile(_MONTH, re.IGNORECASE), _calendar),
    (re.compile(rf"{_YEAR}\b"), _bare_year),
)
_TIME_MENTION = re.compile(
    rf"""\b(?:yesterday|today|tonight|tomorrow|ago|recently|since|(?:day|week|month|year)s|the\ other\ day
    | (?:last|next|this|past)\ (?:night|week|month|year|spring|summer|autumn|fall|winter|mon|tue|wed|thu|fri|sat|sun)\w*
    | (?:{"|".join(_WEEKDAYS + [month for month in _MONTHS if month != "may"])})s? | (?:19|20)\d\d | \d\d?:\d\d
    | (?:hour|night|dai|week|month|quarter|year)ly)\b""",
    re.VERBOSE,
)


def find_dates(text: str, now: datetime) -> list[DatePhrase]:
    """Relative dates such as "yesterday" are in this machine's time zone. Named dates are in UTC, as in filters."""
    phrases: list[DatePhrase] = []
    for pattern, parse in _PATTERNS:
        for match in pattern.finditer(text):
            if all(match.end() <= other.start or match.start() >= other.end for other in phrases):
                # "999 years ago" may lie before the calendar's start.
                with suppress(ValueError, OverflowError, IndexError, OSError):
                    if periods := tuple(parse(match, now.astimezone(UTC))):
                        phrases.append(DatePhrase(match.start(), match.end(), periods))
    ordered = sorted(phrases, key=lambda phrase: phrase.start)
    return [_open_ended(text, phrase, now) for phrase in _join_ranges(text, ordered, now)]


def mentions_time(text: str) -> bool:
    return bool(_TIME_MENTION.search(text.lower()))


def _join_ranges(text: str, phrases: list[DatePhrase], now: datetime) -> Iterator[DatePhrase]:
    """Turn "between A and B" and "from A to B" into one phrase."""
    starting = {phrase.start: phrase for phrase in phrases}
    reached = 0
    for first in phrases:
        if first.start < reached:
            continue
        link = _RANGE_LINK.match(text, first.end)
        is_range = link and (not link["and"] or text[: first.start].lower().endswith("between "))
        if link and is_range and (last := starting.get(link.end()) or _range_end(text, link.end(), now)):
            first = DatePhrase(first.start, last.end, _ranges(first.periods, last.periods) or last.periods)
        reached = first.end
        yield first


def _range_end(text: str, start: int, now: datetime) -> DatePhrase | None:
    for pattern, parse in _RANGE_ENDS:
        if (match := pattern.match(text, start)) and (periods := tuple(parse(match, now))):
            return DatePhrase(start, match.end(), periods)
    return None


def _ranges(firsts: Sequence[Period], lasts: Sequence[Period]) -> tuple[Period, ...]:
    """An end without a year takes the one that makes the range shortest."""
    pairs = [Period(first.start, last.end) for first in firsts for last in lasts if first.start < last.end]
    latest_start = {pair.end: pair for pair in pairs}
    return tuple({pair.start: pair for pair in reversed(latest_start.values())}.values())[::-1]


def _open_ended(text: str, phrase: DatePhrase, now: datetime) -> DatePhrase:
    """Apply "before", "until", "after" or "since". In "since May", May is the last one that has begun."""
    if not (bound := _BOUND.search(text, max(phrase.start - 12, 0), phrase.start)):
        return phrase
    named = next((period for period in reversed(phrase.periods) if period.start < now), phrase.periods[0])
    if bound["before"] or bound["until"]:
        period = Period(_EPOCH, named.start if bound["before"] else named.end)
    else:
        start = named.end if bound["after"] else named.start
        period = Period(start, now if start < now else start + _UNITS["year"])
    return DatePhrase(bound.start(), phrase.end, (period,))
