"""Reading a transcript's lines as JSON, in memory that does not grow with the file."""

# ruff: noqa: PTH123
import io
import json
import os
from collections.abc import Iterator

import zstandard

from agent_memory.clients.base import Json

# Room for a prompt with several images.
_MAX_LINE_BYTES = 32 * 2**20


def lines_of(path: str, start: int = 0, containing: bytes = b"") -> Iterator[tuple[int, Json | None]]:
    """Each line with the offset of its start. One that cannot be read is None."""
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
    """0 for anything but a file."""
    return os.path.getsize(path) if os.path.isfile(path) else 0  # noqa: PTH113, PTH202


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
