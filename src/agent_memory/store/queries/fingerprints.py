"""The hash keys by which a note's near-duplicates are found."""

from collections.abc import Collection, Iterable

from sqlalchemy import bindparam, delete, select

from agent_memory.store.backend import Tx, batched
from agent_memory.store.tables import fingerprints

# A key that more notes share says little. Only the newest are kept under it, which bounds the work of a write.
BUCKET_SIZE = 8
_BY_KEYS = select(fingerprints).where(fingerprints.c.key.in_(bindparam("keys", expanding=True)))
_BY_KEYS = _BY_KEYS.order_by(fingerprints.c.key, fingerprints.c.memory_id)
_DROP = delete(fingerprints).where(fingerprints.c.key == bindparam("k"), fingerprints.c.memory_id == bindparam("m"))

# A key, a memory's id, and the sketches of its sentence and of the whole note.
Entry = tuple[int, int, int, int]


class Buckets:
    """A working copy of the entries under some keys."""

    def __init__(self, tx: Tx, keys: Collection[int]) -> None:
        self._tx = tx
        self._entries: dict[int, list[Entry]] = {}
        self._added: set[Entry] = set()
        self._dropped: list[Entry] = []
        for batch in batched(sorted(keys)):
            for entry in map(tuple, tx.execute(_BY_KEYS, {"keys": batch}).all()):
                self._entries.setdefault(entry[0], []).append(entry)

    def get(self, keys: Iterable[int]) -> list[Entry]:
        return [entry for key in self._entries.keys() & keys for entry in self._entries[key]]

    def add(self, keys: Iterable[int], memory_id: int, sentence: int, note: int) -> None:
        for key in set(keys):
            entry = (key, memory_id, sentence, note)
            self._added.add(entry)
            (bucket := self._entries.setdefault(key, [])).append(entry)
            if len(bucket) > BUCKET_SIZE:
                self._dropped.append(bucket.pop(0))

    def save(self) -> None:
        if dropped := [{"k": entry[0], "m": entry[1]} for entry in self._dropped if entry not in self._added]:
            self._tx.execute(_DROP, dropped)
        if added := sorted(self._added.difference(self._dropped)):
            rows = [{"key": key, "memory_id": id_, "sentence": one, "note": other} for key, id_, one, other in added]
            self._tx.execute(fingerprints.insert(), rows)


def remove(tx: Tx, memory_id: int) -> None:
    tx.execute(delete(fingerprints).where(fingerprints.c.memory_id == memory_id))
