"""The small files in which hooks and commands keep what they know, outside any repository."""

# The hook command imports this, so it does without pathlib and typing.
# ruff: noqa: PTH103, PTH111, PTH112, PTH118, PTH120, PTH123
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from agent_memory.atomic import StrPath, atomic_write, when_free


def state_folder(name: str) -> str:
    base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.local/state")
    return os.path.join(base, "agent-memory", name)


def read_state(path: str) -> dict[str, object]:
    """Empty where the file is missing or damaged."""
    try:
        with when_free(lambda: open(path, "rb")) as file:
            content = json.load(file)
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def write_state(path: str, content: Mapping[str, object], *, durable: bool = False) -> bool:
    """False where it cannot be written, which no hook fails for."""
    try:
        make_folder_of(path)
        with atomic_write(path, private=True, durable=durable) as file:
            file.write(json.dumps(content).encode())
    except OSError:
        return False
    return True


def make_folder_of(path: str) -> None:
    if not os.path.isdir(folder := os.path.dirname(path)):
        os.makedirs(folder, mode=0o700, exist_ok=True)


def file_name(name: str) -> str:
    """A safe name that is the same each time, and still shows what it is for."""
    return f"{''.join(filter(str.isalnum, name))[-40:]}-{zlib.crc32(ascii(name).encode()):08x}.json"


@contextmanager
def locked(path: StrPath, wait: float = 10) -> Iterator[None]:
    """Against other threads and processes. After `wait` seconds, or in a read-only folder, it goes on without."""
    from agent_memory.locks import lock_file

    with ExitStack() as held:
        with suppress(OSError):
            make_folder_of(lock := f"{path}.lock")
            held.enter_context(lock_file(lock, wait))
        yield
