"""Opening a SQLite file, always through SQLite: closing it any other way would drop this process's locks on it."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import SQLAlchemyError

# "immutable" reads only the main file. It takes no lock, ignores the WAL and creates nothing.
OpenMode = Literal["rw", "ro", "immutable"]
# Our own writers queue elsewhere, so this is the wait for another program, or for the recovery after a crash.
BUSY_SECONDS = 60
# The server's eight fast threads and two background tasks.
_POOL_SIZE = 10
# Small, since each write empties every other connection's cache, and the system caches the file once for all.
_CACHE_KIB = 2 * 1024
# Twice the size at which SQLite restarts the WAL, so that it is truncated only after a large write.
_WAL_SIZE_LIMIT = 8 * 2**20
_URI_QUERY = {"rw": "mode=rw", "ro": "mode=ro", "immutable": "mode=ro&immutable=1"}
_PRAGMAS = (
    "synchronous=FULL",
    # On macOS a plain fsync leaves the data in the drive's cache.
    "fullfsync=ON",
    "foreign_keys=ON",
    "secure_delete=ON",
    "cell_size_check=ON",
    "temp_store=MEMORY",
    # A mapped file turns a failed read into a crash, and counts as resident once for each connection.
    "mmap_size=0",
    f"cache_size=-{_CACHE_KIB}",
    f"journal_size_limit={_WAL_SIZE_LIMIT}",
)


def connect(path: Path, mode: OpenMode) -> sqlite3.Connection:
    # With no host part, so that a Windows share, //host/name, is a path too.
    address = f"file://{path.as_uri().removeprefix('file:').replace('///', '/', 1)}?{_URI_QUERY[mode]}"
    connection = sqlite3.connect(
        address, BUSY_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=256, uri=True
    )
    try:
        if mode == "immutable":
            # Reads the schema, as the pragmas do. SQLite's errors are left to the first use, which may not need it.
            with suppress(sqlite3.Error):
                connection.execute("SELECT 1 FROM sqlite_master LIMIT 0")
        for pragma in () if mode == "immutable" else _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    except UnicodeDecodeError:
        connection.close()
        raise _corrupt_schema() from None
    return connection


class ConnectionPool:
    """Reuses the most recently returned connection, whose cache is warm.

    SQLAlchemy's own pool takes longer to hand one out and back than a short transaction does to run.
    """

    def __init__(self, path: Path, mode: OpenMode) -> None:
        self._engine, self._size = single_engine(path, mode), _POOL_SIZE
        self._idle: list[Connection] = []

    def take(self) -> Connection:
        try:
            return self._idle.pop()
        except IndexError:
            return self._engine.connect()

    def give_back(self, connection: Connection) -> None:
        """What it has not committed is rolled back."""
        with suppress(sqlite3.Error, SQLAlchemyError):
            connection.rollback()
            if not connection.invalidated and len(self._idle) < self._size:
                driver(connection).rollback()
                return self._idle.append(connection)
        return connection.close()

    def close(self) -> None:
        self._size = 0
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


def single_engine(path: Path, mode: OpenMode) -> Engine:
    return create_engine("sqlite://", creator=lambda: connect(path, mode), poolclass=NullPool, hide_parameters=True)


def passive_mode(path: Path) -> OpenMode:
    """The mode that leaves a file unchanged: "rw" would checkpoint an existing WAL, and "ro" would create one."""
    return "ro" if Path(f"{path}-wal").exists() else "rw"


def quick_check(connection: sqlite3.Connection) -> str | None:
    """Reads every page, which takes a few seconds for each gigabyte."""
    return next(iter(run_check(connection, "quick_check")), None)


def run_check(connection: sqlite3.Connection, check: Literal["quick_check", "integrity_check"]) -> list[str]:
    try:
        rows = connection.execute(f"PRAGMA {check}(10)").fetchall()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return [str(error)]
        raise
    lines = [line for (result,) in rows for line in result.splitlines()]
    # From 3.44 on both checks also look inside the word index, which can be rebuilt and so is no damage to the file.
    return [line for line in lines if line != "ok" and not line.startswith("***") and "fts5" not in line.lower()]


def driver(connection: Connection) -> sqlite3.Connection:
    """For the statements that every transaction runs, where SQLAlchemy's own work would be most of the cost."""
    raw = connection.connection.dbapi_connection
    assert isinstance(raw, sqlite3.Connection)
    return raw


def _corrupt_schema() -> sqlite3.DatabaseError:
    """SQLite's own message quotes the corrupt bytes, and Python fails to decode it."""
    error = sqlite3.DatabaseError("malformed database schema")
    error.sqlite_errorcode, error.sqlite_errorname = sqlite3.SQLITE_CORRUPT, "SQLITE_CORRUPT"
    return error
