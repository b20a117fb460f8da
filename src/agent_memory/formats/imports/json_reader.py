"""JSON and JSON Lines: notes, other tools' exports and our own."""

import ast
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from agent_memory.decoding import strip_json_comments
from agent_memory.formats.entries import Entry, ParsedFile, ReadOptions, Rejected, Remark
from agent_memory.formats.exports.jsonl import ExportReader, type_of
from agent_memory.formats.imports.fields import Row, RowReader

EXPORT, GRAPH, MEM0, SERVICE = "agent-memory export", "MCP knowledge graph", "mem0", "mcp-memory-service"
_SOURCES = {GRAPH: "mcp-memory-server", MEM0: "mem0", SERVICE: "mcp-memory-service"}
# What mem0's get_all() returns unless `top_k` is raised.
_MEM0_PAGE = 20
# Members of an outer object that hold the list: mem0's, mcp-memory-service's, the reference server's, and usual ones.
_LIST_KEYS = {"results", "memories", "entities", "relations", "notes", "items", "data", "records", "rows", "entries"}
# An object with one of these is a memory itself.
_TEXT_KEYS = ("text", "memory", "content")
# Files that were joined have stray commas and byte order marks between their values.
_GAP = re.compile(r"[\s,\ufeff\x1a]*")
_COLON = re.compile(r"\s*:")
# Not strict: people type tabs into strings.
_DECODER = json.JSONDecoder(strict=False)
_DECODE_ERRORS = (ValueError, RecursionError)


@dataclass(frozen=True, slots=True)
class _Item:
    place: str
    value: Any


# Called once for each pass over the file.
_Items = Callable[[], Iterable[_Item | Rejected | Remark]]


def read_json_lines(lines: Callable[[], Iterable[str]], options: ReadOptions) -> ParsedFile:
    """A line that is not valid JSON is rejected, and the others are read."""
    return _read(lambda: _scan_lines(lines()), "JSON Lines", options)


def read_json(text: str, options: ReadOptions) -> ParsedFile:
    """An array, an object around arrays, or several of those one after another."""
    items = list(_scan(text, 1))
    return _read(lambda: items, "JSON", options)


def python_to_json(text: str) -> str | None:
    """mem0's get_all() returns Python's lists and dicts, which people also just print. None for anything else."""
    try:
        return json.dumps(ast.literal_eval(text.strip()))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None


def _read(values: _Items, syntax: str, options: ReadOptions) -> ParsedFile:
    readable = (found.value for found in values() if isinstance(found, _Item))
    tool = _detect_tool(next(readable, None))
    entries = _entries(values, options)
    if tool == MEM0 and 1 + sum(1 for _ in islice(readable, _MEM0_PAGE)) == _MEM0_PAGE:
        cut = f"mem0's get_all() stops at {_MEM0_PAGE} memories. If you have more, call it with a higher top_k."
        entries = chain(entries, [Remark(cut)])
    return ParsedFile(tool or syntax, entries)


def _detect_tool(value: object) -> str | None:
    """The tool that writes objects of this shape."""
    if not isinstance(value, dict):
        return None
    if ExportReader.accepts(value):
        return EXPORT
    if "text" in value:
        return None
    if type_of(value) in ("entity", "relation") or value.keys() & {"entityType", "relationType"}:
        return GRAPH
    if value.keys() >= {"memory", "id"} or value.keys() >= {"source", "relationship", "target"}:
        return MEM0
    return SERVICE if value.keys() >= {"content", "content_hash"} else None


def _entries(values: _Items, options: ReadOptions) -> Iterator[Entry]:
    rows = RowReader(options, lambda: (found.value for found in values() if isinstance(found, _Item)))
    export = ExportReader(options)
    for found in values():
        if isinstance(found, Rejected):
            export.count_line()
            yield found
        elif isinstance(found, Remark):
            yield found
        elif (tool := _detect_tool(found.value)) == EXPORT:
            yield from export.read(found.place, found.value)
        else:
            try:
                own = _as_rows(found.value, tool)
            except ValueError as error:
                yield Rejected(found.place, str(error))
            else:
                yield from (rows.read(found.place, row, _SOURCES.get(tool or "", "")) for row in own)
    yield from export.finish()
    yield from rows.remarks()


def _as_rows(value: Any, tool: str | None) -> list[Row]:
    if isinstance(value, str):
        return [{"text": value}]
    if not isinstance(value, dict):
        raise ValueError('is not a memory. The least that one needs is {"text": "..."}.')
    if tool == GRAPH:
        is_relation = type_of(value) == "relation" or "relationType" in value
        return [_relation(*_strings(value, "from", "relationType", "to"))] if is_relation else _observations(value)
    if tool == MEM0 and "memory" not in value:
        return [_relation(*_strings(value, "source", "relationship", "target"))]
    if tool == SERVICE:
        # It can hold several stores, and calls the usual one "default".
        store = value.get("store")
        return [value | {"store": None if store == "default" else store}]
    return [value]


def _observations(entity: Row) -> list[Row]:
    """An observation does not say whom it is about, so each gets its entity's name and type."""
    [name] = _strings(entity, "name")
    kind, observations = entity.get("entityType"), entity.get("observations") or []
    if not isinstance(observations, list) or not all(isinstance(said, str) for said in observations):
        raise ValueError("`observations` must be a list of strings.")
    subject = f"{name} ({kind.strip()})" if isinstance(kind, str) and kind.strip() else name
    texts = [f"{subject}: {said.strip()}" for said in observations if said.strip()] or [subject]
    return [{"text": text, "entities": [name], "kind": "fact"} for text in texts]


def _relation(start: str, verb: str, end: str) -> Row:
    """As a sentence that names both ends, which also links it to what is known of each."""
    spoken = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", verb).lower()
    return {"text": f"{start} {spoken} {end}.", "entities": [start, end], "kind": "fact"}


def _strings(value: Row, *names: str) -> list[str]:
    for name in names:
        if not isinstance(value.get(name), str) or not value[name].strip():
            raise ValueError(f"has no `{name}`.")
    return [value[name].strip() for name in names]


def is_json_line(line: str) -> bool:
    return _single_object(line) is not None


def _scan_lines(lines: Iterable[str]) -> Iterator[_Item | Rejected | Remark]:
    for number, line in enumerate(lines, 1):
        value = _single_object(line)
        yield from _scan(line, number) if value is None else [_Item(f"line {number}", value)]


def _single_object(line: str) -> Row | None:
    """None unless the line is one whole object that holds no list of memories."""
    try:
        value = _DECODER.decode(line)
    except _DECODE_ERRORS:
        return None
    return value if isinstance(value, dict) and not _list_names(value) else None


def _list_names(value: object) -> list[str]:
    """The members that hold lists of memories, if this is an object around such lists."""
    if not isinstance(value, dict) or any(name in value for name in _TEXT_KEYS):
        return []
    lists = {name: member for name, member in value.items() if name.lower() in _LIST_KEYS and isinstance(member, list)}
    # A memory has `entities` too, but those are names.
    return [name for name in lists if name.lower() != "entities" or any(isinstance(one, dict) for one in lists[name])]


def _scan(text: str, first_line: int) -> Iterator[_Item | Rejected | Remark]:
    """Stops at the first syntax error."""
    text = strip_json_comments(text)
    breaks = [found.start() for found in re.finditer("\n", text)]

    def place(offset: int) -> str:
        return f"line {first_line + bisect_left(breaks, offset)}"

    def items(bracket: int) -> Iterator[_Item]:
        previous = ""
        for number, (start, item) in enumerate(_values(text, bracket + 1, "]"), 1):
            # A minified file has many items on one line.
            yield _Item(f"{previous}, item {number}" if place(start) == previous else place(start), item)
            previous = place(start)

    try:
        for start, value in _values(text, 0, ""):
            if isinstance(value, list):
                yield from items(start)
            elif names := _list_names(value):
                # An object's names and values alternate.
                parts = _values(text, start + 1, "}")
                for (_, name), (bracket, _) in zip(parts, parts, strict=True):
                    yield from items(bracket) if name in names else ()
                yield from _paging_remark(value, sum(len(value[name]) for name in names))
            else:
                yield _Item(place(start), value)
    except json.JSONDecodeError as error:
        end = len(text.rstrip())
        is_cut = error.pos >= end or error.msg.startswith("Unterminated")
        cause = "it is cut off" if is_cut else f"{error.msg.removesuffix(' at').lower()} at column {error.colno}"
        yield Rejected(place(min(error.pos, end)), f"is not valid JSON: {cause}. Correct it, and import again.")
    except _DECODE_ERRORS:
        yield Rejected(place(0), "is nested too deeply, or has too long a number, to be a memory.")


def _values(text: str, at: int, closing: str) -> Iterator[tuple[int, Any]]:
    """The values up to the closing bracket, each with its offset, which `json.loads` does not give."""
    while (gap := _GAP.match(text, at)) and text[(start := gap.end()) : start + 1] != closing:
        value, at = _DECODER.raw_decode(text, start)
        yield start, value
        if closing == "}" and (colon := _COLON.match(text, at)):
            at = colon.end()


def _paging_remark(answer: Row, found: int) -> Iterator[Remark]:
    """For one page of an API's answer, such as hosted mem0's."""
    total = count if isinstance(count := answer.get("count"), int) else 0
    if answer.get("next") or answer.get("previous") or total > found:
        of_all = f", with {found:,} of {total:,} memories" if total > found else ""
        yield Remark(f"This is one page of an export{of_all}. Save and import the other pages too.")
