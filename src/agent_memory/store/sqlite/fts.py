"""The FTS5 index over the passages' terms."""

import math
import re
from collections.abc import Sequence

import numpy as np
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection

from agent_memory.store.sqlite.connections import driver
from agent_memory.store.sqlite.postfilter import Ids, Ranking, best_passing, parse_ids, smallest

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


def create(connection: Connection) -> None:
    for statement in _SCHEMA:
        connection.exec_driver_sql(statement)


def compact(connection: Connection) -> None:
    """FTS5 keeps deleted terms in its segments until they are merged."""
    connection.exec_driver_sql("INSERT INTO words(words) VALUES ('optimize')")


def match(connection: Connection, terms: Sequence[str], where: ColumnElement[bool], limit: int) -> list[int]:
    """Orders passages by the summed IDF of the terms that they contain.

    FTS5's own BM25 looks up the length of every passage that contains any term, which takes twenty times as long.
    """
    if not (terms := [term for term in terms if term and not _UNTOKENISED.search(term)]):
        return []
    per_term = max(_POSTINGS_BUDGET // len(terms), _MIN_POSTINGS)
    lists, total = _postings(connection, terms, per_term)
    found = best_passing(connection, _ranking(lists, total), where, limit)
    if len(found) < limit and any(len(ids) == per_term for ids in lists):
        # The filter wants older passages than were read.
        found = best_passing(connection, _ranking(*_postings(connection, terms, _NO_LIMIT)), where, limit)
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
