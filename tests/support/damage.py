"""Doing to a store what a disk, a stray tool or a later release would."""

import ctypes
import os
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from agent_memory.store import migrations
from tests.support.postgres import run_sql

_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1

posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes, and lets nobody move an open file")


def tamper(db, script):
    if str(db).startswith("postgres"):
        run_sql(db, script)
    else:
        with closing(sqlite3.connect(db)) as connection:
            connection.executescript(script)


def rows(db, query):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(query).fetchall()


def dump(db):
    with closing(sqlite3.connect(db)) as connection:
        return list(connection.iterdump())


def spoil_table(db, table):
    """Overwrite the first page of a table, in a store that nobody has open."""
    [(page, size)] = rows(db, f"SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = '{table}'")
    with Path(db).open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


@contextmanager
def obeying_file_modes():
    """Root ignores modes by a capability. This thread gives it up, and so do the threads that it starts meanwhile."""
    if os.geteuid() != 0:
        yield
        return
    if sys.platform != "linux":
        pytest.skip("only on Linux can root give up its right to ignore file modes")
    libc = ctypes.CDLL(None)
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    effective = sets[0]
    sets[0] &= ~_CAP_DAC_OVERRIDE
    assert libc.capset(header, sets) == 0
    try:
        yield
    finally:
        sets[0] = effective
        assert libc.capset(header, sets) == 0


def with_steps(*steps):
    """Within this context, the process is a later release that has these migrations too."""
    return patch.object(migrations, "STEPS", (*migrations.STEPS, *steps))
