"""Passages that have no vectors of the model in use: those of queued memories, and those of another model."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, exists, func, or_, select, update

from agent_memory.records import Passage
from agent_memory.store.backend import Tx
from agent_memory.store.queries import index
from agent_memory.store.tables import jobs, memories, passages, vectors

_IS_QUEUED = jobs.c.kind == "embed"
# The ends of the index of models, since `!=` would read all of it.
_STATE = select(
    select(func.min(vectors.c.model)).scalar_subquery(),
    select(func.max(vectors.c.model)).scalar_subquery(),
    exists().where(_IS_QUEUED),
)
# Of a document only the present text is searched; any other is being written or swept.
_IS_SEARCHED = or_(memories.c.role != "document", passages.c.revision == memories.c.revision)
_HAS_NO_VECTOR = ~exists().where(vectors.c.passage_id == passages.c.id)


def backlog_state(tx: Tx, model: str) -> tuple[bool, bool]:
    """Whether any vectors are another model's, and whether any memory is queued. Cheap enough for each search."""
    first, last, queued = tx.connection.execute(_STATE).one()
    return bool({first, last} - {None, model}), bool(queued)


def count_missing(tx: Tx, model: str) -> int:
    bare = select(func.count()).select_from(passages.join(memories)).where(_IS_SEARCHED, _HAS_NO_VECTOR)
    foreign = select(func.count()).where(_is_foreign(model))
    return sum(tx.execute(part).scalar_one() for part in (bare, foreign))


def of_another_model(tx: Tx, model: str, limit: int) -> list[Passage]:
    ids = tx.execute(select(vectors.c.passage_id).where(_is_foreign(model)).limit(limit)).scalars().all()
    return index.by_ids(tx, ids)


def queued_jobs(tx: Tx, limit: int) -> dict[int, int]:
    """The memory of each job, by the job's id: the newest, so that a note does not wait for a large document."""
    statement = select(jobs.c.id, jobs.c.memory_id).where(_IS_QUEUED).order_by(jobs.c.id.desc()).limit(limit)
    return {row.id: row.memory_id for row in tx.execute(statement)}


def missing_of(tx: Tx, memory_id: int, limit: int) -> list[Passage]:
    statement = (
        select(passages.c.id).join(memories).where(passages.c.memory_id == memory_id, _IS_SEARCHED, _HAS_NO_VECTOR)
    )
    return index.by_ids(tx, tx.execute(statement.limit(limit)).scalars().all())


def missing_without_job(tx: Tx) -> list[int]:
    """Memories with a passage that has no vectors, and no job to make them."""
    waiting = select(jobs.c.memory_id).where(_IS_QUEUED)
    statement = select(memories.c.id).join(passages).where(_IS_SEARCHED, _HAS_NO_VECTOR, memories.c.id.not_in(waiting))
    return list(tx.execute(statement.distinct()).scalars())


def finish_jobs(tx: Tx, job_ids: Sequence[int]) -> None:
    """A memory that was queued again in the meantime has a job with a new id, which stays."""
    tx.execute(delete(jobs).where(jobs.c.id.in_(job_ids)))


def invalidate_all(tx: Tx) -> None:
    """Make every vector another model's."""
    tx.execute(update(vectors).values(model=""))


def _is_foreign(model: str) -> ColumnElement[bool]:
    return or_(vectors.c.model < model, vectors.c.model > model)
