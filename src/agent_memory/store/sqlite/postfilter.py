"""Applying a filter to a ranking that was made without it."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Select, func, select

from agent_memory.store.filters import ID_LIST, list_parameter, unindexed
from agent_memory.store.sqlite import prepared
from agent_memory.store.tables import memories, passages

Ids = NDArray[np.int64]
# Takes a count and optionally some passage ids. Returns the best passages among those, or among all, in order.
Ranking = Callable[[int, Ids | None], Ids]

# Testing more passages one by one costs about as much as listing all that pass.
_MAX_TESTED = 1500
# Sorting this many values is quicker than selecting among them first.
_MAX_SORTED = 1000


def best_passing(connection: Connection, ranking: Ranking, where: ColumnElement[bool], limit: int) -> list[int]:
    """Tests the top results, widens by the observed pass rate, and as a last resort ranks only those that pass."""
    wanted = limit + 4
    while wanted <= _MAX_TESTED:
        ids = ranking(wanted, None).tolist()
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
