"""JSON and JSON Lines: notes, other tools' exports and our own. A bad value is rejected by its line, and alone.

Not json-repair: it completes a text that is cut off, and runs a broken item into the next, without saying so.
"""

import ast
import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from agent_memory.config.hand_edited import strip_json_comments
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
    return _read(lambda: _scan_lines(lines()), "JSON Lines", options)


def read_json(text: str, options: ReadOptions) -> ParsedFile:
    """An array, an object around arrays, or objects one after another."""
    return _read(lambda: _Scanner(text, 1).values(), "JSON", options)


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
        yield from _Scanner(line, number).values() if value is None else [_Item(f"line {number}", value)]


def _single_object(line: str) -> Row | None:
    """None unless the line is one whole object that holds no list of memories."""
    try:
        value = _DECODER.decode(line)
    except _DECODE_ERRORS:
        return None
    if not isinstance(value, dict):
        return None
    is_memory = any(name in value for name in _TEXT_KEYS)
    return value if is_memory or not any(_holds_memories(*member) for member in value.items()) else None


def _holds_memories(name: str, member: object) -> bool:
    if not isinstance(member, list) or name.lower() not in _LIST_KEYS:
        return False
    return name.lower() != "entities" or any(isinstance(item, dict) for item in member)


class _Scanner:
    """Decodes a text one item at a time, and carries on after a broken one."""

    def __init__(self, text: str, first_line: int) -> None:
        self._text = text
        self._at = 0
        self._line, self._counted = first_line, 0
        self._last_line = 0

    def values(self) -> Iterator[_Item | Rejected | Remark]:
        try:
            self._text = self._text if _is_valid(self._text) else strip_json_comments(self._text)
            while first := self._peek():
                if first == "[":
                    yield from self._array()
                elif first == "{" and self._opens_wrapper():
                    yield from self._wrapper()
                else:
                    yield from self._next_item(None)
        except _DECODE_ERRORS as error:
            yield Rejected(self._place(), _describe_error(error))

    def _opens_wrapper(self) -> bool:
        """Told from its members up to the list, so that a file which is cut off further on is still known."""
        start = self._at
        try:
            self._at += 1
            while self._peek() == '"':
                name = self._name()
                if name in _TEXT_KEYS:
                    return False
                if self._peek() == "[" and name.lower() in _LIST_KEYS - {"entities"}:
                    return True
                if _holds_memories(name, self._value()):
                    return True
        except _DECODE_ERRORS:
            pass
        finally:
            self._at = start
        return False

    def _wrapper(self) -> Iterator[_Item | Rejected | Remark]:
        self._at += 1
        members: dict[str, Any] = {}
        items = 0
        while self._peek() != "}":
            if (name := self._name().lower()) in _LIST_KEYS and self._peek() == "[":
                if (count := (yield from self._array())) is None:
                    return
                items += count
            else:
                members[name] = self._value()
        self._at += 1
        # A paged API's answer, such as hosted mem0's.
        total = members.get("count") if isinstance(members.get("count"), int) else 0
        if members.get("next") or members.get("previous") or (total or 0) > items:
            of_all = f", with {items:,} of {total:,} memories" if (total or 0) > items else ""
            yield Remark(f"This is one page of an export{of_all}. Save and import the other pages too.")

    def _array(self) -> Generator[_Item | Rejected, None, int | None]:
        """The number of items, or None if the rest of the text was given up."""
        self._at += 1
        number = 0
        while self._peek() != "]":
            number += 1
            if not (yield from self._next_item(number)):
                return None
        self._at += 1
        return number

    def _next_item(self, number: int | None) -> Generator[_Item | Rejected, None, bool]:
        place, start = self._place(), self._at
        # On a line of its own a value is named by the line; a minified file needs its number too.
        if number and self._line == self._last_line:
            place = f"{place}, item {number}"
        self._last_line = self._line
        try:
            yield _Item(place, self._value())
        except _DECODE_ERRORS as error:
            self._at = self._next_sibling(start)
            gave_up = self._at == len(self._text)
            rest = " Nothing after it could be read." if gave_up and number else ""
            yield Rejected(place, _describe_error(error) + rest)
            return not gave_up
        return True

    def _next_sibling(self, start: int) -> int:
        """The next object that is indented as the broken one is."""
        indent = self._text[self._text.rfind("\n", 0, start) + 1 : start]
        found = -1 if indent.strip() else self._text.find(f"\n{indent}{{", start)
        return len(self._text) if found < 0 else found

    def _name(self) -> str:
        name = self._value()
        if not isinstance(name, str) or self._peek() != ":":
            raise ValueError
        self._at += 1
        return name

    def _value(self) -> Any:
        self._peek()
        value, self._at = _DECODER.raw_decode(self._text, self._at)
        return value

    def _peek(self) -> str:
        if gap := _GAP.match(self._text, self._at):
            self._at = gap.end()
        return self._text[self._at : self._at + 1]

    def _place(self) -> str:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return f"line {self._line}"


def _is_valid(text: str) -> bool:
    try:
        json.JSONDecoder(object_pairs_hook=len).decode(text)
    except _DECODE_ERRORS:
        return False
    return True


def _describe_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "is nested too deeply to be a memory."
    if isinstance(error, json.JSONDecodeError):
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            return "is not valid JSON: it is cut off."
        return f"is not valid JSON: {error.msg.removesuffix(' at').lower()} at column {error.colno}."
    return "is not valid JSON."
