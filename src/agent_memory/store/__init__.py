"""The store: transactions over one back end. The queries, which take a `Tx`, are in `queries/`."""

from agent_memory.store.backend import Tx, batched
from agent_memory.store.sqlite.backups import Backups
from agent_memory.store.sqlite.copies import scratch_backup
from agent_memory.store.store import Store, scratch_store

__all__ = ["Backups", "Store", "Tx", "batched", "scratch_backup", "scratch_store"]
