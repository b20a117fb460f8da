"""Nearest vectors, from an in-memory cache: a shortlist by the signs of their dimensions, reranked by cosine.

The cache only ranks; SQL decides what is visible. Each call first reads the rows that are new, whoever wrote them.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection

from agent_memory.embedding.vectors import as_words, lengths
from agent_memory.store.sqlite.connections import driver
from agent_memory.store.sqlite.postfilter import Ids, best_passing, smallest

# The shortlist's length as a multiple of the limit, and its minimum. Signs give a rough order, so it is generous.
_OVERSAMPLING = 12
_MIN_SHORTLIST = 256
_BATCH_SIZE = 4096
_NEW_ROWS = f"SELECT id, passage_id, sentence, model = ? FROM vectors WHERE id > ? ORDER BY id LIMIT {_BATCH_SIZE}"
_COUNT_PASSAGES = "SELECT passages FROM vocabulary WHERE term = ''"


@dataclass(frozen=True, slots=True)
class _Rows:
    """Arrays with room to grow. Rows are only added past `count`, so a search needs no lock."""

    count: int
    passage_ids: Ids
    # One array of 64 dimensions after another, so that a scan runs along memory.
    signs: NDArray[np.uint64]
    # Each vector as it is stored, and the factor that normalises it.
    quantised: NDArray[np.int8]
    scales: NDArray[np.float32]

    @classmethod
    def empty(cls, width: int, size: int = 0) -> "_Rows":
        signs = np.empty((-(-width // 64), size), np.uint64)
        return cls(0, np.empty(size, np.int64), signs, np.empty((size, width), np.int8), np.empty(size, np.float32))

    def extended(self, passage_ids: Sequence[int], sentences: NDArray[np.int8]) -> "_Rows":
        old, count, grown = slice(self.count), self.count + len(passage_ids), self
        if count > len(self.passage_ids):
            grown = self.empty(sentences.shape[1], 2 * count)
            grown.passage_ids[old], grown.signs[:, old] = self.passage_ids[old], self.signs[:, old]
            grown.quantised[old], grown.scales[old] = self.quantised[old], self.scales[old]
        new = slice(self.count, count)
        grown.passage_ids[new], grown.signs[:, new] = passage_ids, _signs(sentences).T
        grown.quantised[new], floats = sentences, sentences.astype(np.float32)
        grown.scales[new] = 1 / lengths(floats)
        return _Rows(count, grown.passage_ids, grown.signs, grown.quantised, grown.scales)

    def nearest(self, vector: NDArray[np.float32], count: int, among: Ids | None) -> Ids:
        length = max(count * _OVERSAMPLING, _MIN_SHORTLIST)
        if among is None:
            rows = _nearest_signs(self.signs[:, : self.count], vector, length)
        else:
            rows = np.flatnonzero(np.isin(self.passage_ids[: self.count], among))
            rows = rows[_nearest_signs(self.signs[:, rows], vector, length)]
        cosines = np.vecdot(self.quantised.take(rows, axis=0).astype(np.float32), vector) * self.scales[rows]
        return self.passage_ids[rows[smallest(-cosines, count)]]


class VectorCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By model and width: the id of the last row of `vectors` that was read, and the cached rows.
        self._spaces: dict[tuple[str, int], tuple[int, _Rows]] = {}

    def nearest(
        self, connection: Connection, vector: NDArray[np.float32], model: str, where: ColumnElement[bool], limit: int
    ) -> list[int]:
        rows = self._refreshed(connection, model, len(vector))
        return best_passing(connection, partial(rows.nearest, vector), where, limit)

    @contextmanager
    def rollback_on_error(self) -> Iterator[None]:
        """Wraps each write transaction, since the ids of rows that are rolled back are reused."""
        before = self._spaces
        try:
            yield
        except BaseException:
            with self._lock:
                self._spaces = before
            raise

    def _refreshed(self, connection: Connection, model: str, width: int) -> _Rows:
        with self._lock:
            last_id, rows = self._spaces.get((model, width)) or (0, _Rows.empty(width))
            found = driver(connection).execute(_NEW_ROWS, (model, last_id)).fetchall()
            if found and rows.count > _BATCH_SIZE and _is_mostly_deleted(connection, rows):
                last_id, rows = 0, _Rows.empty(width)
                found = driver(connection).execute(_NEW_ROWS, (model, last_id)).fetchall()
            while found:
                last_id = found[-1][0]
                if ours := [(id_, blob) for _, id_, blob, same in found if same and len(blob) == width]:
                    ids, blobs = zip(*ours, strict=True)
                    rows = rows.extended(ids, np.frombuffer(b"".join(blobs), np.int8).reshape(-1, width))
                more = len(found) == _BATCH_SIZE
                found = driver(connection).execute(_NEW_ROWS, (model, last_id)).fetchall() if more else []
            # A new dictionary, so that a write can keep the one from before it.
            self._spaces = self._spaces | {(model, width): (last_id, rows)}
            return rows


def _is_mostly_deleted(connection: Connection, rows: _Rows) -> bool:
    """Deleted vectors stay in the cache, and a document that is reloaded often leaves many."""
    return bool(rows.count > 2 * sum(count for (count,) in driver(connection).execute(_COUNT_PASSAGES)))


def _signs(sentences: NDArray[np.float32] | NDArray[np.int8]) -> NDArray[np.uint64]:
    return as_words(np.packbits(sentences > 0, axis=1))


def _nearest_signs(signs: NDArray[np.uint64], vector: NDArray[np.float32], length: int) -> NDArray[np.intp]:
    """The rows, in their own order, whose signs differ from the vector's in the fewest dimensions."""
    if signs.shape[1] <= length:
        return np.arange(signs.shape[1])
    distances = np.zeros(signs.shape[1], np.uint16)
    differing = np.empty(signs.shape[1], np.uint64)
    for stored, query in zip(signs, _signs(vector[None])[0], strict=True):
        distances += np.bitwise_count(np.bitwise_xor(stored, query, out=differing))
    threshold = np.partition(distances, length - 1)[length - 1]
    rows = np.flatnonzero(distances <= threshold)
    # Thousands of copies of one text would all tie at the threshold.
    return rows if len(rows) <= 2 * length else np.sort(rows[smallest(distances[rows].astype(np.float32), length)])
