"""Search on SQLite: by keyword from an FTS5 index, and by vector from a cache in memory.

Both only rank passages. SQL then decides which of them the caller may see.
"""

import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select

from agent_memory.embedding.vectors import as_words, lengths
from agent_memory.store import prepared
from agent_memory.store.filters import ID_LIST, Filters, list_parameter, unindexed
from agent_memory.store.sqlite.connections import driver
from agent_memory.store.tables import memories, passages

# Terms arrive analysed, so the tokeniser must split at spaces and nowhere else.
_PUNCTUATION = "!#$%&()*+,-./:;<=>?@[\\]^_`{|}~"
_ADD = "INSERT INTO words(rowid, terms, hints) VALUES (new.id, new.terms, new.hints);"
_DROP = "INSERT INTO words(words, rowid, terms, hints) VALUES ('delete', old.id, old.terms, old.hints);"
_SCHEMA = (
    "CREATE VIRTUAL TABLE words USING fts5(terms, hints, content=passages, content_rowid=id, "
    f"detail=none, columnsize=0, tokenize=\"ascii tokenchars '{_PUNCTUATION}'\")",
    f"CREATE TRIGGER words_added AFTER INSERT ON passages BEGIN {_ADD} END",
    f"CREATE TRIGGER words_dropped AFTER DELETE ON passages BEGIN {_DROP} END",
    f"CREATE TRIGGER words_changed AFTER UPDATE OF terms, hints ON passages BEGIN {_DROP} {_ADD} END",
)
_UNTOKENISED = re.compile(r"[\x00-\x20\x7f\"']")

# A search reads about this many postings, divided among its terms. A term with more than its share is too common to
# matter much, so only its newest postings are read.
_POSTINGS_BUDGET = 40_000
_MIN_POSTINGS = 2_000
_NO_LIMIT = -1
# One statement for all terms, with the highest id beside each list.
_POSTINGS = """
    SELECT (SELECT max(id) FROM passages), (
        SELECT group_concat(rowid) FROM (SELECT rowid FROM words WHERE words MATCH value ORDER BY rowid DESC LIMIT ?)
    ) FROM json_each(?)
"""

Ids = NDArray[np.int64]
# Takes a count and optionally some passage ids. Returns the best passages among those, or among all, in order.
Ranking = Callable[[int, Ids | None], Ids]

# Testing more passages one by one costs about as much as listing all that pass.
_MAX_TESTED = 1500
# Sorting this many values is quicker than selecting among them first.
_MAX_SORTED = 1000

# The shortlist's length as a multiple of the limit, and its minimum. Signs give a rough order, so it is generous.
_OVERSAMPLING = 12
_MIN_SHORTLIST = 256
# Vectors that are scored at once. A selective filter's shortlist would take 30 MB as floats, and fragment the heap.
_RUN = 512
_BATCH_SIZE = 4096
_NEW_ROWS = f"SELECT id, passage_id, sentence, model = ? FROM vectors WHERE id > ? ORDER BY id LIMIT {_BATCH_SIZE}"
_NEW_PASSAGES = (
    select(memories.c.project, memories.c.role, func.group_concat(passages.c.id))
    # An outer join, or SQLite would go through all memories to save itself the sorting.
    .select_from(passages.outerjoin(memories))
    .where(passages.c.id > bindparam("after"))
    .group_by(memories.c.project, memories.c.role)
)
_COUNT_PASSAGES = "SELECT passages FROM vocabulary WHERE term = ''"


def create_word_index(connection: Connection) -> None:
    for statement in _SCHEMA:
        connection.exec_driver_sql(statement)


def compact_word_index(connection: Connection) -> None:
    """FTS5 keeps deleted terms in its segments until they are merged."""
    connection.exec_driver_sql("INSERT INTO words(words) VALUES ('optimize')")


def match_words(
    connection: Connection, terms: Sequence[str], where: ColumnElement[bool], limit: int, among: Ids | None
) -> list[int]:
    """Orders passages by the summed IDF of the terms that they contain.

    FTS5's own BM25 looks up the length of every passage that contains any term, which takes twenty times as long.
    """
    if not (terms := [term for term in terms if term and not _UNTOKENISED.search(term)]):
        return []
    per_term = max(_POSTINGS_BUDGET // len(terms), _MIN_POSTINGS)
    lists, total = _postings(connection, terms, per_term)
    found = best_passing(connection, _ranking(lists, total), where, limit, among)
    if len(found) < limit and any(len(ids) == per_term for ids in lists):
        # The filter wants older passages than were read.
        found = best_passing(connection, _ranking(*_postings(connection, terms, _NO_LIMIT)), where, limit, among)
    return found


def _postings(connection: Connection, terms: Sequence[str], per_term: int) -> tuple[list[Ids], int]:
    """The newest passages of each term, and about how many passages there are."""
    phrases = to_json([f'"{term}"' for term in terms]).decode()
    rows = driver(connection).execute(_POSTINGS, (per_term, phrases)).fetchall()
    return [parse_ids(joined) for _, joined in rows], rows[0][0] or 1


def _ranking(lists: Sequence[Ids], total: int) -> Ranking:
    idfs = np.array([math.log1p(total / max(len(ids), 1)) for ids in lists])
    postings = np.concatenate(lists)
    # Each list is in order already, which only the stable sort makes use of.
    order = postings.argsort(kind="stable")
    ids = postings[order]
    is_first = np.ones(len(ids), bool)
    is_first[1:] = ids[1:] != ids[:-1]
    ids, weights = ids[is_first], idfs.repeat([len(own) for own in lists])[order]
    scores = np.bincount(is_first.cumsum(), weights)[1:].astype(np.float32)

    def best(count: int, among: Ids | None) -> Ids:
        kept = slice(None) if among is None else np.isin(ids, among)
        return ids[kept][smallest(-scores[kept], count)]

    return best


def best_passing(
    connection: Connection, ranking: Ranking, where: ColumnElement[bool], limit: int, among: Ids | None
) -> list[int]:
    """Tests the top results, widens by the observed pass rate, and as a last resort ranks only those that pass."""
    wanted = limit + 4
    while wanted <= _MAX_TESTED:
        ids = ranking(wanted, among).tolist()
        passing = set(parse_ids(prepared.run(connection, _select_among(where), [list_parameter(ids)])[0][0]).tolist())
        if len(passing) >= limit or len(ids) < wanted:
            return [passage_id for passage_id in dict.fromkeys(ids) if passage_id in passing][:limit]
        wanted = int(wanted * max(2, 1.5 * limit / (len(passing) + 0.5)))
    return list(dict.fromkeys(ranking(limit, parse_ids(connection.scalar(_select_passing(where)))).tolist()))


def parse_ids(joined: str | None) -> Ids:
    """Ids come from SQLite as one string, which is ten times quicker than a row for each."""
    return np.fromstring(joined or "", np.int64, sep=",")


def smallest(values: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """The indexes of the smallest values, in order. Ties go to the later, and so the newer."""
    if len(values) <= max(count, _MAX_SORTED):
        return len(values) - 1 - values[::-1].argsort(kind="stable")[:count]
    threshold = np.partition(values, count - 1)[count - 1]
    below = np.flatnonzero(values < threshold)
    indexes = np.concatenate([below, np.flatnonzero(values == threshold)[len(below) - count :]])
    return indexes[smallest(values[indexes], count)]


@lru_cache(maxsize=64)
def _select_among(where: ColumnElement[bool]) -> Select[str]:
    return _select_passing(unindexed(where)).where(passages.c.id.in_(ID_LIST))


def _select_passing(where: ColumnElement[bool]) -> Select[str]:
    return select(func.group_concat(passages.c.id)).select_from(passages.join(memories)).where(where)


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

    def ranking(self, vector: NDArray[np.float32]) -> Ranking:
        """A narrow filter asks several times, so the signs are compared once."""
        distances = _sign_distances(self.signs[:, : self.count], vector)

        def nearest(count: int, among: Ids | None) -> Ids:
            length = max(count * _OVERSAMPLING, _MIN_SHORTLIST)
            if among is None:
                rows = _shortlist(distances, length)
            else:
                rows = np.flatnonzero(np.isin(self.passage_ids[: self.count], among))
                rows = rows[_shortlist(distances[rows], length)]
            products = np.empty(len(rows), np.float32)
            for at in range(0, len(rows), _RUN):
                run = slice(at, at + _RUN)
                products[run] = np.vecdot(self.quantised.take(rows[run], axis=0).astype(np.float32), vector)
            return self.passage_ids[rows[smallest(-products * self.scales[rows], count)]]

        return nearest


class SearchCache:
    """The vectors, and which passages each project has in each role. Each call first reads any new rows."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By model and width: the id of the last row of `vectors` that was read, and the cached rows.
        self._spaces: dict[tuple[str, int], tuple[int, _Rows]] = {}
        # The id of the last passage that was read, and the passages by project and role.
        self._groups: tuple[int, dict[tuple[str, str], Ids]] = 0, {}

    def ranking(self, connection: Connection, vector: NDArray[np.float32], model: str) -> Ranking:
        """Shortlists by the signs of the dimensions, and reranks by cosine."""
        return self._refreshed(connection, model, len(vector)).ranking(vector)

    def in_scope(self, connection: Connection, scope: Filters | None) -> Ids | None:
        """A project's episodes can fill thousands of places ahead of its first note, too many to ask SQL about."""
        if scope is None or (scope.project is None and not scope.roles):
            return None
        with self._lock:
            last_id, groups = self._groups
            for project, role, joined in prepared.run(connection, _NEW_PASSAGES, [{"after": last_id}]):
                new = parse_ids(joined)
                groups = groups | {(project, role): np.concatenate([groups.get((project, role), new[:0]), new])}
                last_id = max(last_id, int(new.max()))
            self._groups = last_id, groups
        wanted = [ids for (project, role), ids in groups.items() if scope.covers(project, role)]
        return None if len(wanted) == len(groups) else np.concatenate([parse_ids(None), *wanted])

    @contextmanager
    def rollback_on_error(self) -> Iterator[None]:
        """Wraps each write transaction, since the ids of rows that are rolled back are reused."""
        before = self._spaces, self._groups
        try:
            yield
        except BaseException:
            with self._lock:
                self._spaces, self._groups = before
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


def _sign_distances(signs: NDArray[np.uint64], vector: NDArray[np.float32]) -> NDArray[np.uint16]:
    """For each row, in how many dimensions its sign differs from the vector's."""
    distances = np.zeros(signs.shape[1], np.uint16)
    differing = np.empty(signs.shape[1], np.uint64)
    for stored, query in zip(signs, _signs(vector[None])[0], strict=True):
        distances += np.bitwise_count(np.bitwise_xor(stored, query, out=differing))
    return distances


def _shortlist(distances: NDArray[np.uint16], length: int) -> NDArray[np.intp]:
    """The nearest rows, in their own order."""
    if len(distances) <= length:
        return np.arange(len(distances))
    threshold = np.partition(distances, length - 1)[length - 1]
    rows = np.flatnonzero(distances <= threshold)
    # Thousands of copies of one text would all tie at the threshold.
    return rows if len(rows) <= 2 * length else np.sort(rows[smallest(distances[rows].astype(np.float32), length)])
