"""The small files in which hooks keep what they know between runs, outside any repository."""

# Hooks import this, so it does without pathlib and typing.
# ruff: noqa: PTH103, PTH111, PTH118, PTH120, PTH123
import json
import os
import sys
from collections.abc import Mapping

from agent_memory.atomic import atomic_write


def state_folder(name: str) -> str:
    base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.local/state")
    return os.path.join(base, "agent-memory", name)


def read_state(path: str) -> dict[str, object]:
    """Empty where the file is missing or damaged."""
    try:
        with open(path, "rb") as file:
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
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)


class SavedAttributes:
    """The attributes that a subclass has set before it calls `__init__` are kept in a file, under their own names."""

    def __init__(self, path: str) -> None:
        blank, stored = dict(vars(self)), read_state(path)
        vars(self).update({name: stored[name] for name in blank if type(stored.get(name)) is type(blank[name])})
        self._path, self._names = path, list(blank)
        self._saved = self._as_json()

    def save(self) -> bool:
        if (content := self._as_json()) != self._saved:
            if not write_state(self._path, json.loads(content)):
                return False
            self._saved = content
        return True

    def _as_json(self) -> str:
        return json.dumps({name: getattr(self, name) for name in self._names})


class Lock:
    """Waits for other processes, and is held until `release`. Windows, and a folder that is read-only, go without."""

    def __init__(self, path: str) -> None:
        self._handle: int | None = None
        if sys.platform != "win32":
            import fcntl

            try:
                make_folder_of(path)
                self._handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
                fcntl.flock(self._handle, fcntl.LOCK_EX)
            except OSError:
                pass

    def release(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = None
