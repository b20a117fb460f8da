"""Running a statement that never changes directly on the database's driver, to skip SQLAlchemy's work for each call.

docs/benchmarks.md has what this saves.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from sqlalchemy import Boolean, Connection, Dialect, TypeDecorator
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.types import TypeEngine

from agent_memory.store.backend import Statement

Processor = Callable[[Any], Any]
# Each store has its own, but they are set up alike, and so can share their statements.
_dialects: dict[str, Dialect] = {}


@dataclass(frozen=True, slots=True)
class _Prepared:
    sql: str
    # The statement's own values, in their places, and where the caller's go.
    values: Sequence[Any]
    given: Sequence[tuple[int, str, Processor | None]]
    results: Sequence[tuple[int, Processor]]


def run(connection: Connection, statement: Statement, parameters: Sequence[Mapping[str, Any]]) -> list[Sequence[Any]]:
    """The driver's errors are raised as they are."""
    prepared = _prepare(
        statement, _dialects.setdefault(connection.dialect.name, connection.dialect), tuple(parameters[0])
    )
    driver: Any = connection.connection.dbapi_connection
    values, rows = list(prepared.values), []
    for own in parameters:
        for at, name, process in prepared.given:
            values[at] = process(own[name]) if process else own[name]
        rows += driver.execute(prepared.sql, values).fetchall()
    if prepared.results:
        rows = list(map(list, rows))
        for at, process in prepared.results:
            for row in rows:
                row[at] = process(row[at])
    return rows


@lru_cache(maxsize=256)
def _prepare(statement: Statement, dialect: Dialect, names: tuple[str, ...]) -> _Prepared:
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    assert isinstance(compiled, SQLCompiler)
    expanded = compiled.construct_expanded_state(dict.fromkeys(names))
    processors: dict[str, Any] = dict(expanded.processors)
    processors |= {
        name: bind.type.dialect_impl(dialect).bind_processor(dialect) for bind, name in compiled.bind_names.items()
    }
    places = [(name, processors.get(name)) for name in expanded.positiontup or ()]
    own = expanded.parameters
    columns = getattr(statement, "exported_columns", ())
    results = (_reader(column.type, dialect) for column in columns)
    return _Prepared(
        expanded.statement,
        [process(own[name]) if process and name not in names else own[name] for name, process in places],
        [(at, name, process) for at, (name, process) in enumerate(places) if name in names],
        [(at, process) for at, process in enumerate(results) if process],
    )


def _reader(kind: TypeEngine[Any], dialect: Dialect) -> Processor | None:
    """Our own types are on plain text and integers. Of the others, the drivers return all but booleans as they are."""
    if isinstance(kind, TypeDecorator):
        return partial(kind.process_result_value, dialect=dialect)
    return (lambda value: None if value is None else bool(value)) if isinstance(kind, Boolean) else None
