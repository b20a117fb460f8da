"""Connecting to the database: its URL, the pool, and errors that never show the password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlsplit

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import NumericLoader
from sqlalchemy import BinaryExpression, BindParameter, Connection, TupleType, create_engine, exc, type_coerce
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.dialects.postgresql.psycopg import PGCompiler_psycopg
from sqlalchemy.types import NullType

from agent_memory.errors import ConfigError, StoreError
from agent_memory.store.backend import Mode
from agent_memory.store.postgres import locks

# A peer that vanished is noticed in about 25 s, on either side, and not in the operating system's two hours.
_CLIENT_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "fallback_application_name": "agent-memory",
}
_SESSION = (
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;"
    # Compiling a query takes longer than any of ours runs, and so does starting workers for it.
    "SET jit = off; SET max_parallel_workers_per_gather = 0;"
    # The default prices a page as on a spinning disk, and then prefers reading whole tables to using an index.
    "SET random_page_cost = 1.1; SET lock_timeout = '60s'"
)
_MALFORMED = (
    "MEMORY_DB is not a usable PostgreSQL URL. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
    "with any of @ : / ? # % or a space in the password percent-encoded."
)
# libpq gives no SQLSTATE for a failure to connect, only a message.
_ADVICE = (
    ("password|authentication|role .* does not exist", "Correct the user and the password in MEMORY_DB."),
    ("database .* does not exist", "Create it with `createdb`, or correct its name in MEMORY_DB."),
    ("too many|slots are reserved", "Raise max_connections, or run fewer replicas."),
    ("starting up|shutting down|recovery|not yet accepting", "Try again in a moment."),
    ("pg_hba|ssl|certificate", "Check the server's pg_hba.conf, and `sslmode` in MEMORY_DB."),
    ("", "Check that PostgreSQL is running, and the host and port in MEMORY_DB."),
)
# The server's eight fast threads and two background tasks. Three replicas at the maximum fit PostgreSQL's default of
# 100 connections.
_POOL_SIZE = 10
_MAX_CONNECTIONS = 30


class _DeadConnectionError(psycopg.OperationalError):
    """A pooled connection turned out to be dead."""


class Address:
    def __init__(self, url: str) -> None:
        rest = url.partition("://")[2]
        self._parameters = _parse(f"postgresql://{rest}")
        self._secrets = [value for name, value in self._parameters.items() if "password" in name and value]
        user, host, port, name = (self._parameters.get(key, "") for key in ("user", "host", "port", "dbname"))
        host = f"[{host}]" if ":" in host else quote(host, safe=",")
        self.shown = f"postgresql://{user and user + '@'}{host}{port and ':' + port}/{name}"

    def connect(self) -> psycopg.Connection:
        defaults = dict(_CLIENT_DEFAULTS)
        if "PGCONNECT_TIMEOUT" in os.environ:
            del defaults["connect_timeout"]
        settings = psycopg.conninfo.make_conninfo(**defaults | self._parameters | {"client_encoding": "utf8"})
        try:
            # Never prepared: the best plan for a search depends on its words and its filters.
            # Autocommit, because each transaction sends its own BEGIN together with its first statements.
            connection = psycopg.connect(settings, prepare_threshold=None, autocommit=True)
        except psycopg.Error as error:
            cause = self._cause(error)
            advice = next(text for pattern, text in _ADVICE if re.search(pattern, str(error), re.IGNORECASE))
            raise StoreError(f"Cannot connect to {self.shown}: {cause}. {advice}") from None
        try:
            connection.adapters.register_loader("numeric", _PlainNumbers)
            connection.execute(_SESSION)
        except psycopg.Error:
            connection.close()
            raise
        return connection

    def explain(self, error: BaseException) -> StoreError:
        """A failure on a connection that was open."""
        if isinstance(error, errors.InsufficientPrivilege):
            advice = "Connect as the role that owns the database."
        elif isinstance(error, errors.UndefinedTable):
            advice = "If a restore is running, wait for it. To start with an empty store, restart the server."
        elif isinstance(error, errors.UndefinedFile | errors.UndefinedFunction):
            advice = "Check that pgvector 0.8 or later is installed on the database's machine."
        elif isinstance(error, errors.DiskFull):
            advice = "Free some space on the database's disk."
        elif isinstance(error, errors.ReadOnlySqlTransaction):
            advice = "Point MEMORY_DB at the primary, with a role that may write."
        elif isinstance(error, psycopg.OperationalError | errors.IdleInTransactionSessionTimeout):
            advice = "Try again: the next call connects afresh. If it goes on, run `agent-memory doctor`."
        else:
            advice = "Run `agent-memory doctor`."
        return StoreError(f"The store {self.shown} cannot be used: {self._cause(error)}. {advice}")

    def _cause(self, error: BaseException) -> str:
        """The first line alone: the details after it can quote a row, and so a memory's text."""
        line = str(error).strip().partition("\n")[0]
        line = re.sub(r"^(connection (failed|is bad): )?(connection to server .*? failed: )?(FATAL: +)?", "", line)
        for secret in self._secrets:
            line = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", line)
        return line.rstrip(". ")


class PostgresPool:
    def __init__(self, address: Address, stalled_seconds: float) -> None:
        self._address, self._stalled_seconds = address, stalled_seconds
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=address.connect,
            pool_size=_POOL_SIZE,
            max_overflow=_MAX_CONNECTIONS - _POOL_SIZE,
            pool_timeout=locks.WAIT_SECONDS,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
            # By position, as `prepared` passes them.
            paramstyle="format",
        )
        self._engine.dialect.statement_compiler = _ArrayCompiler

    @contextmanager
    def begin(self, mode: Mode, first_query: str = "SELECT NULL") -> Iterator[tuple[Connection, object]]:
        """An open transaction and its first query's value. It is rolled back unless the caller commits."""
        with self._translate_errors():
            try:
                connection, value = self._begin(mode, first_query)
            except _DeadConnectionError:
                # The database has restarted since the pool was filled. Nothing was done yet, so this is safe.
                self._engine.dispose()
                connection, value = self._begin(mode, first_query)
            try:
                yield connection, value
            finally:
                _release(connection)

    @contextmanager
    def outside_transaction(self) -> Iterator[Connection]:
        with self.begin("read") as (connection, _):
            connection.rollback()
            yield connection

    def commit(self, connection: Connection) -> None:
        if driver(connection).info.transaction_status is psycopg.pq.TransactionStatus.INERROR:
            # PostgreSQL would answer COMMIT with a rollback, and no error.
            raise StoreError(f"A statement failed in {self._address.shown}, and nothing was written. Try again.")
        try:
            connection.commit()
        except exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            raise StoreError(
                f"The connection to {self._address.shown} was lost at the commit, so this write may or may not have "
                "been saved. Try again: a repeated memory is stored once."
            ) from None

    def close(self) -> None:
        self._engine.dispose()

    def _begin(self, mode: Mode, first_query: str) -> tuple[Connection, object]:
        connection = self._engine.connect()
        try:
            # Through SQLAlchemy, which must know that there is something to roll back.
            connection.begin()
            return connection, locks.begin(driver(connection), mode, first_query, self._stalled_seconds)
        except BaseException as error:
            dead = isinstance(error, psycopg.Error) and driver(connection).broken
            _release(connection)
            if dead:
                raise _DeadConnectionError(str(error)) from None
            raise

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except exc.TimeoutError:
            raise locks.busy() from None
        except exc.DBAPIError as error:
            raise self._address.explain(error.orig or error) from None
        except psycopg.Error as error:
            raise self._address.explain(error) from None


def driver(connection: Connection) -> psycopg.Connection:
    """For what SQLAlchemy does not offer: COPY, and several statements in one round trip."""
    raw = connection.connection.driver_connection
    assert isinstance(raw, psycopg.Connection)
    return raw


class _ArrayCompiler(PGCompiler_psycopg):
    """Sends an IN list as one array.

    With a parameter for each item, every length is a new statement for SQLAlchemy and psycopg to parse, which costs
    more than running it, and PostgreSQL allows only 65,535 parameters.
    """

    def visit_in_op_binary(self, binary: BinaryExpression[bool], operator: Any, **options: Any) -> str:
        return self._as_array(binary, "= ANY", options) or self._as_list(binary, "IN", options)

    def visit_not_in_op_binary(self, binary: BinaryExpression[bool], operator: Any, **options: Any) -> str:
        return self._as_array(binary, "<> ALL", options) or f"({self._as_list(binary, 'NOT IN', options)})"

    def _as_array(self, binary: BinaryExpression[bool], test: str, options: dict[str, Any]) -> str | None:
        items = binary.right
        if (
            not isinstance(items, BindParameter)
            or isinstance(items.type, TupleType | NullType)
            or items.literal_execute
        ):
            return None
        array = type_coerce(items, ARRAY(items.type)).typed_expression
        array.expanding = False
        return f"({self.process(binary.left, **options)} {test}({self.process(array, **options)}))"

    def _as_list(self, binary: BinaryExpression[bool], test: str, options: dict[str, Any]) -> str:
        return f"{self.process(binary.left, **options)} {test} {self.process(binary.right, **options)}"


class _PlainNumbers(NumericLoader):
    """SUM and AVG give an int or a float, as on SQLite, and not a Decimal."""

    def load(self, data: bytes | bytearray | memoryview) -> int | float:  # type: ignore[override]
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


def _parse(url: str) -> dict[str, str]:
    """libpq's errors quote the URL, and it takes the tail of a password with a bare @ or / for a host or name."""
    try:
        parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        parts = urlsplit(url)
    except (psycopg.Error, ValueError):
        raise ConfigError(_MALFORMED) from None
    stray = parts.netloc.count("@") > 1 or "@" in parts.path + parts.fragment
    if stray or "@" in parameters.get("host", "") or not re.fullmatch(r"[\d,]*", parameters.get("port", "")):
        raise ConfigError(_MALFORMED)
    return parameters


def _release(connection: Connection) -> None:
    """If the connection was lost, its transaction and locks went with it."""
    if not connection.invalidated and driver(connection).broken:
        connection.invalidate()
    with suppress(exc.DBAPIError):
        connection.close()
