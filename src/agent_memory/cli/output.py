"""Printing. `quick` uses this too, so it imports little."""

import io
import re
import sys

# Stored text must not be able to move the cursor or change the terminal's title.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def use_utf8() -> None:
    """On Windows, a pipe or a file would get the system's code page, which lacks most letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def echo(text: str, *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    print(_CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text), file=stream, flush=True)


def remark(note: str | None) -> None:
    if note:
        echo(note, err=True)


def fail(message: str) -> None:
    remark(f"Error: {message}")
    sys.exit(1)


def terminal_columns() -> int | None:
    if not sys.stdout.isatty():
        return None
    import shutil

    return shutil.get_terminal_size().columns
