"""Locking a file against other threads and processes."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import lock_descriptor, unlock_descriptor

_MIN_POLL_SECONDS = 0.0005
_MAX_POLL_SECONDS = 0.05


@contextmanager
def lock_file(path: str | os.PathLike[str], seconds: float = 0) -> Iterator[bool]:
    """Whether the lock was acquired in time. The system releases it if the process dies."""
    # Opened each time, since a lock on a file that has been deleted would exclude nobody.
    handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        started = time.monotonic()
        while not (acquired := lock_descriptor(handle, blocking=False)):
            if (waited := time.monotonic() - started) >= seconds:
                break
            time.sleep(min(_MIN_POLL_SECONDS + waited / 20, _MAX_POLL_SECONDS))
        try:
            yield acquired
        finally:
            if acquired:
                unlock_descriptor(handle)
    finally:
        os.close(handle)
