"""Candidates by words, from a GIN index.

A GIN index says which passages hold a combination of terms, but not which are best, and scoring every passage with a
common word would take seconds. So a search asks first for the combinations that the vocabulary says are rarest, which
are those that BM25 scores highest, and widens only while it has too few.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations

from sqlalchemy import ColumnElement, Connection, Double, Select, literal_column, select, text, type_coerce

from agent_memory.store import prepared
from agent_memory.store.filters import TERM_LIST, Filters, list_parameter
from agent_memory.store.tables import ALL_PASSAGES, memories, passages, vocabulary

# Terms arrive analysed, so they become lexemes as they are, without PostgreSQL's parser.
_COLUMN = """
    ALTER TABLE passages ADD COLUMN words tsvector NOT NULL
    GENERATED ALWAYS AS (array_to_tsvector(array_remove(string_to_array(terms || ' ' || hints, ' '), ''))) STORED
"""
INDEX_NAME = "passages_by_word"
# No list of pending entries: every search would read all of it.
INDEX = f"CREATE INDEX IF NOT EXISTS {INDEX_NAME} ON passages USING gin (words) WITH (fastupdate = off)"

# Beyond these, a long prompt's more common words add much work and hardly change the order.
_MAX_TERMS = 48
_COMBINED_TERMS = 8
_COMBINED_SIZES = (2, 3)
# Passages to score for each one that is returned: the target, and the maximum in one round.
_TARGET_SCORED = 3
_MAX_SCORED = 12
_GROWTH = 4
# BM25's usual constants, and a typical passage's number of distinct terms.
_K1, _B, _TYPICAL_LENGTH = 1.2, 0.75, 25

_COUNTS = select(vocabulary.c.term, vocabulary.c.passages).where(vocabulary.c.term.in_(TERM_LIST))
_SCORE = f"""
    (SELECT sum(weight) FROM unnest(CAST(:terms AS tsquery[]), CAST(:weights AS float8[])) AS asked (term, weight)
     WHERE found.words @@ term) / ({1 + _K1 * (1 - _B)} + {_K1 * _B / _TYPICAL_LENGTH}::float8 * length(found.words))
"""

Clause = frozenset[str]


def create(connection: Connection) -> None:
    connection.exec_driver_sql(_COLUMN)
    connection.exec_driver_sql(INDEX)


def without_column(statement: str) -> str:
    """SQL that runs the statement while `words` is gone, since a generated column fixes the types of its sources."""
    return f"ALTER TABLE passages DROP COLUMN words; {statement}; {_COLUMN}; {INDEX}"


def match(
    connection: Connection, terms: Sequence[str], where: ColumnElement[bool], limit: int, scope: Filters | None = None
) -> list[int]:
    if not (terms := [term for term in terms if term]):
        return []
    frequencies, total = _frequencies(connection, terms)
    weights = {term: math.log(1 + 1 / frequency) for term, frequency in frequencies.items()}
    clauses = sorted(_clauses(frequencies, total, limit))
    scores: dict[int, float] = {}
    budget, used = float(limit * _TARGET_SCORED), 0
    while used < len(clauses) and len(scores) < limit:
        used = max(used + 1, _count_within(clauses, budget))
        chosen = [frozenset(clause) for _, clause in clauses[:used]]
        scores |= _score(connection, chosen, weights, where, limit)
        spent = max(budget, sum(size for size, _ in clauses[:used]))
        # A filter that was selective in this round will be in the next.
        budget = spent * max(_GROWTH, min(limit * _TARGET_SCORED / (len(scores) + 1), _GROWTH**3))
    return sorted(scores, key=lambda passage_id: (-scores[passage_id], -passage_id))[:limit]


def _frequencies(connection: Connection, terms: Sequence[str]) -> tuple[dict[str, float], int]:
    """The fraction of passages that contain each term, rarest first, and the number of passages."""
    rows = prepared.run(connection, _COUNTS, [list_parameter([ALL_PASSAGES, *terms])])
    counts = {term: int(count) for term, count in rows}
    total = max(counts.pop(ALL_PASSAGES, 0), 1)
    # A term that the vocabulary lacks may still be among a passage's hints.
    unknown = [term for term in terms if term not in counts][:_MAX_TERMS]
    known = sorted(counts, key=lambda term: (counts[term], term))[:_MAX_TERMS]
    return {term: min(max(counts.get(term, 1), 1) / total, 1) for term in unknown + known}, total


def _clauses(frequencies: Mapping[str, float], total: int, limit: int) -> Iterator[tuple[float, tuple[str, ...]]]:
    """Each term and each combination of common ones, with the passages to expect if terms were independent."""
    for term, frequency in frequencies.items():
        yield frequency * total, (term,)
    common = [term for term, frequency in frequencies.items() if frequency * total > limit / 2][:_COMBINED_TERMS]
    for size in {*_COMBINED_SIZES, max(len(common), 2)}:
        for clause in combinations(common, size):
            yield total * math.prod(frequencies[term] for term in clause), clause


def _count_within(clauses: Sequence[tuple[float, tuple[str, ...]]], budget: float) -> int:
    for count, (size, _) in enumerate(clauses):
        if (budget := budget - size) < 0:
            return count
    return len(clauses)


def _score(
    connection: Connection,
    clauses: Sequence[Clause],
    weights: Mapping[str, float],
    where: ColumnElement[bool],
    limit: int,
) -> dict[int, float]:
    """The best passages that hold all the terms of any clause, by BM25 with each term counted once."""
    needed: list[Clause] = []
    for clause in sorted(clauses, key=len):
        if not any(map(clause.issuperset, needed)):
            needed.append(clause)
    query = " | ".join(" & ".join(map(_lexeme, sorted(clause))) for clause in needed)
    given = {"query": query, "terms": list(map(_lexeme, weights)), "weights": list(weights.values())}
    return {id_: float(score) for id_, score in prepared.run(connection, _select_best(where, limit), [given])}


@lru_cache(maxsize=64)
def _select_best(where: ColumnElement[bool], limit: int) -> Select[int, float]:
    found = (
        select(passages.c.id, literal_column("passages.words").label("words"))
        .select_from(passages.join(memories))
        .where(text("passages.words @@ CAST(:query AS tsquery)"), where)
        .limit(limit * _MAX_SCORED)
        .subquery("found")
    )
    scored = type_coerce(text(_SCORE), Double).label("score")
    return select(found.c.id, scored).order_by(scored.desc(), found.c.id.desc()).limit(limit)


def _lexeme(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
