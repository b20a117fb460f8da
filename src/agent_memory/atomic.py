"""Replacing a file so that a reader sees the old content or the new, never a part."""

# Hooks import this, so it does without pathlib, tempfile and typing, which are slow to import.
# ruff: noqa: PTH100, PTH101, PTH103, PTH105, PTH108, PTH110, PTH112, PTH116, PTH118, PTH120, PTH123
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

StrPath = str | os.PathLike[str]

TEMP_SUFFIX = ".part"
_RETRIES = 50 if os.name == "nt" else 0


@contextmanager
def atomic_write(path: StrPath, *, private: bool = False, durable: bool = True) -> Iterator[BufferedWriter]:
    """Writes through a symlink. The file keeps its permissions, unless it is to be `private` to its owner."""
    if not os.path.isdir(folder := os.path.dirname(path := os.path.realpath(path))):
        os.makedirs(folder, exist_ok=True)
    with temp_file_beside(path) as temp:
        with open(temp, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if not private:
            os.chmod(temp, os.stat(path).st_mode if os.path.exists(path) else 0o644)
        replace_file(temp, path, durable=durable)


@contextmanager
def temp_file_beside(path: StrPath) -> Iterator[str]:
    """An empty, owner-only file in the same folder, which is deleted unless it was renamed."""
    folder, name = os.path.split(os.path.abspath(path))
    temp = os.path.join(folder, f".{name}.{os.urandom(4).hex()}{TEMP_SUFFIX}")
    os.close(os.open(temp, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    try:
        yield temp
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temp)


def replace_file(source: StrPath, target: StrPath, *, durable: bool = True) -> None:
    when_free(lambda: os.replace(source, target))
    if durable:
        sync_folder(os.path.dirname(target) or ".")


def when_free(use: "Callable[[], T]") -> "T":
    """Windows refuses a file while it is being replaced, read or scanned for viruses, which lasts a moment."""
    for _ in range(_RETRIES):
        with suppress(PermissionError):
            return use()
        time.sleep(0.01)
    return use()


def sync_folder(folder: StrPath) -> None:
    """Make a new name durable. Windows and some file systems cannot, and need not."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
