"""Detecting a file's format from its content, and handing it to that format's reader."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from agent_memory import limits
from agent_memory.decoding import decode, encoding_note, encoding_of, strip_code_fence
from agent_memory.errors import InvalidInputError
from agent_memory.formats.entries import ParsedFile, ReadOptions, Remark, short_repr
from agent_memory.formats.exports import jsonl
from agent_memory.formats.imports.always_on import FORMAT as ALWAYS_ON
from agent_memory.formats.imports.always_on import read_always_on
from agent_memory.formats.imports.csv_reader import find_header, read_csv
from agent_memory.formats.imports.json_reader import is_json_line, python_to_json, read_json, read_json_lines
from agent_memory.formats.imports.markdown_reader import read_folder, read_markdown
from agent_memory.formats.imports.rule_files import is_rule_file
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
_STREAM_FROM_BYTES = 4 * 1024 * 1024
_START_BYTES = 100
# A line of an export holds a whole document, which JSON's escapes make up to six times as long.
_LINE_CHARS = 6 * limits.DOCUMENT_BYTES + limits.TEXT_CHARS
_TOO_LARGE = f"It is over the limit of {limits.IMPORT_BYTES >> 20} MB. Split it."


class _TextFile:
    """A large file is streamed, and not held in memory for the length of the import."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._text: str | None = None
        self._is_oversized = path.stat().st_size > limits.IMPORT_BYTES
        with path.open("rb") as file:
            data = file.read(_START_BYTES if self._is_oversized else limits.IMPORT_BYTES)
        if self._is_oversized and not jsonl.is_export(data):
            raise InvalidInputError(_TOO_LARGE)
        self.encoding = "utf-8-sig" if self._is_oversized else encoding_of(data, encoding)
        if not self._is_oversized and len(data) < _STREAM_FROM_BYTES:
            self._text = strip_code_fence(decode(data, self.encoding))

    def lines(self) -> Iterator[str]:
        if self._text is not None:
            yield from io.StringIO(self._text, newline="\n")
            return
        with self._path.open(encoding=self.encoding, errors="replace") as file:
            while line := file.readline(_LINE_CHARS + 1):
                if len(line) > _LINE_CHARS:
                    raise InvalidInputError(f"{self._path} has a line over the limit of {_LINE_CHARS:,} characters.")
                yield line.removeprefix("\ufeff")

    def whole(self) -> str:
        if self._is_oversized:
            raise InvalidInputError(f"{self._path}: {_TOO_LARGE}")
        return strip_code_fence("".join(self.lines())) if self._text is None else self._text


def parse_file(path: Path, options: ReadOptions) -> ParsedFile:
    """Raises InvalidInputError for a file that is of no known kind."""
    try:
        return read_folder(path, options) if path.is_dir() else _read_file(path, options)
    except OSError as error:
        raise InvalidInputError(f"{error.filename or path} cannot be read: {error.strerror}.") from None


def _read_file(path: Path, options: ReadOptions) -> ParsedFile:
    with path.open("rb") as binary:
        start = binary.read(len(_SQLITE))
    if start == _SQLITE:
        return ParsedFile(ALWAYS_ON, read_always_on(always_on.read_file(path), options))
    if start.startswith(_WORKBOOKS):
        raise InvalidInputError(f"{path} is a workbook or an archive. Save the sheet as CSV, or unpack it.")
    try:
        file = _TextFile(path, options.encoding)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
    parsed, note = _read_text(path, file, options), encoding_note(file.encoding)
    return ParsedFile(parsed.format, chain(parsed.entries, [Remark(note)] if note else []))


def _read_text(path: Path, file: _TextFile, options: ReadOptions) -> ParsedFile:
    suffix = path.suffix.lower()
    sample = _sample(file)
    if not sample:
        raise InvalidInputError(f"{path} is empty.")
    is_markdown = suffix in _MARKDOWN_SUFFIXES or (not suffix and is_rule_file(path))
    if is_markdown and not _mostly_json_lines(sample) and sample[0] not in ("[", "{"):
        return read_markdown(path, file.whole(), options)
    start = " ".join(line[:20] for line in sample if not line.startswith(("//", "/*")))
    if _PYTHON_START.match(start):
        if (text := python_to_json(file.whole())) is None:
            raise InvalidInputError(f"{path} has single quotes, which JSON has not. Write it with json.dump.")
        return read_json(text, options)
    if _JSON_START.match(start):
        return _read_json(file, sample, options)
    if header := find_header(file.lines, options.text_column):
        return ParsedFile("CSV", read_csv(file.lines, header, options))
    if suffix in _JSON_SUFFIXES or _mostly_json_lines(sample):
        return _read_json(file, sample, options)
    if suffix not in _TABLE_SUFFIXES and any(_MARKDOWN_LINE.match(line) for line in sample):
        return read_markdown(path, file.whole(), options)
    raise InvalidInputError(
        f"{path} is not JSON or Markdown, and no header names a column {short_repr(options.text_column or 'text')}; "
        f"it begins {short_repr(sample[0])}. Add a header, or name the column with --text-column. "
        "To store a file as a document, use `agent-memory load`."
    )


def _sample(file: _TextFile) -> list[str]:
    """The first lines that are not empty. In an export, each may be a whole document."""
    sample, chars = [], 0
    for line in islice(filter(None, map(str.strip, file.lines())), _SAMPLE_LINES):
        sample.append(line)
        if (chars := chars + len(line)) > _SAMPLE_CHARS:
            break
    return sample


def _read_json(file: _TextFile, sample: list[str], options: ReadOptions) -> ParsedFile:
    opens_block = sample[0].startswith("[") or sample[0].endswith(("[", "{"))
    by_line = not opens_block and (is_json_line(sample[0]) or _mostly_json_lines(sample))
    return read_json_lines(file.lines, options) if by_line else read_json(file.whole(), options)


def _mostly_json_lines(sample: list[str]) -> bool:
    return 2 * sum(map(is_json_line, sample)) >= len(sample)
