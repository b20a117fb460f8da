"""What a search reads: how common its terms are, the passages to rank, and the memories around them."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Select, and_, bindparam, case, func, or_, select, type_coerce
from sqlalchemy.types import NullType

from agent_memory.records import Access, Kind, Role
from agent_memory.store.backend import Tx
from agent_memory.store.filters import (
    ID_LIST,
    OTHER_ID_LIST,
    TERM_LIST,
    Condition,
    Filters,
    list_parameter,
    permitted,
    unindexed,
    visible_passages,
)
from agent_memory.store.queries.memories import NEWEST_FIRST
from agent_memory.store.tables import file_names, memories, passages, vectors, vocabulary
from agent_memory.text.dates import Period

RowT = TypeVar("RowT", bound=tuple[Any, ...])
# How many memories before and after one are its context.
CONTEXT_WINDOW = 2
# How many of a note's first passages are used when it is compared with other notes.
_COMPARED_PASSAGES = 12
_OWN_VECTOR = vectors.c.passage_id == passages.c.id
_OF_MODEL = and_(_OWN_VECTOR, vectors.c.model == bindparam("model"))
_COUNTS = select(vocabulary).where(vocabulary.c.term.in_(TERM_LIST))
# Enough for all of a commit message or a task's summary. Of a document, only the first chunk.
_IS_LEADING = passages.c.position < case((memories.c.role == "document", 1), else_=5)


class Candidate(NamedTuple):
    """A passage, with what ranking needs of its memory. A row as it is stored, because a search reads many."""

    id: int
    memory_id: int
    # Negative for a cue.
    position: int
    # Separated by spaces.
    terms: str
    hints: str
    subject: str
    asks: bool
    dated: bool
    role: Role
    kind: Kind
    files_json: str
    session: str | None
    occurred_microseconds: int
    importance: float
    pinned: bool
    confirmations: int
    feedback: int
    outdated_by: int | None
    # None while the passage has no vectors of the model in use.
    sentence: bytes | None
    tokens: bytes | None

    @property
    def files(self) -> tuple[str, ...]:
        return () if self.files_json == "[]" else tuple(from_json(self.files_json))

    @property
    def timestamp(self) -> float:
        return self.occurred_microseconds / 1e6


class TextPassage(NamedTuple):
    memory_id: int
    occurred_microseconds: int
    position: int
    terms: str
    model: str | None
    sentence: bytes | None
    tokens: bytes | None


def _column(name: str) -> ColumnElement[Any]:
    """Without a type, whose conversions would take as long as the query."""
    name = {"files_json": "files", "occurred_microseconds": "occurred_at"}.get(name, name)
    return type_coerce(next(table.c[name] for table in (passages, memories, vectors) if name in table.c), NullType)


def _neighbour(steps: int) -> ColumnElement[int]:
    """The id of the memory that many positions later, or earlier, in the same session."""
    other = memories.alias()
    same = (other.c.session == memories.c.session, other.c.project == memories.c.project)
    side = other.c.id > memories.c.id if steps > 0 else other.c.id < memories.c.id
    ordered = select(other.c.id).where(*same, side).order_by(other.c.id if steps > 0 else other.c.id.desc())
    return ordered.limit(1).offset(abs(steps) - 1).scalar_subquery()


_SELECT = select(*map(_column, Candidate._fields)).select_from(passages.join(memories).outerjoin(vectors, _OF_MODEL))
_BY_IDS = _SELECT.where(passages.c.id.in_(ID_LIST))
_TEXT_PASSAGES = (
    select(*map(_column, TextPassage._fields))
    .select_from(passages.join(memories).outerjoin(vectors, _OWN_VECTOR))
    .where(memories.c.id.in_(ID_LIST), passages.c.revision == memories.c.revision)
    .where(passages.c.position.between(0, _COMPARED_PASSAGES - 1))
)
_COUNT_NOTES = select(func.count()).select_from(
    select(memories.c.id)
    .where(memories.c.project == bindparam("project"), memories.c.role == "note", memories.c.state == "current")
    .limit(bindparam("most"))
    .subquery()
)
_ANY_IN_PROJECT = select(memories.c.id).where(memories.c.project == bindparam("project")).limit(1)
_WINDOW = [_neighbour(steps) if steps else memories.c.id for steps in range(-CONTEXT_WINDOW, CONTEXT_WINDOW + 1)]
_WINDOWS = select(*_WINDOW).where(memories.c.id.in_(ID_LIST))


@lru_cache(maxsize=64)
def visible(access: Access, filters: Filters) -> Condition:
    """The same object for the same filters, so that the statements around it are built once too."""
    return visible_passages(access, filters)


def during(periods: Sequence[Period]) -> Condition:
    when = memories.c.occurred_at
    within = (and_(when >= period.start, when < period.end) for period in periods)
    return and_(memories.c.role != "document", or_(*within))


def excluding(memory_ids: Collection[int], *, documents: bool) -> Condition:
    others = memories.c.id.not_in(list(memory_ids))
    return and_(others, memories.c.role != "document") if documents else others


def term_counts(tx: Tx, terms: Collection[str], *, activity: bool = False) -> dict[str, int]:
    """How many passages contain each term. A term that is in none is left out.

    Episodes and commits count only when asked for. They would make the words of a project's few notes common.
    """
    rows = tx.run(_COUNTS, list_parameter(terms))
    return {term: count for term, total, active in rows if (count := total if activity else total - active)}


def terms_starting(tx: Tx, prefix: str, limit: int) -> list[str]:
    statement = select(vocabulary.c.term).where(vocabulary.c.term >= prefix, vocabulary.c.term < f"{prefix}\U0010ffff")
    return list(tx.execute(statement.order_by(vocabulary.c.term).limit(limit)).scalars())


def by_ids(tx: Tx, passage_ids: Collection[int], model: str | None) -> list[Candidate]:
    """Checks no access: the ids must already have passed a filter."""
    return _read(tx, _BY_IDS, passage_ids, {"model": model})


def text_passages(tx: Tx, memory_ids: Collection[int]) -> list[TextPassage]:
    """The first passages of each memory's present text, without its cues."""
    return _named(TextPassage, tx.run(_TEXT_PASSAGES, list_parameter(memory_ids)))


def leading_passages(
    tx: Tx, memory_ids: Collection[int], where: Condition, model: str | None, besides: Collection[int]
) -> list[Candidate]:
    """Each memory's cues and first few passages, if they pass `where` and are not in `besides`."""
    return _read(tx, _select_first_passages(where), memory_ids, {"model": model} | list_parameter(besides, "others"))


def naming_files(tx: Tx, names: Collection[str], where: Condition, limit: int) -> list[int]:
    """For each base name, the first passages of the newest memories that have such a file."""
    return [id_ for name in names for (id_,) in tx.run(_naming(where), {"name": name, "limit": limit})]


@lru_cache(maxsize=64)
def _naming(where: Condition) -> Select[int]:
    first = (passages.c.memory_id == memories.c.id, passages.c.position == 0)
    statement = select(passages.c.id).select_from(file_names.join(memories).join(passages, and_(*first)))
    statement = statement.where(file_names.c.name == bindparam("name"), unindexed(where))
    return statement.order_by(file_names.c.memory_id.desc()).limit(bindparam("limit"))


def passing(tx: Tx, passage_ids: Collection[int], where: Condition) -> set[int]:
    statement = select(passages.c.id).join(memories).where(passages.c.id.in_(list(passage_ids)), unindexed(where))
    return set(tx.execute(statement).scalars())


def latest(tx: Tx, where: Condition, limit: int) -> list[int]:
    """The first passages of the memories that occurred last."""
    # A subquery and not a join, so that the index of times is walked from its end.
    own = (passages.c.memory_id == memories.c.id, passages.c.position == 0)
    first = select(passages.c.id).where(*own, where).correlate(memories).limit(1).scalar_subquery()
    statement = select(first).select_from(memories).where(first.is_not(None))
    return list(tx.execute(statement.order_by(*NEWEST_FIRST).limit(limit)).scalars())


def count(tx: Tx, where: Condition) -> int:
    """The number of memories, not of passages."""
    statement = select(func.count()).select_from(passages.join(memories)).where(where, passages.c.position == 0)
    return int(tx.execute(statement).scalar_one())


def count_notes(tx: Tx, project: str, most: int) -> int:
    """Its current ones, up to `most`."""
    return int(tx.run(_COUNT_NOTES, {"project": project, "most": most})[0][0])


def any_passing(tx: Tx, where: Condition) -> bool:
    return tx.exists(select(passages.c.id).join(memories).where(where))


def session_windows(tx: Tx, memory_ids: Collection[int]) -> list[list[int]]:
    """Each memory's id with its neighbours in its session, in order. The caller may not have access to all of them."""
    rows = tx.run(_WINDOWS, list_parameter(memory_ids)) if memory_ids else ()
    return [[memory_id for memory_id in row if memory_id is not None] for row in rows]


def has_project(tx: Tx, project: str) -> bool:
    return tx.access.allows(project) and bool(tx.run(_ANY_IN_PROJECT, {"project": project}))


def projects(tx: Tx) -> list[str]:
    return list(tx.execute(select(memories.c.project).where(permitted(tx.access)).distinct()).scalars())


@lru_cache(maxsize=64)
def _select_first_passages(where: Condition) -> Select[*tuple[Any, ...]]:
    wanted = passages.c.memory_id.in_(ID_LIST), passages.c.id.not_in(OTHER_ID_LIST)
    return _SELECT.where(*wanted, _IS_LEADING, unindexed(where))


def _named(kind: type[RowT], rows: Iterable[Sequence[Any]]) -> list[RowT]:
    """As `_make` does, but with no Python code for each row."""
    return list(map(tuple.__new__, repeat(kind), rows))


def _read(tx: Tx, statement: Select[*tuple[Any, ...]], ids: Collection[int], more: dict[str, Any]) -> list[Candidate]:
    rows = tx.run(statement, list_parameter(ids) | more) if ids else ()
    return _named(Candidate, rows)
