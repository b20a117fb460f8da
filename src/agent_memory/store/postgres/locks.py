"""Beginning transactions, and their advisory locks. A lock ends with its transaction, so a dead replica leaves none."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg.errors import LockNotAvailable

from agent_memory.errors import StoreError
from agent_memory.store.backend import Mode

WAIT_SECONDS = 60
# A writer does no slow work between two statements, so one that is idle for this long has hung.
STALLED_SECONDS = 20
_RETRY_SECONDS = 2


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) >> 1


_NAMESPACE = _key("agent-memory")
_WRITE = _key("write")
_BEGIN: dict[Mode, str] = {
    "read": "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "claim": "BEGIN ISOLATION LEVEL READ COMMITTED; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{STALLED_SECONDS}s'",
    # Read committed, so that each statement after the lock sees all that earlier writers committed.
    "write": f"""
        BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL lock_timeout = '{_RETRY_SECONDS}s';
        SELECT pg_advisory_xact_lock({_NAMESPACE}, {_WRITE});
        SET LOCAL lock_timeout = '{WAIT_SECONDS}s';
        SET LOCAL idle_in_transaction_session_timeout = '{WAIT_SECONDS * 5}s'
    """,
}
# PostgreSQL's own idle timeout misses a client that stops in the middle of a batch or a reply. It is only the fallback
# for a lock holder with another role, whose activity we cannot see.
_TERMINATE_STALLED_WRITER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = {_NAMESPACE} AND objid = {_WRITE}
      AND datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - make_interval(secs => %s)
"""


def begin(driver: psycopg.Connection, mode: Mode, first_query: str, stalled_seconds: float) -> object:
    """Begin, as the only writer if that is the mode, and return the value of `first_query`: all in one round trip."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            row = driver.execute(f"{_BEGIN[mode]}; {first_query}").set_result(-1).fetchone()
            return row[0] if row else None
        except LockNotAvailable:
            driver.rollback()
        if time.monotonic() > deadline:
            raise busy()
        driver.execute(_TERMINATE_STALLED_WRITER, (stalled_seconds,))


def busy() -> StoreError:
    return StoreError(f"Other work kept the store busy for {WAIT_SECONDS} s, and nothing was written. Try again.")


@contextmanager
def try_task_lock(driver: psycopg.Connection, task: str, stalled_seconds: float) -> Iterator[bool]:
    """In an open transaction, hold a task's lock for as long as this process sends heartbeats."""
    taken = driver.execute(
        f"SET LOCAL idle_in_transaction_session_timeout = {int(stalled_seconds * 3000)};"
        f"SELECT pg_try_advisory_xact_lock({_NAMESPACE}, {_key(f'task {task}')})"
    )
    if taken.set_result(-1).fetchone() != (True,):
        yield False
        return
    done = threading.Event()

    def send_heartbeats() -> None:
        with suppress(psycopg.Error):
            while not done.wait(stalled_seconds / 4):
                driver.execute("SELECT 1")

    heartbeat = threading.Thread(target=send_heartbeats, name=f"lock-{task}", daemon=True)
    heartbeat.start()
    try:
        yield True
    finally:
        done.set()
        heartbeat.join()
