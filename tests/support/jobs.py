from sqlalchemy import update

from agent_memory.records import now
from agent_memory.store.tables import jobs


def let_time_pass(api):
    """End every job's backoff or lease."""
    with api.ctx.write() as tx:
        tx.execute(update(jobs).where(jobs.c.due_at.is_not(None)).values(due_at=now()))
