"""Turning a row of named values into a note. Each field can have several names."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, get_args

from agent_memory import limits
from agent_memory.errors import InvalidInputError
from agent_memory.formats.entries import Entry, Note, ReadOptions, Rejected, Remark, short_repr
from agent_memory.formats.imports.dates import DateParser
from agent_memory.records import ACTIVITY_KINDS, Kind
from agent_memory.schemas.fields import as_list
from agent_memory.schemas.write import IngestRequest

# Each field's aliases, best first, without case, spaces or punctuation.
ALIASES = {
    "text": "text memory content rawtext note notes body message fact observation description texte texto notiz nota",
    "source": "source quelle fuente",
    "project": "project projekt projet proyecto",
    "session": "session sessionid runid conversationid",
    "kind": "kind",
    "category": "type memorytype category",
    "tags": "tags tag labels categories keywords",
    "files": "files paths",
    "recall_when": "recallwhen cues",
    "user": "userid",
    "agent": "agentid",
    "store": "store",
    "importance": "importance",
    "pinned": "pinned",
    "occurred_at": "occurredat occurred date datetime timestamp when datum fecha",
    "clock": "time",
    "created_at": "createdat created createdon createdtime",
    "updated_at": "updatedat updated modified modifiedat lastmodified",
    "summary": "summary title",
    "entities": "entities",
    "topics": "topics",
    "supersedes": "supersedes",
    "metadata": "metadata",
}
_FIELD_BY_ALIAS = {word: (name, rank) for name, words in ALIASES.items() for rank, word in enumerate(words.split(), 1)}
_TIMES = ("occurred_at", "created_at", "updated_at")
# Other tools' internal fields, which are dropped without a remark.
_BOOKKEEPING = {"", "id", "hash", "contenthash", "embedding", "score", "exportsource", "wait", "textlemmatized"}
_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind) if kind not in ACTIVITY_KINDS}
_KINDS |= {"task": "todo", "feedback": "preference", "user": "preference", "reference": "fact"}
_KINDS |= {"learning": "finding", "insight": "finding", "note": "general", "observation": "general"}
_YES = {"x", "✓", "✔", "ja", "wahr", "oui", "vrai", "si", "sí", "verdadero"}
_NO = {"nein", "falsch", "non", "faux", "falso"}
_EMPTY_VALUES = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "nil", "\\n"}
_INVALID_CHARS = re.compile("[\0\ud800-\udfff]")
_NAMES_IN_A_REMARK = 12

Row = Mapping[str, Any]


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """ "Created At (UTC)" and "created_at" are one name."""
    return re.sub(r"\([^()]*\)\W*$|[\W_]", "", _nfkc(name[: limits.NAME_CHARS])).casefold()


def match_field(name: str, text_column: str | None = None) -> tuple[str, int] | None:
    """The field that a name means, and the rank of that alias: lower is better."""
    if text_column is not None and normalize_name(name) == normalize_name(text_column):
        return ("text", 0)
    found = _FIELD_BY_ALIAS.get(normalize_name(name))
    return None if found and found[0] == "text" and text_column is not None else found


def replace_invalid(text: str) -> str:
    """For labels and summaries, where a bad character is no reason to reject the memory."""
    return _INVALID_CHARS.sub("\ufffd", text)


def parse_names(value: object, max_chars: int = limits.NAME_CHARS) -> tuple[str, ...]:
    """A list of short names, from a list or from one string with any usual separator."""
    if isinstance(value, str) and not value.lstrip().startswith("["):
        value = re.sub(r"[;|\n]", ",", value)
    listed = as_list(value)
    if not isinstance(listed, list | tuple):
        return ()
    names = (replace_invalid(str(item)).strip() for item in listed if isinstance(item, str | int | float))
    return tuple(dict.fromkeys(name for name in names if 0 < len(name) <= max_chars))[: limits.LIST_ITEMS]


class RowReader:
    """Reads the rows of one file. `all_rows` reads them again if a date is ambiguous."""

    def __init__(self, options: ReadOptions, all_rows: Callable[[], Iterable[object]] = tuple) -> None:
        self._options = options
        self._all_rows = all_rows
        self._times = DateParser(options.date_order, self._all_times)
        self._ignored: dict[str, None] = {}

    def read(self, place: str, row: Row, source: str = "", written: datetime | None = None) -> Note | Rejected:
        """`source` and `written`, the time of the file, are used if the row has none."""
        try:
            return self._note(place, self._by_field(row), source, written)
        except (InvalidInputError, ValueError) as error:
            return Rejected(place, str(error))

    def remarks(self) -> Iterator[Entry]:
        if names := list(self._ignored):
            listed = ", ".join(map(short_repr, names[:_NAMES_IN_A_REMARK])) + (
                ", ..." * (len(names) > _NAMES_IN_A_REMARK)
            )
            yield Remark(f"These fields are not known, and were left out: {listed}.")

    def _by_field(self, row: Row) -> dict[str, Any]:
        best: dict[str, tuple[int, str]] = {}
        for name, value in row.items():
            field, rank = match_field(name, self._options.text_column) or (None, 0)
            if _is_empty(value, field):
                continue
            if field is None or (field in best and best[field][0] <= rank):
                self._ignore(name)
                continue
            if field in best:
                self._ignore(best[field][1])
            best[field] = (rank, name)
        values = {field: row[name] for field, (_, name) in best.items()}
        if isinstance(metadata := values.pop("metadata", None), dict):
            values = self._from_metadata(metadata) | values
        elif metadata is not None:
            self._ignore("metadata")
        return values

    def _from_metadata(self, metadata: Row) -> dict[str, Any]:
        """Other tools put anything here, so only what cannot make a row fail is taken."""
        taken = {}
        for name, value in metadata.items():
            field = (match_field(name) or ("", 0))[0]
            if field in ("tags", "category", "entities", "topics") or (
                field in ("source", "project") and isinstance(value, str) and parse_names([value]) == (value,)
            ):
                taken[field] = value
            elif not _is_empty(value, None):
                self._ignore(f"metadata.{name}")
        return taken

    def _ignore(self, name: str) -> None:
        if len(self._ignored) <= _NAMES_IN_A_REMARK and normalize_name(name) not in _BOOKKEEPING:
            self._ignored[name] = None

    def _note(self, place: str, values: dict[str, Any], source: str, written: datetime | None) -> Note:
        if "text" not in values:
            wanted = self._options.text_column or "text"
            raise ValueError(f"has no {short_repr(wanted)}. Fill it in, or name the field with --text-column.")
        if "clock" in values:
            values["occurred_at"] = f"{values.get('occurred_at', '')} {values['clock']}"
        occurred_at, created_at, updated_at = (self._time(values, name) for name in _TIMES)
        categories = parse_names(values.get("category"))
        owners = [f"{role}:{name}" for role in ("user", "agent", "store") for name in parse_names([values.get(role)])]
        tags = [*parse_names(values.get("tags")), *(name for name in categories if name.lower() not in _KINDS), *owners]
        request = IngestRequest.of(
            text=values["text"],
            source=_trimmed(values.get("source", source)),
            project=_nfkc(values["project"]) if "project" in values else self._options.project,
            session=values.get("session"),
            kind=_nfkc(values.get("kind"))
            or next((_KINDS[name.lower()] for name in categories if name.lower() in _KINDS), None),
            tags=parse_names(tags),
            files=parse_names(values.get("files"), limits.PATH_CHARS),
            recall_when=values.get("recall_when"),
            importance=_importance(values.get("importance")),
            pinned=_flag(values.get("pinned")),
            occurred_at=occurred_at or created_at or updated_at or written,
            supersedes=values.get("supersedes"),
        )
        summary = values.get("summary")
        return Note(
            place=place,
            request=request,
            dated=bool(occurred_at or created_at or updated_at),
            created_at=created_at or updated_at,
            updated_at=updated_at or created_at,
            summary=replace_invalid(summary).strip() if isinstance(summary, str) else None,
            entities=parse_names(values.get("entities")),
            topics=parse_names(values.get("topics")),
        )

    def _time(self, values: dict[str, Any], name: str) -> datetime | None:
        try:
            return self._times.parse(values[name]) if name in values else None
        except ValueError as error:
            raise ValueError(f"`{name}` {error}") from None

    def _all_times(self) -> Iterator[object]:
        for row in self._all_rows():
            if isinstance(row, Mapping):
                yield from (
                    value for name, value in row.items() if (match_field(name) or ("",))[0] in (*_TIMES, "clock")
                )


def _is_empty(value: object, field: str | None) -> bool:
    if isinstance(value, str):
        return not value.strip() if field == "text" else value.strip().lower() in _EMPTY_VALUES
    # pandas writes NaN for an empty cell, and NaN alone differs from itself.
    return value is None or value in ([], {}) or value != value


def _nfkc(value: Any) -> Any:
    """Without the full-width letters and no-break spaces that keyboards and web pages put into a keyword."""
    return unicodedata.normalize("NFKC", value).strip() if isinstance(value, str) else value


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _importance(value: object) -> object:
    """Also as a spreadsheet shows it: 0,8 or 80%."""
    if not isinstance(value, str):
        return value
    number = _nfkc(value).lstrip("'").replace(",", ".")
    if share := re.fullmatch(r"(\d+(?:\.\d+)?)\s*%", number):
        return float(share[1]) / 100
    return number


def _flag(value: object) -> object:
    if not isinstance(value, str):
        return value
    word = _nfkc(value).lower()
    return word in _YES if word in _YES | _NO else word
