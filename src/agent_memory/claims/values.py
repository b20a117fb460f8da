"""Numbers, amounts, times and versions, each in one spelling: "60s" and "1 minute" are the same value."""

import re
from typing import NamedTuple


class Value(NamedTuple):
    key: str
    # "time", "size", "share", "money", "clock", "date", "day", "month", or "plain" for a count or a version.
    measure: str


_COUNTS = "zero one two three four five six seven eight nine ten eleven twelve"
_WORDS = {word: str(number) for number, word in enumerate(_COUNTS.split())} | {
    "fifteen": "15",
    "twenty": "20",
    "thirty": "30",
    "forty": "40",
    "fifty": "50",
    "sixty": "60",
    "ninety": "90",
    "hundred": "100",
    "once": "1",
    "twice": "2",
}
_NAMED = {
    **{day: Value(day, "day") for day in "monday tuesday wednesday thursday friday saturday sunday".split()},  # noqa: SIM905
    **{
        form: Value(month[:3], "month")
        for month in "january february march april june july august september october november december".split()  # noqa: SIM905
        for form in (month, month[:3])
    },
    "May": Value("may", "month"),
    "noon": Value("12:00", "clock"),
    "midnight": Value("0:00", "clock"),
}
_DAY = 86_400
# What each unit measures, and how many of that measure's smallest unit it holds.
UNITS = {
    form: (measure, factor)
    for measure, factor, forms in (
        ("time", 0.001, "ms millisecond milliseconds"),
        ("time", 1, "s sec secs second seconds"),
        ("time", 60, "min mins minute minutes"),
        ("time", 3600, "h hr hrs hour hours"),
        ("time", _DAY, "d day days"),
        ("time", 7 * _DAY, "week weeks"),
        ("time", 30 * _DAY, "month months"),
        ("time", 365 * _DAY, "year years"),
        ("size", 1, "byte bytes"),
        ("size", 2**10, "kb kib ki kilobytes"),
        ("size", 2**20, "mb mib mi megabytes"),
        ("size", 2**30, "g gb gib gi gigabytes"),
        ("size", 2**40, "tb tib ti terabytes"),
        ("share", 1, "% percent"),
        ("money", 1, "$ € £ usd eur dollars euros"),
        ("plain", 1, "x th st nd rd times"),
        ("plain", 1e3, "k thousand"),
        ("plain", 1e6, "m million"),
        ("clock", 0, "am"),
        ("clock", 12, "pm"),
    )
    for form in forms.split()
}
_NUMBER = re.compile(
    r"~?(?P<sign>[$€£-]?)v?(?P<digits>\d[\d,_]*(?:[.:/-]\d+)*)(?:\.x)?-?(?P<unit>[a-z%]*)\+?", re.ASCII
)
_AMOUNT = re.compile(r"-?\d{1,18}(?:\.\d{1,9})?")
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d))?")


def value_of(token: str) -> Value | None:
    form = token.lower()
    if named := _NAMED.get(token) or _NAMED.get(form.removesuffix("s")):
        return named
    if not (number := _NUMBER.fullmatch(_WORDS.get(form, form))):
        return None
    digits = ("-" if number["sign"] == "-" else "") + number["digits"].replace(",", "").replace("_", "")
    if ":" in digits:
        value = Value(digits.removeprefix("0") if digits[1] != ":" else digits, "clock")
    else:
        value = Value(digits, "date" if digits.count("-") == 2 or digits.count("/") == 2 else "plain")
    unit = number["unit"] or number["sign"].strip("-")
    return value if not unit else with_unit(value, unit) if unit in UNITS else None


def with_unit(value: Value, unit: str) -> Value:
    measure, factor = UNITS[unit]
    if measure == "clock" and (clock := _CLOCK.fullmatch(value.key)):
        return Value(f"{int(clock[1]) % 12 + factor}:{clock[2] or '00'}", measure)
    amount = f"{float(value.key) * factor:.15g}" if _AMOUNT.fullmatch(value.key) else value.key + unit
    return Value(amount if measure == "plain" else f"{amount} {measure}", measure)


def refines(one: str, other: str) -> bool:
    """ "3.12.4" says more than "3.12", and nothing else."""
    shorter, longer = sorted((one, other), key=len)
    return longer.startswith(f"{shorter}.") and " " not in longer and ("." in shorter or longer.count(".") > 1)
