"""The use cases, called as the tools call them."""

from sqlalchemy import update

from agent_memory.memory.admin.status import memory_stats
from agent_memory.memory.curate.consolidate import consolidate as consolidate_batch
from agent_memory.memory.curate.forget import forget as forget_memory
from agent_memory.memory.recall.get import get_memories
from agent_memory.memory.recall.query import answer
from agent_memory.memory.recall.related import related as related_memories
from agent_memory.memory.recall.search import search as search_memories
from agent_memory.memory.write.ingest import ingest as ingest_memory
from agent_memory.memory.write.update import update as update_memory
from agent_memory.records import now
from agent_memory.schemas.curate import ConsolidateRequest, ForgetRequest
from agent_memory.schemas.memories import GetRequest
from agent_memory.schemas.recall import QueryRequest, RelatedRequest
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.status import StatsRequest
from agent_memory.schemas.write import IngestRequest, UpdateRequest
from agent_memory.store.tables import jobs

NOTE = "Thumbnails are rendered by Imgproxy and cached for 12 hours."
QUESTION = "How long are thumbnails cached?"
# Assembled, so that no scanner takes this file for a leak.
SECRET = "ghp_" + "k3Vw" * 9


def ingest(ctx, text=NOTE, **arguments):
    return ingest_memory(ctx, IngestRequest.of(text=text, **arguments))


def save(ctx, text=NOTE, **arguments):
    return ingest(ctx, text, wait=False, **arguments).id


def get(ctx, memory_id):
    return get_memories(ctx, GetRequest.of(ids=[memory_id])).memories[0]


def ask(ctx, question=QUESTION, **arguments):
    return answer(ctx, QueryRequest.of(question=question, **arguments))


def consolidate(ctx, **arguments):
    return consolidate_batch(ctx, ConsolidateRequest.of(**arguments))


def search(ctx, query, **arguments):
    return search_memories(ctx, SearchRequest.of(query=query, **arguments)).results


def related(ctx, **arguments):
    return [hit.id for hit in related_memories(ctx, RelatedRequest.of(**arguments)).results]


def rewrite(ctx, memory_id, text):
    return update_memory(ctx, UpdateRequest.of(id=memory_id, text=text))


def forget(ctx, memory_id, **arguments):
    return forget_memory(ctx, ForgetRequest.of(id=memory_id, **arguments))


def stats(ctx):
    return memory_stats(ctx, StatsRequest())


def let_time_pass(ctx):
    """End every job's backoff or lease."""
    with ctx.write() as tx:
        tx.execute(update(jobs).where(jobs.c.due_at.is_not(None)).values(due_at=now()))
