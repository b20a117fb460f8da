"""Input to commands: paths as the user typed them, and standard input up to a limit."""

import glob
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from agent_memory import limits
from agent_memory.cli.output import remark
from agent_memory.decoding import decode, encoding_note, encoding_of
from agent_memory.errors import InvalidInputError

STANDARD_STREAM = "-"
EncodingOption = Annotated[str | None, typer.Option(help="Override the detected encoding, as in cp1251 or mac-roman.")]
# In UTF-32, with a byte order mark.
_NOTE_BYTES = 4 * (limits.TEXT_CHARS + 1)
_BLOCK_BYTES = 2**20
_ANSWER_CHARS = 100


def expand_path(given: Path | str) -> Path:
    """Shells on Windows leave `~` and variables to the program. A file that really has the name comes first."""
    if os.path.lexists(given):
        return Path(given)
    return Path(os.path.expanduser(os.path.expandvars(given) if sys.platform == "win32" else given))  # noqa: PTH111


def expand_paths(given: Iterable[Path | str]) -> list[Path]:
    """Also expand wildcards, which shells on Windows do not."""
    paths: list[Path] = []
    for path in map(expand_path, given):
        matches = [] if os.path.lexists(path) else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        paths += [Path(match) for match in matches] or [path]
    return paths


def read_note() -> str:
    limit = f"{limits.TEXT_CHARS:,} characters. Store longer text with `agent-memory load`"
    return _read_text(_NOTE_BYTES, limit, None)


def read_document(encoding: str | None) -> str:
    return _read_text(limits.DOCUMENT_BYTES, f"{limits.DOCUMENT_BYTES >> 20} MB. Split it", encoding)


@contextmanager
def as_regular_file(path: Path) -> Iterator[Path]:
    """An import reads its file more than once, which a pipe or a device does not allow."""
    is_standard = str(path) == STANDARD_STREAM
    if not is_standard and (path.is_file() or path.is_dir() or not path.exists()):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "input"
        with nullcontext(sys.stdin.buffer) if is_standard else path.open("rb") as source, copy.open("wb") as target:
            while block := source.read(_BLOCK_BYTES):
                if target.tell() + len(block) > limits.IMPORT_BYTES:
                    raise InvalidInputError(
                        f"The input is over the limit of {limits.IMPORT_BYTES >> 20} MB. "
                        "Split it or, if it is an export, save it as a file."
                    )
                target.write(block)
        yield copy


def agrees(question: str) -> bool:
    typer.echo(f"{question} [y/N] ", nl=False, err=True)
    return sys.stdin.readline(_ANSWER_CHARS).strip().lower() in ("y", "yes")


def confirm(question: str, refusal: str) -> None:
    if not agrees(question):
        raise InvalidInputError(f"{refusal} Answer y, or pass --yes.")


def _read_text(max_bytes: int, limit: str, chosen: str | None) -> str:
    if len(data := sys.stdin.buffer.read(max_bytes + 1)) > max_bytes:
        raise InvalidInputError(f"The input is over the limit of {limit}.")
    encoding = encoding_of(data, chosen)
    remark(encoding_note(encoding))
    return decode(data, encoding)
