"""The hash keys by which a note's near-duplicates are found."""

from collections.abc import Collection, Iterable

from sqlalchemy import bindparam, delete, select

from agent_memory.store.backend import Tx
from agent_memory.store.tables import fingerprints

# A key that more notes share says little. Only the newest are kept under it, which bounds the work of a write.
BUCKET_SIZE = 8
_KEYS_AT_ONCE = 10_000
_UNDER = select(fingerprints).where(fingerprints.c.key.in_(bindparam("keys", expanding=True)))
_UNDER = _UNDER.order_by(fingerprints.c.key, fingerprints.c.memory_id)
_DROP = delete(fingerprints).where(fingerprints.c.key == bindparam("k"), fingerprints.c.memory_id == bindparam("m"))

# A key, a memory's id, and the sketches of its sentence and of the whole note.
Entry = tuple[int, int, int, int]


class Buckets:
    """A working copy of the entries under some keys."""

    def __init__(self, tx: Tx, keys: Collection[int]) -> None:
        self._tx = tx
        self._under: dict[int, list[Entry]] = {}
        self._added: set[Entry] = set()
        self._dropped: list[Entry] = []
        ordered = sorted(keys)
        for start in range(0, len(ordered), _KEYS_AT_ONCE):
            for entry in map(tuple, tx.execute(_UNDER, {"keys": ordered[start : start + _KEYS_AT_ONCE]}).all()):
                self._under.setdefault(entry[0], []).append(entry)

    def under(self, keys: Iterable[int]) -> list[Entry]:
        return [entry for key in self._under.keys() & keys for entry in self._under[key]]

    def file(self, keys: Iterable[int], memory_id: int, sentence: int, note: int) -> None:
        for key in set(keys):
            entry = (key, memory_id, sentence, note)
            self._added.add(entry)
            (bucket := self._under.setdefault(key, [])).append(entry)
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
