"""Staying connected to the right file while it may be deleted, moved, replaced or put back."""

import enum
import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from sqlalchemy import Connection

from agent_memory.errors import StoreError
from agent_memory.locks import lock_file
from agent_memory.store.sqlite import errors, schema
from agent_memory.store.sqlite.connections import BUSY_SECONDS, ConnectionPool, OpenMode, connect, driver, quick_check
from agent_memory.store.sqlite.copies import copy_open
from agent_memory.store.sqlite.files import Snapshot, StoreFiles, WriteLock

log = logging.getLogger(__name__)

# A damaged store is checked again periodically, for at most this fraction of the time.
_RECHECK_FRACTION = 0.05
_RECHECK_SECONDS = 2.0
_DRAIN_SECONDS = 5


class FileState(enum.Enum):
    INTACT = enum.auto()
    MISSING = enum.auto()
    # Another file has the name, or other content is in the same file.
    REPLACED = enum.auto()
    OVERWRITTEN = enum.auto()
    WAL_LOST = enum.auto()


class OpenFile:
    """SQLite goes on writing to a file that has been deleted, so `state` is checked before and after each write."""

    def __init__(self, files: StoreFiles, mode: OpenMode) -> None:
        self._files = files
        self._pool = ConnectionPool(files.main, mode)
        before = files.snapshot()
        with ExitStack() as undo:
            # The last connection to close checkpoints the WAL, unless it is read-only.
            self._reader = undo.enter_context(closing(connect(files.main, "ro")))
            # Still reaches the file once no new connection could.
            self._spare = undo.enter_context(closing(connect(files.main, mode)))
            self.file_id = self._spare.execute("PRAGMA user_version").fetchone()[0]
            self.last_snapshot = files.snapshot()
            if self.last_snapshot.main != before.main:
                raise StoreError(f"{files.main} was replaced just now. Try again.")
            undo.pop_all()
        self._changes = 0
        self._rescued = False
        self._damage: StoreError | None = None
        self._recheck_at = 0.0

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        connection = self._pool.take()
        try:
            if connection.info.get("changes", 0) != self._changes:
                # Cached pages would hide what another program did to the file.
                connection.info["changes"] = self._changes
                driver(connection).execute("PRAGMA shrink_memory")
            yield connection
        finally:
            self._pool.give_back(connection)

    def state(self) -> FileState:
        """Costs three `stat` calls, and a read of the header when the main file has changed, as at a checkpoint."""
        last, current = self.last_snapshot, self._files.snapshot()
        if current.main != last.main:
            return FileState.REPLACED if current.main else FileState.MISSING
        if (current.size, current.modified) != (last.size, last.modified):
            if self._files.file_id() != self.file_id:
                return FileState.OVERWRITTEN
            self._changes += 1
            self._recheck_at = 0.0
            if current.size < last.size:
                self.suspect_damage(errors.DamagedError(self._files.main, "it has become shorter"))
        if current.identities != last.identities:
            return FileState.WAL_LOST
        self.last_snapshot = current
        return FileState.INTACT

    def suspect_damage(self, damage: StoreError) -> None:
        self._damage = self._damage or damage

    def require_undamaged(self) -> None:
        """A write to a damaged file might never be readable, so writes are refused until a full check passes."""
        if self._damage and time.monotonic() >= self._recheck_at:
            started = time.monotonic()
            with self.connect() as connection:
                finding = quick_check(driver(connection))
            self._damage = errors.DamagedError(self._files.main, finding) if finding else None
            pause = max(_RECHECK_SECONDS, (time.monotonic() - started) / _RECHECK_FRACTION)
            # Back off only after confirmed damage: a new suspicion must be checked before it refuses writes.
            self._recheck_at = started + pause if finding else 0.0
        if damage := self._damage:
            raise damage.with_traceback(None)

    def checkpoint(self, seconds: float) -> bool:
        """Truncate the WAL, with the write lock held. False if a reader still needs it after this long."""
        self._spare.execute(f"PRAGMA busy_timeout={int(seconds * 1000)}")
        try:
            return not self._spare.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            self._spare.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")

    def rescue(self) -> None:
        """Back up what only these connections can still read. A folder that was deleted is not recreated."""
        if self._rescued:
            return
        self._rescued = True
        try:
            kept = self._files.backup_path("rescued")
            copy_open(self._reader, self._files.main, kept)
        except (StoreError, OSError, sqlite3.Error) as error:
            log.error("%s is no longer the file that was open, which could not be saved: %s", self._files.main, error)
        else:
            log.warning("%s is no longer the file that was open, which was saved as %s.", self._files.main, kept)

    def reset_rescue(self) -> None:
        self._rescued = False

    def owns_wal(self, snapshot: Snapshot) -> bool:
        return snapshot.wal is not None and snapshot.wal == self.last_snapshot.wal

    def close(self, *, checkpoint_first: bool) -> None:
        if checkpoint_first and not self._damage:
            self._reader.close()
        self._pool.close()
        for connection in (self._spare, self._reader):
            with suppress(sqlite3.Error):
                connection.close()


class FileMonitor:
    def __init__(self, files: StoreFiles, write_lock: WriteLock, *, read_only: bool) -> None:
        self._files, self._write_lock, self._read_only = files, write_lock, read_only
        self._condition = threading.Condition()
        self._file: OpenFile | None = None
        self._users = 0
        self._reopen = False
        self._missing_lock: ExitStack | None = None

    @contextmanager
    def use(self) -> Iterator[OpenFile]:
        """The file that has the store's name now, or an error."""
        with self._condition, errors.translated(self._files.main):
            file = self._current()
            self._users += 1
        try:
            yield file
        finally:
            with self._condition:
                self._users -= 1
                self._condition.notify_all()

    def reopen(self) -> None:
        """SQLite quietly opens a read-only file for reading, and stays so when the file no longer is."""
        self._reopen = True

    def close(self) -> None:
        with self._condition:
            self._release_missing_lock()
            if self._file:
                try:
                    intact = self._file.state() is FileState.INTACT
                except OSError:
                    intact = False
                self._close_file(self._file, checkpoint_first=intact)

    def _current(self) -> OpenFile:
        while file := self._file:
            state = file.state()
            if state is FileState.MISSING:
                self._handle_missing(file)
                raise errors.missing(self._files.main)
            if state is FileState.INTACT and self._missing_lock:
                file.reset_rescue()
            self._release_missing_lock()
            if state is FileState.INTACT and not self._reopen:
                return file
            if not self._users:
                self._handle_change(file, state)
            elif not self._condition.wait_for(lambda: not self._users or self._file is not file, _DRAIN_SECONDS):
                raise StoreError(f"{self._files.main} has changed, and is being opened again. Try again.")
        return self._open()

    def _open(self) -> OpenFile:
        if self._read_only:
            schema.prepare_to_read(self._files)
        else:
            schema.prepare_to_write(self._files, self._write_lock)
        self._file, self._reopen = OpenFile(self._files, "ro" if self._read_only else "rw"), False
        return self._file

    def _handle_missing(self, file: OpenFile) -> None:
        if self._read_only:
            return
        # Locked again each time: whatever deleted the store may have deleted the lock file too.
        self._release_missing_lock()
        self._missing_lock = ExitStack()
        with suppress(OSError):
            self._missing_lock.enter_context(lock_file(self._files.lock(schema.MISSING_LOCK)))
        file.rescue()

    def _release_missing_lock(self) -> None:
        if self._missing_lock:
            self._missing_lock.close()
            self._missing_lock = None

    def _handle_change(self, file: OpenFile, state: FileState) -> None:
        if self._read_only or state is FileState.INTACT:
            self._close_file(file, checkpoint_first=False)
        elif state is FileState.WAL_LOST:
            self._recover_wal(file)
        else:
            self._handle_replacement(file, state)

    def _recover_wal(self, file: OpenFile) -> None:
        """The WAL was deleted, and with it the newest writes, but the open connections can still read it."""
        with self._write_lock.acquire():
            current = self._files.snapshot()
            has_newer_wal = current.wal_size and not file.owns_wal(current)
            if has_newer_wal or not file.checkpoint(_DRAIN_SECONDS):
                file.rescue()
            elif file.owns_wal(current) or current.shm == file.last_snapshot.shm:
                self._files.move_wal_aside()
            self._close_file(file, checkpoint_first=False)

    def _handle_replacement(self, file: OpenFile, state: FileState) -> None:
        """The old connections are kept until a store is there, because the old file may yet be put back."""
        if state is FileState.REPLACED:
            file.rescue()
        if file.owns_wal(self._files.snapshot()) and not schema.version_of(self._files.main, "immutable"):
            raise errors.DamagedError(self._files.main, "it is empty")
        with self._write_lock.acquire():
            current = self._files.snapshot()
            is_copy = self._files.file_id() == file.file_id and current.size == file.last_snapshot.size
            if file.owns_wal(current) and not is_copy:
                self._files.move_wal_aside()
            self._close_file(file, checkpoint_first=False)
        self._open().suspect_damage(errors.DamagedError(self._files.main, "it was replaced"))

    def _close_file(self, file: OpenFile, *, checkpoint_first: bool) -> None:
        self._file = None
        file.close(checkpoint_first=checkpoint_first)
