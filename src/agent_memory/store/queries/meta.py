"""Small named values that belong to the store as a whole."""

import uuid

from sqlalchemy import bindparam, delete, select

from agent_memory.store.backend import Tx
from agent_memory.store.migrations import GENERATION_KEY
from agent_memory.store.tables import meta

_GET = select(meta.c.value).where(meta.c.key == bindparam("key"))


def get(tx: Tx, key: str) -> str | None:
    return next((value for (value,) in tx.run(_GET, {"key": key})), None)


def put(tx: Tx, key: str, value: str) -> None:
    tx.upsert(meta, [{"key": key, "value": value}])


def remove(tx: Tx, key: str) -> None:
    tx.execute(delete(meta).where(meta.c.key == key))


def drop_caches(tx: Tx) -> None:
    """Of every process, once this transaction has committed."""
    put(tx, GENERATION_KEY, uuid.uuid4().hex)


def cues_key(memory_id: int) -> str:
    """The key for the checksum of the cues that a model wrote for this memory."""
    return f"enrich.cues.{memory_id}"
