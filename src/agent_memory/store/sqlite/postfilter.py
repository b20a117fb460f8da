"""Applying a filter to a ranking that was made without it."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Select, func, select

from agent_memory.store.filters import ID_LIST, list_parameter, unindexed
from agent_memory.store.tables import memories, passages

Ids = NDArray[np.int64]
# Gives that many of the best passages, in order: of all passages, or of those that it is given.
Ranking = Callable[[int, Ids | None], Ids]

# Testing more passages one by one costs about as much as listing all that pass.
_MOST_TESTED = 1500


def best_passing(connection: Connection, ranking: Ranking, where: ColumnElement[bool], limit: int) -> list[int]:
    """Tests the best few, then as many as the share that passed calls for, and at last ranks only those that pass."""
    wanted = limit + limit // 4 + 4
    while wanted <= _MOST_TESTED:
        ids = ranking(wanted, None).tolist()
        passing = set(parse_ids(connection.scalar(_tested(where), list_parameter(ids))).tolist()) if ids else set()
        if len(passing) >= limit or len(ids) < wanted:
            return [passage_id for passage_id in dict.fromkeys(ids) if passage_id in passing][:limit]
        wanted = int(wanted * max(2, 1.5 * limit / (len(passing) + 0.5)))
    return list(dict.fromkeys(ranking(limit, parse_ids(connection.scalar(_listed(where)))).tolist()))


def parse_ids(joined: str | None) -> Ids:
    """Ids come from SQLite as one string, which is ten times quicker than a row for each."""
    return np.fromstring(joined or "", np.int64, sep=",")


def smallest(values: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """The places of the smallest values, in order. Of equals the later, and so the newer, comes first."""
    places = np.arange(len(values))
    if count < len(values):
        bar = np.partition(values, count - 1)[count - 1]
        below = np.flatnonzero(values < bar)
        places = np.concatenate([below, np.flatnonzero(values == bar)[len(below) - count :]])
    return places[np.lexsort((-places, values[places]))]


@lru_cache(maxsize=64)
def _tested(where: ColumnElement[bool]) -> Select[str]:
    return _listed(unindexed(where)).where(passages.c.id.in_(ID_LIST))


def _listed(where: ColumnElement[bool]) -> Select[str]:
    return select(func.group_concat(passages.c.id)).select_from(passages.join(memories)).where(where)
