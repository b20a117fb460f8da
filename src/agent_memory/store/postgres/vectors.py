"""Nearest vectors: a shortlist by binary quantisation (their signs), from an HNSW index or a scan, reranked by cosine.

The index is half the size of one on half floats, so it stays in memory, and a scan of all the passages that pass a
narrow filter is cheap too.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pgvector.sqlalchemy import BIT
from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Select,
    all_,
    bindparam,
    cast,
    column,
    func,
    literal_column,
    select,
    table,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from agent_memory.embedding.vectors import cosines, sentence_vector
from agent_memory.records import Embedding
from agent_memory.store import prepared
from agent_memory.store.backend import Statement
from agent_memory.store.filters import Filters
from agent_memory.store.postgres.connections import driver
from agent_memory.store.tables import memories, passages, vectors

_TABLE = """
    CREATE TABLE vector_signs (
        passage_id bigint PRIMARY KEY REFERENCES vectors (passage_id) ON DELETE CASCADE,
        space bigint NOT NULL,
        bits varbit NOT NULL
    )
"""
signs = table("vector_signs", column("passage_id", BigInteger), column("space"), column("bits"))

# Earlier formats indexed fewer signs.
SINCE_FORMAT = 5
# Among a million vectors, the 240 with the nearest signs held 0.78 of the ten nearest at 384 bits, and 0.99 at this.
_MIN_BITS = 1152
# The shortlist's length as a multiple of the limit, and its minimum. At 3, it missed an eighth of the ten nearest among
# 10,000.
_OVERSAMPLING = 8
_MIN_SHORTLIST = 100
# pgvector's limit for one round of a search. It runs further rounds until the filter is satisfied.
_MAX_EF_SEARCH = 1000
# What it costs to get one passage from the graph and test it, in passages of a plain scan.
_GRAPH_COST = 8
_MAX_SCAN_TUPLES = 100_000
# If the tenth result is further than this share of the average distance, the HNSW search has probably missed some.
_LOW_CONTRAST, _CONTRAST_RANK, _SAMPLED = 0.65, 10, 100
# Scanning this many vectors takes about half a second. A larger store uses only the index.
_MAX_SCANNED = 2_500_000


@dataclass(frozen=True, slots=True)
class Space:
    """The vectors of one model. Each space has its own index, since their distances mean nothing to each other."""

    key: int
    width: int

    @classmethod
    def of(cls, model: str, bits: bytes) -> "Space":
        digest = hashlib.sha256(f"{model} {len(bits)}".encode()).digest()
        return cls(int.from_bytes(digest[:7]), len(bits) * 8)


def index_name(space_key: int) -> str:
    return f"vector_signs_{space_key}"


def create(connection: Connection) -> None:
    connection.exec_driver_sql(_TABLE)


def add(connection: Connection, embeddings: Mapping[int, Embedding]) -> None:
    spaces = copy_signs(connection, ((id_, item.model, item.sentence) for id_, item in embeddings.items()))
    for space in spaces:
        ensure_index(connection, space)


def copy_signs(connection: Connection, rows: Iterable[tuple[int, str, bytes]]) -> set[Space]:
    """Take (passage id, model, sentence vector) rows, and say which spaces they are in."""
    spaces = set()
    with driver(connection).cursor().copy("COPY vector_signs FROM STDIN") as copy:
        for passage_id, model, sentence in rows:
            bits = _signs_of(sentence_vector(sentence))
            spaces.add(space := Space.of(model, bits))
            copy.write_row((passage_id, space.key, f"x{bits.hex()}"))
    return spaces


def ensure_index(connection: Connection, space: Space) -> None:
    # Not IF NOT EXISTS, which takes a lock that would interrupt autovacuum on every write.
    if connection.scalar(select(func.to_regclass(index_name(space.key)))) is None:
        connection.exec_driver_sql(
            f"CREATE INDEX {index_name(space.key)} ON vector_signs "
            f"USING hnsw ((bits::bit({space.width})) bit_hamming_ops) WHERE space = {space.key}"
        )


def nearest(
    connection: Connection,
    vector: NDArray[np.float32],
    model: str,
    where: ColumnElement[bool],
    limit: int,
    scope: Filters | None = None,
) -> list[int]:
    shortlist = _Shortlist(connection, vector, model, where, max(limit * _OVERSAMPLING, _MIN_SHORTLIST))
    found = shortlist.from_graph() if shortlist.graph_is_cheaper() else []
    # The graph search gives up where few passages near this vector pass the filter.
    if len(found) < limit:
        found = shortlist.from_scan()
    elif shortlist.is_doubtful(found):
        found += shortlist.missed(found)
    if not found:
        return []
    similarity = cosines([one.sentence for one in found], vector)[0]
    ids = np.array([one.passage_id for one in found])
    return [int(id_) for id_ in ids[np.lexsort((-ids, -similarity))[:limit]]]


class _Near(NamedTuple):
    passage_id: int
    distance: float
    sentence: bytes


class _Shortlist:
    """The ways to fetch the passages with the nearest signs."""

    def __init__(
        self, connection: Connection, vector: NDArray[np.float32], model: str, where: ColumnElement[bool], length: int
    ) -> None:
        bits = _signs_of(vector)
        self._connection, self._length, self._bits = connection, length, f"x{bits.hex()}"
        self._statements = _statements(Space.of(model, bits), where, length)
        self._stored = cache(lambda: self._estimate(_ESTIMATE_ALL))

    def graph_is_cheaper(self) -> bool:
        passing = self._estimate(self._statements.estimate)
        if passing <= self._length * _GRAPH_COST:
            return False
        to_test = self._length * self._stored() / passing
        return to_test * _GRAPH_COST < passing

    def from_graph(self) -> list[_Near]:
        driver(self._connection).execute(
            f"SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL hnsw.max_scan_tuples = {_MAX_SCAN_TUPLES};"
            f"SET LOCAL hnsw.ef_search = {min(2 * self._length, _MAX_EF_SEARCH)};"
            "SET LOCAL hnsw.scan_mem_multiplier = 8"
        )
        return self._fetch(self._statements.graph)

    def is_doubtful(self, found: Sequence[_Near]) -> bool:
        if self._stored() > _MAX_SCANNED:
            return False
        [(usual,)] = prepared.run(self._connection, self._statements.usual_distance, [{"bits": self._bits}])
        return bool(sorted(one.distance for one in found)[:_CONTRAST_RANK][-1] > _LOW_CONTRAST * usual)

    def missed(self, found: Sequence[_Near]) -> list[_Near]:
        """Scans all signs for others as near as these, and tests the filter on those few."""
        furthest, ids = max(one.distance for one in found), [one.passage_id for one in found]
        return self._fetch(self._statements.missed, furthest=furthest, found=ids)

    def from_scan(self) -> list[_Near]:
        """Scans the signs of the passages that pass the filter."""
        return self._fetch(self._statements.scan)

    def _fetch(self, statement: Statement, **more: object) -> list[_Near]:
        return list(map(_Near._make, prepared.run(self._connection, statement, [{"bits": self._bits, **more}])))

    def _estimate(self, explain: Statement) -> float:
        [(plans,)] = prepared.run(self._connection, explain, [{}])
        return float(plans[0]["Plan"]["Plan Rows"])


class _Statements(NamedTuple):
    estimate: Statement
    graph: Statement
    usual_distance: Statement
    missed: Statement
    scan: Statement


@lru_cache(maxsize=64)
def _statements(space: Space, where: ColumnElement[bool], length: int) -> _Statements:
    own, asked = cast(signs.c.bits, BIT(space.width)), text(f"CAST(:bits AS bit({space.width}))")
    distance: ColumnElement[float] = own.op("<~>", return_type=Double)(asked)
    # A literal, so that the planner can match it to the space's index.
    near = select(signs.c.passage_id, distance.label("distance")).where(signs.c.space == literal_column(str(space.key)))
    # A subquery for each row and not a join, so that the planner must start from the signs.
    tested = select(where).select_from(passages.join(memories)).where(passages.c.id == signs.c.passage_id)
    passing = near.where(tested.correlate(signs).scalar_subquery())
    is_other = signs.c.passage_id != all_(bindparam("found", type_=ARRAY(BigInteger)))
    joined = signs.join(passages, passages.c.id == signs.c.passage_id).join(memories)
    # Adding zero stops the planner from using the HNSW index.
    scanned = (distance + literal_column("0"), signs.c.passage_id.desc())

    def with_sentences(ordered: Select[int, float]) -> Statement:
        chosen = ordered.limit(length).subquery()
        sentence = select(vectors.c.sentence).where(vectors.c.passage_id == chosen.c.passage_id).scalar_subquery()
        return select(chosen, sentence)

    return _Statements(
        estimate=_Explain(literal_column("1")).select_from(passages.join(memories)).where(where),
        graph=with_sentences(passing.order_by(distance)),
        usual_distance=select(func.avg(near.limit(_SAMPLED).subquery().c.distance)),
        missed=with_sentences(passing.where(distance <= bindparam("furthest"), is_other).order_by(*scanned)),
        scan=with_sentences(near.select_from(joined).where(where).order_by(*scanned)),
    )


def _signs_of(vector: NDArray[np.float32]) -> bytes:
    """The signs of the vector and of rotated copies of it. A rotation flips signs and applies the Hartley transform."""
    spectra = np.fft.fft(vector * _flips(len(vector)))
    return np.packbits(np.vstack([vector, spectra.real - spectra.imag]).ravel() > 0).tobytes()


@cache
def _flips(width: int) -> NDArray[np.float32]:
    """Derived from a hash and not from a random generator, because they are part of the store's format."""
    copies = -(-_MIN_BITS // width) - 1
    noise = np.frombuffer(hashlib.shake_256(b"vector_signs").digest(copies * width), np.uint8)
    return np.where(noise & 1, 1, -1).astype(np.float32).reshape(copies, width)


class _Explain(Select[Any]):
    inherit_cache = True


@compiles(_Explain)
def _compile_explain(element: _Explain, compiler: SQLCompiler, **options: Any) -> str:
    return f"EXPLAIN (FORMAT JSON) {compiler.visit_select(element, **options)}"  # type: ignore[no-untyped-call]


_ESTIMATE_ALL = _Explain(literal_column("1")).select_from(passages)
