"""Staying connected to the right file while it may be deleted, moved, replaced or put back."""

import enum
import logging
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from sqlalchemy import Connection

from agent_memory.errors import StoreError
from agent_memory.store.migrations import Step
from agent_memory.store.sqlite import errors, schema
from agent_memory.store.sqlite.connections import BUSY_SECONDS, OpenMode, connect, driver, first_damage, pooled_engine
from agent_memory.store.sqlite.copies import copy_open
from agent_memory.store.sqlite.files import Snapshot, StoreFiles
from agent_memory.store.sqlite.locks import WriteLock, locked

log = logging.getLogger(__name__)

# A damaged store is read through again now and then, for at most this share of the time.
_RECHECK_SHARE = 0.05
_RECHECK_SECONDS = 2.0

_DRAIN_SECONDS = 5


class FileState(enum.Enum):
    INTACT = enum.auto()
    MISSING = enum.auto()
    # Another file has the name, or other content is in the same file.
    REPLACED = enum.auto()
    OVERWRITTEN = enum.auto()
    LOG_LOST = enum.auto()


class OpenFile:
    """SQLite goes on writing to a file that has been deleted, so `fate` is asked before and after each write."""

    def __init__(self, files: StoreFiles, opening: OpenMode) -> None:
        self._files = files
        self._engine = pooled_engine(files.main, opening)
        before = files.snapshot()
        with ExitStack() as undo:
            # The last connection to close folds the log into the file, unless it is one that cannot write.
            self._reader = undo.enter_context(closing(connect(files.main, "ro")))
            # Still reaches the file once no new connection could.
            self._spare = undo.enter_context(closing(connect(files.main, opening)))
            self.seal = self._spare.execute("PRAGMA user_version").fetchone()[0]
            self.seen = files.snapshot()
            if self.seen.main != before.main:
                raise StoreError(f"{files.main} was replaced just now. Try again.")
            undo.pop_all()
        self._changes = 0
        self._rescued = False
        self._damage: StoreError | None = None
        self._recheck_at = 0.0

    def connect(self) -> Connection:
        connection = self._engine.connect()
        if connection.info.setdefault("changes", self._changes) != self._changes:
            # Cached pages would hide what another program did to the file.
            connection.info["changes"] = self._changes
            driver(connection).execute("PRAGMA shrink_memory")
        return connection

    def state(self) -> FileState:
        """Three `stat` calls, and a look at the header when the main file has changed, as at a checkpoint."""
        seen, sighting = self.seen, self._files.snapshot()
        if sighting.main != seen.main:
            return FileState.REPLACED if sighting.main else FileState.MISSING
        if (sighting.size, sighting.modified) != (seen.size, seen.modified):
            if self._files.seal() != self.seal:
                return FileState.OVERWRITTEN
            self._changes += 1
            self._recheck_at = 0.0
            if sighting.size < seen.size:
                self.suspect(errors.DamagedError(self._files.main, "it has become shorter"))
        if sighting.identities != seen.identities:
            return FileState.LOG_LOST
        self.seen = sighting
        return FileState.INTACT

    def suspect(self, damage: StoreError) -> None:
        self._damage = self._damage or damage

    def require_sound(self) -> None:
        """A write into a damaged file might never be read again, so none is taken until a full check passes."""
        if self._damage and time.monotonic() >= self._recheck_at:
            started = time.monotonic()
            with self.connect() as connection:
                finding = first_damage(driver(connection))
            self._damage = errors.DamagedError(self._files.main, finding) if finding else None
            pause = max(_RECHECK_SECONDS, (time.monotonic() - started) / _RECHECK_SHARE)
            # Only damage that was found waits: a new suspicion must not refuse writes unchecked.
            self._recheck_at = started + pause if finding else 0.0
        if damage := self._damage:
            raise damage.with_traceback(None)

    def empty_log(self, seconds: float) -> bool:
        """Inside a turn. False if a reader still needs the log after this long."""
        self._spare.execute(f"PRAGMA busy_timeout={int(seconds * 1000)}")
        try:
            return not self._spare.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            self._spare.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")

    def rescue(self) -> None:
        """Save what only these connections can still reach. A folder that was deleted whole is not made again."""
        if self._rescued:
            return
        self._rescued = True
        try:
            kept = self._files.name_for_copy("rescued")
            copy_open(self._reader, self._files.main, kept)
        except (StoreError, OSError, sqlite3.Error) as error:
            log.error("%s is no longer the file that was open, which could not be saved: %s", self._files.main, error)
        else:
            log.warning("%s is no longer the file that was open, which was saved as %s.", self._files.main, kept)

    def came_back(self) -> None:
        self._rescued = False

    def owns_log(self, sighting: Snapshot) -> bool:
        return sighting.log is not None and sighting.log == self.seen.log

    def close(self, *, fold_log: bool) -> None:
        if fold_log and not self._damage:
            self._reader.close()
        self._engine.dispose()
        for connection in (self._spare, self._reader):
            with suppress(sqlite3.Error):
                connection.close()


class FileMonitor:
    def __init__(self, files: StoreFiles, turns: WriteLock, steps: Sequence[Step], *, read_only: bool) -> None:
        self._files, self._turns, self._steps, self._read_only = files, turns, steps, read_only
        self._state = threading.Condition()
        self._file: OpenFile | None = None
        self._users = 0
        self._reopen = False
        self._missed: ExitStack | None = None

    @contextmanager
    def use(self) -> Iterator[OpenFile]:
        """The file that has the store's name now, or an error."""
        with self._state, errors.explained(self._files.main):
            file = self._current()
            self._users += 1
        try:
            yield file
        finally:
            with self._state:
                self._users -= 1
                self._state.notify_all()

    def reopen(self) -> None:
        """SQLite quietly opens a read-only file for reading, and stays so when the file no longer is."""
        self._reopen = True

    def close(self) -> None:
        with self._state:
            self._stop_missing()
            if self._file:
                try:
                    intact = self._file.state() is FileState.INTACT
                except OSError:
                    intact = False
                self._let_go(self._file, fold_log=intact)

    def _current(self) -> OpenFile:
        while file := self._file:
            fate = file.state()
            if fate is FileState.MISSING:
                self._miss(file)
                raise errors.missing(self._files.main)
            if fate is FileState.INTACT and self._missed:
                file.came_back()
            self._stop_missing()
            if fate is FileState.INTACT and not self._reopen:
                return file
            if not self._users:
                self._part_with(file, fate)
            elif not self._state.wait_for(lambda: not self._users or self._file is not file, _DRAIN_SECONDS):
                raise StoreError(f"{self._files.main} has changed, and is being opened again. Try again.")
        return self._open()

    def _open(self) -> OpenFile:
        if self._read_only:
            schema.prepare_to_read(self._files, self._steps)
        else:
            schema.prepare_to_write(self._files, self._turns, self._steps)
        self._file, self._reopen = OpenFile(self._files, "ro" if self._read_only else "rw"), False
        return self._file

    def _miss(self, file: OpenFile) -> None:
        if self._read_only:
            return
        # Taken anew each time: whatever deleted the store may have deleted the lock's file too.
        self._stop_missing()
        self._missed = ExitStack()
        with suppress(OSError):
            self._missed.enter_context(locked(self._files.lock(schema.MISSED)))
        file.rescue()

    def _stop_missing(self) -> None:
        if self._missed:
            self._missed.close()
            self._missed = None

    def _part_with(self, file: OpenFile, fate: FileState) -> None:
        if self._read_only or fate is FileState.INTACT:
            self._let_go(file, fold_log=False)
        elif fate is FileState.LOG_LOST:
            self._save_log(file)
        else:
            self._follow_replacement(file, fate)

    def _save_log(self, file: OpenFile) -> None:
        """The log was deleted, and with it the newest writes, but the open connections still read it."""
        with self._turns.take():
            sighting = self._files.snapshot()
            written_past = sighting.log_size and not file.owns_log(sighting)
            if written_past or not file.empty_log(_DRAIN_SECONDS):
                file.rescue()
            elif file.owns_log(sighting) or sighting.log_index == file.seen.log_index:
                self._files.set_log_aside()
            self._let_go(file, fold_log=False)

    def _follow_replacement(self, file: OpenFile, fate: FileState) -> None:
        """The old connections are kept until a store is there, because the old file may yet be put back."""
        if fate is FileState.REPLACED:
            file.rescue()
        if file.owns_log(self._files.snapshot()) and not schema.version_of(self._files.main, "bare", self._steps):
            raise errors.DamagedError(self._files.main, "it is empty")
        with self._turns.take():
            sighting = self._files.snapshot()
            is_copy = self._files.seal() == file.seal and sighting.size == file.seen.size
            if file.owns_log(sighting) and not is_copy:
                self._files.set_log_aside()
            self._let_go(file, fold_log=False)
        self._open().suspect(errors.DamagedError(self._files.main, "it was replaced"))

    def _let_go(self, file: OpenFile, *, fold_log: bool) -> None:
        self._file = None
        file.close(fold_log=fold_log)
