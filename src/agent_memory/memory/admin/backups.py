"""Backing a store up, restoring it, upgrading its format and moving it to PostgreSQL."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from agent_memory.config import Settings
from agent_memory.errors import ConfigError, InvalidInputError, NoStoreError, StoreError
from agent_memory.memory.context import Context
from agent_memory.records import now
from agent_memory.schemas.admin import BackupList, BackupReply, ListedBackup, MigrateReply, RestoreReply
from agent_memory.schemas.transfer import MoveReply
from agent_memory.store import Backups, Store, scratch_backup
from agent_memory.store.migrations import (
    FORMAT_KEY,
    STORE_ID_KEY,
    UPGRADE_BACKUP_KEY,
    UPGRADED_AT_KEY,
    UPGRADED_FROM_KEY,
)
from agent_memory.store.queries import integrity, meta

log = logging.getLogger(__name__)

_INTERVAL = timedelta(days=1)
# Short, because a laptop's timers pause while it sleeps.
_POLL_SECONDS = 15 * 60


class _StoppedError(Exception):
    """The server is stopping, so the copy is cancelled."""


def back_up(settings: Settings, target: Path | None, *, force: bool = False) -> BackupReply:
    file = _backups(settings, "Use `pg_dump --format custom --file FILE URL`").create(target, force=force)
    return BackupReply(file=str(file), size_bytes=file.stat().st_size)


def list_backups(settings: Settings) -> BackupList:
    backups = _backups(settings, "List your dumps instead")
    listed = [
        ListedBackup(file=str(backup.path), reason=backup.reason, made_at=backup.made_at, size_bytes=backup.size)
        for backup in backups.find()
    ]
    return BackupList(folder=str(backups.folder), backups=tuple(listed))


def restore(settings: Settings, source: Path, *, force: bool = False) -> RestoreReply:
    backups = _backups(settings, "Stop the servers, and use `pg_restore --dbname URL FILE` on a new, empty database")
    done = backups.restore(source.absolute(), force=force)
    store = os.path.realpath(settings.db)
    return RestoreReply(
        store=store, memories=done.memories, purged=done.purged or None, replaced=done.kept and str(done.kept)
    )


@contextmanager
def scratch_copy(settings: Settings, backup: Path) -> Iterator[Settings]:
    """Settings that open a temporary copy of a backup, so that the backup itself is never changed or upgraded."""
    if not backup.is_file() or not backup.stat().st_size:
        raise InvalidInputError(f"{backup} is missing or empty. `agent-memory restore` lists the backups.")
    with scratch_backup(backup.absolute(), None if settings.is_postgres else Path(settings.db)) as copy:
        yield settings.model_copy(update={"db": str(copy)})


def back_up_on_schedule(ctx: Context) -> float | None:
    backups = ctx.store.backend.backups
    if backups is None or not ctx.settings.backups_kept:
        return None
    with ctx.store.backend.try_lock("backup") as locked:
        try:
            if locked:
                _back_up_if_due(ctx, backups)
        except _StoppedError:
            return None
        except StoreError as error:
            # Not raised: the usual quick retry would read a whole damaged store every few seconds.
            log.error("The daily backup failed, and the earlier ones were kept: %s", error)
    return _POLL_SECONDS


def migrate(ctx: Context, started: datetime) -> MigrateReply:
    """Reports an upgrade made since `started`, which is a moment before the store was first opened."""
    backend = ctx.store.backend
    with ctx.read() as tx:
        version, before, when = (meta.get(tx, key) for key in (FORMAT_KEY, UPGRADED_FROM_KEY, UPGRADED_AT_KEY))
        dumped = meta.get(tx, UPGRADE_BACKUP_KEY)
    reply = MigrateReply(store=backend.location, format=int(version or 0))
    if not (before and when and datetime.fromisoformat(when) >= started):
        return reply
    kept = backend.backups.find("upgrade") if backend.backups else []
    return reply.model_copy(update={"upgraded_from": int(before), "backup": str(kept[0].path) if kept else dumped})


def move(source: Settings, target: Settings, progress: Callable[[str], None]) -> MoveReply:
    """The source is only read, so it stays a complete store to go back to."""
    if not target.is_postgres:
        raise InvalidInputError("The target is not a PostgreSQL URL. Give postgresql://USER@HOST/DATABASE.")
    if source.is_postgres:
        raise InvalidInputError("The store in use is on PostgreSQL already. Name the SQLite file with --from.")
    with closing(Store(source, read_only=True)) as old, closing(Store(target)) as new:
        try:
            moved = old.copy_to(new, progress)
        except NoStoreError:
            raise InvalidInputError(f"There is no store at {old.backend.location}. Name one with --from.") from None
        return MoveReply(
            source=old.backend.location,
            target=new.backend.location,
            rows=moved.rows,
            note="The target's tokens were kept, so the file's were not copied." if moved.tokens_left_behind else None,
        )


def _back_up_if_due(ctx: Context, backups: Backups) -> None:
    def stop_if_closing() -> None:
        if ctx.wakeups.stopping.is_set():
            raise _StoppedError

    with ctx.read() as tx:
        store_id, is_empty = meta.get(tx, STORE_ID_KEY), integrity.is_empty(tx)
        size = tx.backend.size(tx.connection)
    backups.remove_old_temp_files()
    # A store that was deleted and recreated must not rotate away the only backups of the old one.
    own = backups.dailies(store_id)
    # abs(), because a backup that a wrong clock dated in the future must not postpone all later ones.
    if (is_empty and not own) or any(abs(now() - backup.made_at) < _INTERVAL for backup in own):
        return
    if warning := ctx.store.backend.disk_warning(size):
        raise StoreError(warning)
    log.info("Backed up the store to %s.", backups.create_daily(own[ctx.settings.backups_kept - 1 :], stop_if_closing))


def _backups(settings: Settings, instead: str) -> Backups:
    if settings.is_postgres or (backups := Store(settings).backend.backups) is None:
        raise ConfigError(
            f"This command is for SQLite, and the store is on PostgreSQL. {instead}. "
            "`agent-memory export` and `import` work on both."
        )
    return backups
