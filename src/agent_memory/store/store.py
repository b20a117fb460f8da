"""Choosing the back end, and handing out transactions."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from agent_memory.config import Settings
from agent_memory.errors import AccessError, ConfigError, InvalidInputError
from agent_memory.records import OWNER, Access
from agent_memory.store.backend import Backend, Mode, Tx
from agent_memory.store.sqlite.backend import SqliteBackend
from agent_memory.store.sqlite.errors import translated

if TYPE_CHECKING:
    from agent_memory.store.postgres.bulk import Moved


class Store:
    """Nothing is opened before the first transaction, so a broken store can recover without a restart."""

    def __init__(self, settings: Settings, *, read_only: bool = False) -> None:
        self.backend: Backend = _backend(settings, read_only)

    def read(self, access: Access = OWNER) -> AbstractContextManager[Tx]:
        return self._begin("read", access)

    def write(self, access: Access = OWNER) -> AbstractContextManager[Tx]:
        require_write(access)
        return self._begin("write", access)

    def claim(self) -> AbstractContextManager[Tx]:
        return self._begin("claim", OWNER)

    def copy_to(self, target: "Store", progress: Callable[[str], None]) -> "Moved":
        """From SQLite into an empty PostgreSQL database."""
        from agent_memory.store.postgres.bulk import move

        return move(self.backend, target.backend, progress)

    def refuse_own_file(self, path: Path) -> None:
        """Raise if the path is the store. Writing to it would destroy it, and even reading would drop our locks."""
        if path.exists() and any(own.exists() and path.samefile(own) for own in self.backend.files):
            raise InvalidInputError(f"{path} is the store itself, which MEMORY_DB points at. Name another file.")

    def close(self) -> None:
        self.backend.close()

    @contextmanager
    def _begin(self, mode: Mode, access: Access) -> Iterator[Tx]:
        with self.backend.transaction(mode) as connection:
            yield Tx(connection, self.backend, access)


@contextmanager
def scratch_store(settings: Settings, path: Path) -> Iterator[Store]:
    """A temporary store on the disk where `path` would be created."""
    nearest = next(folder for folder in path.parents if folder.exists())
    with (
        translated(path),
        tempfile.TemporaryDirectory(prefix=".doctor-", dir=nearest) as folder,
        closing(Store(settings.model_copy(update={"db": str(Path(folder, path.name))}))) as store,
    ):
        yield store


def require_write(access: Access) -> None:
    if not access.can_write:
        raise AccessError("This token is read-only. Ask for one that can write.")


def _backend(settings: Settings, read_only: bool) -> Backend:
    if settings.is_postgres:
        _require_postgres_extra()
        from agent_memory.store.postgres.backend import PostgresBackend

        return PostgresBackend(settings.db, settings.config_path.parent / "backups", read_only=read_only)
    if "://" in settings.db:
        # Not quoted, since it may hold a password.
        raise ConfigError("MEMORY_DB is a URL of an unknown kind. Give a file's path, or a postgresql:// URL.")
    return SqliteBackend(Path(settings.db), read_only=read_only)


def _require_postgres_extra() -> None:
    try:
        import pgvector  # noqa: F401
        import psycopg  # noqa: F401
    except ImportError:
        raise ConfigError(
            "PostgreSQL needs the `postgres` extra, which is not installed. In a clone, run "
            '`uv sync --extra postgres` or `pip install ".[postgres]"`.'
        ) from None
