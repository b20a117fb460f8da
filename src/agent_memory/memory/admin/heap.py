"""Keeping a long-running process small. glibc holds on to freed memory, in a heap for each thread."""

import ctypes
import platform
import sys

from agent_memory.memory.context import Context

_GLIBC = ctypes.CDLL(None) if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8
_INTERVAL_SECONDS = 15.0


def share_between_threads() -> None:
    """Let each thread reuse the memory that others free. This affects only threads that start later."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def trim(_: Context) -> float | None:
    """Return freed memory to the system, for example after loading a large document."""
    if not _GLIBC:
        return None
    _GLIBC.malloc_trim(ctypes.c_size_t(0))
    return _INTERVAL_SECONDS
