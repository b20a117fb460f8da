"""A fair write lock, among threads and among processes.

SQLite's own lock is not fair: a waiter sleeps for up to 100 ms while a busy process takes the lock again and again.
It also lets a checkpoint run beside another connection's write, which can damage a store before SQLite 3.51.3.
Every write and checkpoint therefore runs inside a turn.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from agent_memory.store.sqlite import errors
from agent_memory.store.sqlite.files import PRIVATE_FILE, StoreFiles

# Longer than the longest writers, a purge or an upgrade of a large store on a slow disk.
WAIT_SECONDS = 120
# A process that was suspended while it stood first in line must not hold up the others for long.
_LINE_SECONDS = 1.0
_SHORTEST_PAUSE = 0.0005
_LONGEST_PAUSE = 0.05


class WriteLock:
    def __init__(self, files: StoreFiles) -> None:
        self._path = files.main
        self._line, self._turn = files.lock("queue"), files.lock("write")
        self._threads = threading.Lock()

    @contextmanager
    def take(self) -> Iterator[None]:
        deadline = time.monotonic() + WAIT_SECONDS
        if not self._threads.acquire(timeout=WAIT_SECONDS):
            raise errors.busy(self._path, WAIT_SECONDS)
        with ExitStack() as held:
            held.callback(self._threads.release)
            # Whoever waits holds the line, so the process that has just written cannot go again first.
            with errors.explained(self._path), locked(self._line, _LINE_SECONDS):
                if not held.enter_context(locked(self._turn, deadline - time.monotonic())):
                    raise errors.busy(self._path, WAIT_SECONDS)
            yield


@contextmanager
def locked(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Whether the lock was had in time. The system releases it if the process dies."""
    # Opened each time, since a lock on a file that has been deleted would exclude nobody.
    handle = os.open(path, os.O_RDWR | os.O_CREAT, PRIVATE_FILE)
    try:
        started = time.monotonic()
        while not (had := lock_descriptor(handle, blocking=False)) and (waited := time.monotonic() - started) < seconds:
            time.sleep(min(_SHORTEST_PAUSE + waited / 20, _LONGEST_PAUSE))
        try:
            yield had
        finally:
            if had:
                unlock_descriptor(handle)
    finally:
        os.close(handle)
