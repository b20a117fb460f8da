"""Small named values that belong to the store as a whole."""

from sqlalchemy import delete, select

from agent_memory.store.backend import Tx
from agent_memory.store.tables import meta


def get(tx: Tx, key: str) -> str | None:
    value: str | None = tx.execute(select(meta.c.value).where(meta.c.key == key)).scalar()
    return value


def put(tx: Tx, key: str, value: str) -> None:
    statement = tx.backend.upsert(meta).values(key=key, value=value)
    tx.execute(statement.on_conflict_do_update(index_elements=["key"], set_={"value": value}))


def remove(tx: Tx, key: str) -> None:
    tx.execute(delete(meta).where(meta.c.key == key))
