"""Nearest vectors, from a copy in memory: a shortlist by the signs of their dimensions, put in order by the cosine.

The copy only ranks; SQL decides what is visible. Each call first reads the rows that are new, whoever wrote them.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection

from agent_memory.embedding.vectors import as_words, sentence_vector
from agent_memory.store.sqlite.postfilter import Ids, best_passing, smallest

# The shortlist's length, in results and at the least. Signs alone blur the order, so it is generous.
_SHORTLIST = 12
_SHORTEST = 256
_ROWS_AT_ONCE = 4096
_NEW_ROWS = f"SELECT id, passage_id, sentence, model = ? FROM vectors WHERE id > ? ORDER BY id LIMIT {_ROWS_AT_ONCE}"
_PASSAGES = "SELECT passages FROM vocabulary WHERE term = ''"


@dataclass(frozen=True, slots=True)
class _Rows:
    """Arrays with room to grow. Rows are only added past `count`, so a search needs no lock."""

    count: int
    passage_ids: Ids
    # One array of 64 dimensions after another, so that a scan runs along memory.
    signs: NDArray[np.uint64]
    # Each vector at a byte a dimension, and what a step of that byte is worth.
    coarse: NDArray[np.int8]
    steps: NDArray[np.float32]

    @classmethod
    def empty(cls, width: int, room: int = 0) -> "_Rows":
        signs = np.empty((-(-width // 64), room), np.uint64)
        return cls(0, np.empty(room, np.int64), signs, np.empty((room, width), np.int8), np.empty(room, np.float32))

    def extended(self, passage_ids: Sequence[int], sentences: NDArray[np.float32]) -> "_Rows":
        old, count, grown = slice(self.count), self.count + len(passage_ids), self
        if count > len(self.passage_ids):
            grown = self.empty(sentences.shape[1], 2 * count)
            grown.passage_ids[old], grown.signs[:, old] = self.passage_ids[old], self.signs[:, old]
            grown.coarse[old], grown.steps[old] = self.coarse[old], self.steps[old]
        new = slice(self.count, count)
        grown.passage_ids[new], grown.signs[:, new] = passage_ids, _signs(sentences).T
        grown.steps[new] = np.maximum(np.abs(sentences).max(axis=1), 1e-9) / 127
        grown.coarse[new] = np.rint(sentences / grown.steps[new, None])
        return _Rows(count, grown.passage_ids, grown.signs, grown.coarse, grown.steps)

    def nearest(self, vector: NDArray[np.float32], count: int, among: Ids | None) -> Ids:
        length = max(count * _SHORTLIST, _SHORTEST)
        if among is None:
            rows = _nearest_signs(self.signs[:, : self.count], vector, length)
        else:
            rows = np.flatnonzero(np.isin(self.passage_ids[: self.count], among))
            rows = rows[_nearest_signs(self.signs[:, rows], vector, length)]
        cosines = np.einsum("ij,j->i", self.coarse[rows].astype(np.float32), vector) * self.steps[rows]
        return self.passage_ids[rows[smallest(-cosines, count)]]


class VectorCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By model and width: the last row of `vectors` that was read, and what is kept.
        self._spaces: dict[tuple[str, int], tuple[int, _Rows]] = {}

    def nearest(
        self, connection: Connection, vector: NDArray[np.float32], model: str, where: ColumnElement[bool], limit: int
    ) -> list[int]:
        rows = self._refreshed(connection, model, len(vector))
        return best_passing(connection, partial(rows.nearest, vector), where, limit)

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """Wraps each write transaction: rows that are rolled back give their ids away again."""
        before = self._spaces
        try:
            yield
        except BaseException:
            with self._lock:
                self._spaces = before
            raise

    def _refreshed(self, connection: Connection, model: str, width: int) -> _Rows:
        with self._lock:
            seen, rows = self._spaces.get((model, width)) or (0, _Rows.empty(width))
            found = connection.exec_driver_sql(_NEW_ROWS, (model, seen)).all()
            if found and rows.count > _ROWS_AT_ONCE and _is_mostly_dead(connection, rows):
                seen, rows = 0, _Rows.empty(width)
                found = connection.exec_driver_sql(_NEW_ROWS, (model, seen)).all()
            while found:
                seen = found[-1][0]
                if ours := [(id_, blob) for _, id_, blob, same in found if same and len(blob) == 2 * width]:
                    ids, blobs = zip(*ours, strict=True)
                    rows = rows.extended(ids, sentence_vector(b"".join(blobs)).reshape(-1, width))
                more = len(found) == _ROWS_AT_ONCE
                found = connection.exec_driver_sql(_NEW_ROWS, (model, seen)).all() if more else []
            # A new dictionary, so that a write can keep the one from before it.
            self._spaces = self._spaces | {(model, width): (seen, rows)}
            return rows


def _is_mostly_dead(connection: Connection, rows: _Rows) -> bool:
    """Deleted vectors stay in the copy, and a document that is loaded again and again leaves many."""
    return bool(rows.count > 2 * (connection.exec_driver_sql(_PASSAGES).scalar() or 0))


def _signs(sentences: NDArray[np.float32]) -> NDArray[np.uint64]:
    return as_words(np.packbits(sentences > 0, axis=1))


def _nearest_signs(signs: NDArray[np.uint64], vector: NDArray[np.float32], length: int) -> NDArray[np.intp]:
    """The rows, in their own order, whose signs differ from the vector's in the fewest dimensions."""
    if signs.shape[1] <= length:
        return np.arange(signs.shape[1])
    distances = np.zeros(signs.shape[1], np.uint16)
    differing = np.empty(signs.shape[1], np.uint64)
    for stored, asked in zip(signs, _signs(vector[None])[0], strict=True):
        distances += np.bitwise_count(np.bitwise_xor(stored, asked, out=differing))
    bar = np.partition(distances, length - 1)[length - 1]
    rows = np.flatnonzero(distances <= bar)
    # Thousands of copies of one text would all lie on the bar.
    return rows if len(rows) <= 2 * length else np.sort(rows[smallest(distances[rows].astype(np.float32), length)])
