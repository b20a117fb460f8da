"""Reading a transcript's lines as JSON, in memory that does not grow with the file."""

# ruff: noqa: PTH123
import io
import json
import os
from collections.abc import Iterator
from contextlib import suppress

import zstandard

from agent_memory.clients import opencode_database as database
from agent_memory.clients.base import Json

# Room for a prompt with several images.
_MAX_LINE_BYTES = 32 * 2**20


def lines_of(path: str, start: int = 0, containing: bytes = b"") -> Iterator[tuple[int, Json | None]]:
    """Each line with the offset of its start. One that cannot be read is None."""
    if database.holds(path):
        yield from ((at, _parsed(line)) for at, line in database.lines_of(path, start) if containing in line)
        return
    with open(path, "rb") as file:
        if path.endswith(".json"):
            yield from ((0, record) for record in _document(file.read()))
        elif path.endswith(".zst"):
            try:
                plain = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
                yield from (line for line in _lines(io.BufferedReader(plain), containing) if line[0] >= start)
            except zstandard.ZstdError:
                yield start, None
        else:
            file.seek(min(start, size_of(path)))
            yield from _lines(file, containing)


def records_of(path: str, *, start: int = 0, last_bytes: int | None = None, containing: bytes = b"") -> Iterator[Json]:
    """The lines that can be read, of a file that may be missing."""
    try:
        start = start if last_bytes is None else max(start, size_of(path) - last_bytes)
        yield from (record for _, record in lines_of(path, start, containing) if record is not None)
    except OSError:
        return


def header_of(path: str) -> Json:
    return next(records_of(path), {})


def size_of(path: str) -> int:
    """0 for anything but a transcript."""
    if database.holds(path):
        with suppress(OSError):
            return database.size_of(path)
    return os.path.getsize(path) if os.path.isfile(path) else 0  # noqa: PTH113, PTH202


def modified_at(path: str) -> float:
    return database.modified_at(path) if database.holds(path) else os.path.getmtime(path)  # noqa: PTH204


def sample_before(path: str, end: int, length: int) -> bytes:
    """Something of the bytes before `end`, which changes if the client rewrites them."""
    if database.holds(path):
        return database.id_before(path, end)
    with open(path, "rb") as file:
        file.seek(max(end - length, 0))
        return file.read(min(end, length))


def _lines(file: io.BufferedReader, containing: bytes) -> Iterator[tuple[int, Json | None]]:
    start = file.tell()
    while line := file.readline(_MAX_LINE_BYTES):
        if line.strip() and containing in line:
            yield start, _parsed(line)
        while len(line) == _MAX_LINE_BYTES and not line.endswith(b"\n"):
            line = file.readline(_MAX_LINE_BYTES)
        start = file.tell()


def _parsed(line: bytes) -> Json | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _document(content: bytes) -> list[Json | None]:
    """Some versions write one document, with its messages in a list."""
    header = _parsed(content)
    messages = header.pop("messages", None) if header else None
    return (
        [header, *(one if isinstance(one, dict) else None for one in messages)]
        if isinstance(messages, list)
        else [None]
    )
