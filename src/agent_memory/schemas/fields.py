"""Argument types that accept the ways in which models and shells spell values, and name the argument in errors."""

import difflib
import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from agent_memory import limits
from agent_memory.errors import InvalidInputError
from agent_memory.records import Kind, Trust

IMPORTANCE_WORDS = {"low": 0.25, "medium": 0.5, "high": 0.8, "critical": 1.0}
# A blank `text` is refused, and a blank `new` cuts.
_MAY_BE_BLANK = ("text", "new")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
TokenBudget = Annotated[int, Field(ge=20, le=1_000_000)]
RequestT = TypeVar("RequestT", bound="Request")


def text_within(limit: int, advice: str = "Shorten it.") -> BeforeValidator:
    def check(value: Any) -> Any:
        if isinstance(value, int | float) and not isinstance(value, bool):
            value = str(value)
        if not isinstance(value, str):
            return value
        if len(value) > limit:
            raise ValueError(f"has {len(value):,} characters and the limit is {limit:,}. {advice}")
        if bad := _UNSTORABLE.search(value):
            what = "a NUL character" if bad[0] == "\0" else "half of a surrogate pair"
            raise ValueError(f"has {what} at offset {bad.start()}, which is not text. Remove or escape it.")
        return value

    return BeforeValidator(check)


def _not_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("is empty. Pass some words.")
    return value


def as_list(value: Any) -> Any:
    """Take a list, a JSON array inside a string, a comma-separated string or a single value."""
    if isinstance(value, str):
        if value.lstrip().startswith("["):
            try:
                return json.loads(value)
            except (ValueError, RecursionError):
                value = value.strip().strip("[]").replace("'", "").replace('"', "")
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


def _distinct_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_folded(tag) for tag in tags if tag))


def _as_phrases(value: Any) -> Any:
    """A phrase may hold a comma, so one string is split at semicolons or line ends if it has any."""
    if isinstance(value, str) and not value.lstrip().startswith("[") and re.search("[;\n]", value):
        return [part for part in re.split("[;\n]", value) if part.strip()]
    return as_list(value)


def _distinct_phrases(phrases: tuple[str, ...]) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(filter(None, (" ".join(phrase.split()) for phrase in phrases))))
    if len(distinct) > limits.CUES:
        raise ValueError(f"has {len(distinct)} phrases and the limit is {limits.CUES}. Keep the likeliest.")
    return distinct


def _importance(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return IMPORTANCE_WORDS.get(value.strip().lower()) or float(value)
    except ValueError:
        raise ValueError(f"must be from 0 to 1, or one of {', '.join(IMPORTANCE_WORDS)}.") from None


def _keyword(value: Any) -> Any:
    return _folded(value).removesuffix(".") if isinstance(value, str) else value


def _folded(name: str) -> str:
    """One spelling for names that look alike, such as é in one character and in two."""
    return unicodedata.normalize("NFC", name).strip().lower()


def project_key(name: str) -> str:
    """The form in which a project is stored and compared."""
    return _folded(name).casefold()


def source_project(source: str) -> str | None:
    """The repo of `<repo>@<branch>`."""
    repo, at, _ = source.lstrip("@").partition("@")
    # In a URL, what stands before the "@" is a login.
    return project_key(repo) if at and repo.strip() and "://" not in repo else None


def _time_parser(time_of_day: time) -> Callable[[Any], datetime]:
    """One rule for every time: without an offset it is UTC, and a bare day is a UTC day."""

    def parse(value: Any) -> datetime:
        try:
            if isinstance(value, str):
                value = value.strip().upper()
                value = date.fromisoformat(value) if _DAY.fullmatch(value) else datetime.fromisoformat(value)
            moment = value if isinstance(value, datetime) else datetime.combine(value, time_of_day)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, TypeError, OverflowError):
            raise ValueError("is not an ISO 8601 time. Write it as 2026-03-01 or 2026-03-01T09:30:00Z.") from None

    return parse


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number.")
    return value


Lowered = BeforeValidator(_keyword)
NotBlank = AfterValidator(_not_blank)
Text = Annotated[str, text_within(limits.TEXT_CHARS, "Store longer text with load_document."), NotBlank]
Query = Annotated[str, text_within(limits.QUERY_CHARS)]
Source = Annotated[str, text_within(limits.SOURCE_CHARS)]
Name = Annotated[str, text_within(limits.NAME_CHARS), AfterValidator(str.strip)]
Project = Annotated[Name, AfterValidator(project_key)]
Id = Annotated[int, Field(ge=1, le=limits.LARGEST_ID), BeforeValidator(_not_bool)]
Ids = Annotated[tuple[Id, ...], Field(max_length=limits.LIST_ITEMS), BeforeValidator(as_list)]
# In their own case, in which a secret can be told. They are folded as they are redacted.
Tags = Annotated[tuple[Name, ...], Field(max_length=limits.LIST_ITEMS), BeforeValidator(as_list)]
TagFilter = Annotated[Tags, AfterValidator(_distinct_tags)]
FilePath = Annotated[str, text_within(limits.PATH_CHARS)]
Files = Annotated[tuple[FilePath, ...], Field(max_length=limits.LIST_ITEMS), BeforeValidator(as_list)]
LineHashes = Annotated[
    tuple[Annotated[int, Field(ge=0, le=limits.LARGEST_ID)], ...], Field(max_length=limits.LINE_HASHES)
]
Cue = Annotated[str, text_within(limits.CUE_CHARS, "Write a short phrase.")]
Cues = Annotated[tuple[Cue, ...], BeforeValidator(_as_phrases), AfterValidator(_distinct_phrases)]
Importance = Annotated[float, Field(ge=0, le=1), BeforeValidator(_importance)]
KindName = Annotated[Kind, Lowered]
TrustName = Annotated[Trust, Lowered]
Time = Annotated[datetime, BeforeValidator(_time_parser(time.min))]
# As an upper bound, a bare day includes all of that day.
EndTime = Annotated[datetime, BeforeValidator(_time_parser(time.max))]


class Request(BaseModel):
    """The arguments of one use case, shared by its tool, its command and the Python API."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            problems = dict.fromkeys(cls._explain(detail) for detail in error.errors()[:5])
            raise InvalidInputError(" ".join(problems)) from None

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        return cls.parse(arguments)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, arguments: Any) -> Any:
        """Models send null or "" for an optional argument that they mean to leave out."""
        if not isinstance(arguments, Mapping):
            return arguments
        fields = cls.model_fields
        return {
            name: value
            for name, value in arguments.items()
            if name not in fields or not (value is None or (cls._is_blank(name, value) and name not in _MAY_BE_BLANK))
        }

    @classmethod
    def _is_blank(cls, name: str, value: Any) -> bool:
        return isinstance(value, str) and not value.strip() and not cls.model_fields[name].is_required()

    @classmethod
    def _explain(cls, detail: Mapping[str, Any]) -> str:
        name = ascii(str(detail["loc"][0])[:60])[1:-1] if detail["loc"] else ""
        if detail["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"The arguments are: {', '.join(cls.model_fields)}."
            return f"Unknown argument `{name}`. {advice}"
        if detail["type"] == "missing":
            return f"`{name}` is required."
        if detail["type"] == "value_error":
            return f"`{name}` {detail['ctx']['error']}" if name else str(detail["ctx"]["error"])
        return f"`{name}`: {detail['msg'].replace('Tuple', 'List').replace('tuple', 'list')}."
