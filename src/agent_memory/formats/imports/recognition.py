"""Telling from its content what a file is."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from agent_memory.errors import InvalidInputError
from agent_memory.formats.imports import json_values, objects, tables
from agent_memory.formats.imports.always_on import FORMAT, read_always_on
from agent_memory.formats.imports.entries import Reading, ReadOptions, Rejected, Remark, shown
from agent_memory.formats.imports.instructions import MEMORY_FILES, RULES, read_folder, read_markdown
from agent_memory.formats.imports.text_files import TextFile
from agent_memory.store import always_on

_SQLITE = b"SQLite format 3\0"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MARKDOWN_SUFFIXES = {".md", ".mdc", ".markdown"}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_TABLE_SUFFIXES = {".csv", ".tsv"}
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
_PYTHON_START = re.compile(r"(\[\s*)?\{\s*'")
_MARKDOWN_LINE = re.compile(r"#{1,6} \S|\s*[-*+] \S")
_SAMPLE_LINES = 50
_SAMPLE_CHARS = 1_000_000
# What mem0's get_all() returns unless `top_k` is raised.
_MEM0_PAGE = 20


def recognise(path: Path, options: ReadOptions) -> Reading:
    """Raises InvalidInputError for a file that is of no known kind."""
    try:
        reading = read_folder(path, options) if path.is_dir() else _read_file(path, options)
    except OSError as error:
        raise InvalidInputError(f"{error.filename or path} cannot be read: {error.strerror}.") from None
    if reading.format in (RULES, MEMORY_FILES) and options.project is None:
        scope = Remark("Without --project these are global, so every project sees them.")
        return Reading(reading.format, chain(reading.entries, [scope]))
    return reading


def _read_file(path: Path, options: ReadOptions) -> Reading:
    with path.open("rb") as binary:
        start = binary.read(len(_SQLITE))
    if start == _SQLITE:
        return Reading(FORMAT, read_always_on(always_on.read_file(path), options))
    if start.startswith(_WORKBOOKS):
        raise InvalidInputError(f"{path} is a workbook or an archive. Save the sheet as CSV, or unpack it.")
    try:
        file = TextFile(path)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    reading = _read_text(path, file, options)
    return Reading(reading.format, chain([Remark(file.doubt)], reading.entries)) if file.doubt else reading


def _read_text(path: Path, file: TextFile, options: ReadOptions) -> Reading:
    suffix = path.suffix.lower()
    sample = _sample(file)
    if not sample:
        raise InvalidInputError(f"{path} is empty.")
    if suffix in _MARKDOWN_SUFFIXES and not _mostly_json_lines(sample) and sample[0] not in ("[", "{"):
        return read_markdown(path, file.whole(), options)
    start = " ".join(line[:20] for line in sample if not line.startswith(("//", "/*")))
    if _PYTHON_START.match(start):
        return _read_printed(path, file, options)
    if _JSON_START.match(start):
        return _read_json(file, sample, options)
    if header := tables.find_header(file.lines, options.text_column):
        return Reading("CSV", tables.read_table(file.lines, header, options))
    if suffix in _JSON_SUFFIXES or _mostly_json_lines(sample):
        return _read_json(file, sample, options)
    if suffix not in _TABLE_SUFFIXES and any(_MARKDOWN_LINE.match(line) for line in sample):
        return read_markdown(path, file.whole(), options)
    raise InvalidInputError(
        f"{path} is not JSON or Markdown, and no header names a column {shown(options.text_column or 'text')}; "
        f"it begins {shown(sample[0])}. Add a header, or name the column with --text-column. "
        "To store a file as a document, use `agent-memory load`."
    )


def _sample(file: TextFile) -> list[str]:
    """The first lines that are not empty. In an export, each may be a whole document."""
    sample, chars = [], 0
    for line in islice(filter(None, map(str.strip, file.lines())), _SAMPLE_LINES):
        sample.append(line)
        if (chars := chars + len(line)) > _SAMPLE_CHARS:
            break
    return sample


def _read_json(file: TextFile, sample: list[str], options: ReadOptions) -> Reading:
    opens_block = sample[0].startswith("[") or sample[0].endswith(("[", "{"))
    by_line = not opens_block and (json_values.is_json_line(sample[0]) or _mostly_json_lines(sample))

    def values() -> Iterator[json_values.Found | Rejected]:
        return json_values.in_lines(file.lines()) if by_line else json_values.in_document(file.whole())

    return _read_values(values, "JSON Lines" if by_line else "JSON", options)


def _read_printed(path: Path, file: TextFile, options: ReadOptions) -> Reading:
    """mem0's get_all() returns Python's values, which people also just print."""
    try:
        text = json_values.from_python(file.whole())
    except ValueError:
        raise InvalidInputError(f"{path} has single quotes, which JSON has not. Write it with json.dump.") from None
    return _read_values(lambda: json_values.in_document(text), "JSON", options)


def _read_values(values: objects.Values, syntax: str, options: ReadOptions) -> Reading:
    readable = (found.value for found in values() if isinstance(found, json_values.Found))
    maker = objects.maker_of(next(readable, None))
    entries = objects.read_objects(values, options)
    if maker == objects.MEM0 and 1 + sum(1 for _ in islice(readable, _MEM0_PAGE)) == _MEM0_PAGE:
        cut = f"mem0's get_all() stops at {_MEM0_PAGE} memories. If you have more, call it with a higher top_k."
        entries = chain(entries, [Remark(cut)])
    return Reading(maker or syntax, entries)


def _mostly_json_lines(sample: list[str]) -> bool:
    return 2 * sum(map(json_values.is_json_line, sample)) >= len(sample)
