"""The durable queue of work on memories: a lease while it runs, a backoff after a failure, and a cap on attempts."""

import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, and_, bindparam, delete, func, select, true, update

from agent_memory.records import Job, JobKind, Memory, now
from agent_memory.store.backend import Tx
from agent_memory.store.filters import permitted
from agent_memory.store.tables import jobs, memories

# The waits between these attempts add up to about twenty minutes: long enough to outlast a passing fault.
MAX_ATTEMPTS = 5
_FIRST_BACKOFF = timedelta(seconds=15)
_BACKOFF_GROWTH = 4
_COLUMNS = (jobs.c.id, jobs.c.kind, jobs.c.memory_id, jobs.c.revision, jobs.c.attempts, jobs.c.lease, jobs.c.error)

_REMOVE = delete(jobs).where(jobs.c.memory_id == bindparam("memory_id"), jobs.c.kind == bindparam("kind"))
_INSERT = jobs.insert().returning(jobs.c.id)
# Every write runs it while the provider is down.
_POSTPONE = update(jobs).where(jobs.c.id == bindparam("job"), jobs.c.lease == bindparam("held"))


def add(tx: Tx, kind: JobKind, memory: Memory, *, claim_for: timedelta | None = None) -> Job:
    """Queue work on the memory's present text. This voids the lease of any job on an earlier text."""
    lease = uuid.uuid4().hex if claim_for else None
    fresh = {"revision": memory.revision, "attempts": 0, "due_at": now() + (claim_for or timedelta()), "lease": lease}
    tx.run(_REMOVE, {"kind": kind, "memory_id": memory.id})
    [(job_id,)] = tx.run(_INSERT, fresh | {"kind": kind, "memory_id": memory.id})
    return Job(id=job_id, kind=kind, memory_id=memory.id, revision=memory.revision, attempts=0, lease=lease)


def add_embeddings(tx: Tx, new: Sequence[Memory]) -> None:
    """Jobs run newest first. Activity is dated when it happened, so notes come first, and then recent activity."""
    if rows := [
        {"kind": "embed", "memory_id": one.id, "revision": one.revision, "attempts": 0}
        | {"due_at": min(one.occurred_at, now()) if one.role == "activity" else now()}
        for one in {memory.id: memory for memory in new}.values()
    ]:
        tx.execute(delete(jobs).where(jobs.c.memory_id.in_([one.id for one in new]), jobs.c.kind == "embed"))
        tx.execute(jobs.insert(), rows)


def any_due(tx: Tx, kind: JobKind) -> bool:
    return tx.exists(select(jobs.c.id).where(jobs.c.kind == kind, jobs.c.due_at <= now()))


def count_due(tx: Tx, kind: JobKind, most: int) -> int:
    return len(tx.execute(select(jobs.c.id).where(jobs.c.kind == kind, jobs.c.due_at <= now()).limit(most)).all())


def next_due(tx: Tx, kind: JobKind) -> datetime | None:
    due: datetime | None = tx.execute(select(func.min(jobs.c.due_at)).where(jobs.c.kind == kind)).scalar()
    return due


def any_failed(tx: Tx, kind: JobKind) -> bool:
    return tx.exists(select(jobs.c.id).where(_has_failed(kind)))


def any_put_back(tx: Tx, kind: JobKind) -> bool:
    """Whether a job that has had its turn waits with no failure counted, as after an outage or `retry_failed`."""
    return tx.exists(select(jobs.c.id).where(_has_failed(kind), jobs.c.attempts == 0))


def any_left(tx: Tx, kind: JobKind) -> bool:
    return tx.exists(select(jobs.c.id).where(jobs.c.kind == kind))


def claim(tx: Tx, kind: JobKind, lease_for: timedelta, limit: int = 1) -> list[Job]:
    """Lease the jobs that have waited longest. They become due again if the lease expires."""
    due = select(jobs.c.id).where(jobs.c.kind == kind, jobs.c.due_at <= now()).order_by(jobs.c.due_at).limit(limit)
    if not (ids := tx.execute(due.with_for_update(skip_locked=True)).scalars().all()):
        return []
    taken = update(jobs).where(jobs.c.id.in_(ids)).values(lease=uuid.uuid4().hex, due_at=now() + lease_for)
    return [Job(**row._mapping) for row in tx.execute(taken.returning(*_COLUMNS))]


def finish(tx: Tx, job: Job) -> bool:
    """False if the job is no longer this worker's, whose result must then be dropped."""
    return tx.execute(delete(jobs).where(_is_leased(job))).rowcount == 1


def postpone(tx: Tx, job: Job, wait: timedelta, error: str | None = None) -> None:
    """Release a job without counting an attempt, because the fault was not the job's."""
    tx.run(_POSTPONE, {"job": job.id, "held": job.lease, "due_at": now() + wait, "error": error, "lease": None})


def fail(tx: Tx, job: Job, error: str) -> bool:
    """Count an attempt, and park the job after the last one. True if it is parked now."""
    attempts = job.attempts + 1
    due_at = now() + _FIRST_BACKOFF * _BACKOFF_GROWTH**job.attempts if attempts < MAX_ATTEMPTS else None
    counted = update(jobs).where(_is_leased(job)).values(lease=None, attempts=attempts, due_at=due_at, error=error)
    return tx.execute(counted).rowcount == 1 and due_at is None


def parked(tx: Tx, limit: int, kind: JobKind | None = None) -> list[Job]:
    statement = select(*_COLUMNS).join(memories).where(_is_parked(kind), permitted(tx.access))
    return [Job(**row._mapping) for row in tx.execute(statement.order_by(jobs.c.id).limit(limit))]


def last_failed(tx: Tx, kind: JobKind | None = None, *, besides: str) -> Job | None:
    """The newest unfinished job whose last attempt failed with an error other than `besides`."""
    statement = select(*_COLUMNS).join(memories).where(jobs.c.error != besides, permitted(tx.access))
    statement = statement.where(jobs.c.kind == kind) if kind else statement
    row = tx.execute(statement.order_by(jobs.c.id.desc()).limit(1)).first()
    return Job(**row._mapping) if row else None


def any_enriched_since(tx: Tx, memory_id: int) -> bool:
    """Whether a note that was saved after this one's last change has its summary."""
    own = memories.alias()
    queued_at = select(own.c.updated_at).where(own.c.id == memory_id).scalar_subquery()
    later = (memories.c.id > memory_id, memories.c.created_at > queued_at)
    return tx.exists(select(memories.c.id).where(*later, memories.c.summary.is_not(None)))


def retry_parked(tx: Tx) -> int:
    return tx.execute(update(jobs).where(_is_parked(None)).values(attempts=0, due_at=now())).rowcount


def retry_failed(tx: Tx, kind: JobKind) -> int:
    """Those that are parked, and those that wait for their next attempt."""
    return tx.execute(update(jobs).where(_has_failed(kind)).values(attempts=0, due_at=now())).rowcount


def _has_failed(kind: JobKind) -> ColumnElement[bool]:
    return and_(jobs.c.kind == kind, jobs.c.error.is_not(None), jobs.c.lease.is_(None))


def _is_parked(kind: JobKind | None) -> ColumnElement[bool]:
    return and_(jobs.c.due_at.is_(None), true() if kind is None else jobs.c.kind == kind)


def _is_leased(job: Job) -> ColumnElement[bool]:
    return and_(jobs.c.id == job.id, jobs.c.lease == job.lease)
