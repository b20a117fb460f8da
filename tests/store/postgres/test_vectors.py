"""The HNSW and GIN searches, on a store large enough for the graph to be used."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select, text

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.embedding import sentence_vector
from agent_memory.embedding.vectors import cosines, normalize, quantise
from agent_memory.records import OWNER, Embedding
from agent_memory.store.filters import Filters, visible_passages
from agent_memory.store.queries import index
from agent_memory.store.tables import memories, passages, vectors
from benchmarks.team import synthetic
from tests.support.pages import ROOT
from tests.support.postgres import scratch_database

# They share one filled database, so they stay on one worker.
pytestmark = pytest.mark.xdist_group("filled")
SIZE, LIMIT = 2500, 20
TEXTS, QUESTIONS = synthetic.read_sets([ROOT / "benchmarks" / "data" / "notes-fleet.json"])
GRAPHS = "indexname ~ '^vector_signs_[0-9]'"
EVERYTHING = visible_passages(OWNER, Filters())
FILTERS = [Filters(), Filters(project="project-1"), Filters(session="session-7"), Filters(tags=(synthetic.RARE_TAG,))]


class UndoneError(Exception):
    """Ends a write that the other tests must not see."""


@pytest.fixture(scope="module")
def filled(postgres_server, tmp_path_factory):
    config = str(tmp_path_factory.mktemp("filled") / "memory-config.json")
    with (
        scratch_database(postgres_server) as url,
        App(load_settings({"MEMORY_DB": url, "MEMORY_CONFIG": config})) as app,
    ):
        synthetic.fill(app.context, TEXTS[:40], SIZE)
        yield app.context


def passing(tx, where):
    statement = select(passages.c.id, passages.c.terms, vectors.c.sentence)
    return tx.execute(statement.select_from(passages.join(memories).join(vectors)).where(where)).all()


def graph_searches(tx):
    counts = "SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class WHERE relname ~ '^vector_signs_[0-9]'"
    return tx.execute(text(counts)).scalar_one()


@pytest.mark.parametrize("filters", FILTERS)
def test_nearest_fills_its_limit_under_any_filter_and_agrees_with_an_exact_search(filled, filters):
    where, agreed = visible_passages(OWNER, filters), []
    with filled.read() as tx:
        rows, before = passing(tx, where), graph_searches(tx)
        matrix = np.stack([sentence_vector(row.sentence) for row in rows])
        for question in QUESTIONS[:10]:
            vector = filled.embedder.encode_query(question).sentence
            found = tx.backend.nearest(tx.connection, vector, filled.embedder.name, where, LIMIT)
            assert len(set(found)) == min(LIMIT, len(rows)) and set(found) <= {row.id for row in rows}
            agreed += [rows[place].id in found for place in np.argsort(-(matrix @ vector))[:5]]
        assert (graph_searches(tx) > before) == (filters == Filters())
    assert np.mean(agreed) >= 0.95


def test_a_question_with_no_close_neighbour_gets_the_nearest_that_the_graph_does_not_lead_to(filled):
    rng = np.random.default_rng(0)
    asked = normalize(rng.standard_normal((20, 384)).astype(np.float32))
    with pytest.raises(UndoneError), filled.write() as tx:
        # As sparse a graph as a store of millions has.
        [(name, definition)] = tx.execute(text(f"SELECT indexname, indexdef FROM pg_indexes WHERE {GRAPHS}")).all()
        tx.execute(text(f"DROP INDEX {name}"))
        tx.connection.exec_driver_sql(definition.replace(" WHERE ", " WITH (m = 2, ef_construction = 4) WHERE "))
        rows = passing(tx, EVERYTHING)
        truth = np.argsort(-cosines([row.sentence for row in rows], *asked))[:, :3]
        found = [tx.backend.nearest(tx.connection, one, filled.embedder.name, EVERYTHING, LIMIT) for one in asked]
        assert np.mean([rows[at].id in own for places, own in zip(truth, found, strict=True) for at in places]) >= 0.8
        raise UndoneError


def test_a_filter_far_narrower_than_the_planner_expects_is_filled_too(filled):
    # The planner takes an inequality on an expression to let nearly every row through.
    where = func.sign(memories.c.id % 100) != 1
    with filled.read() as tx:
        vector = filled.embedder.encode_query(QUESTIONS[0]).sentence
        found = tx.backend.nearest(tx.connection, vector, filled.embedder.name, where, LIMIT)
    assert len(found) == LIMIT and all(passage_id % 100 == 0 for passage_id in found)


def test_vectors_of_another_model_and_size_are_kept_apart(filled):
    small = np.array([1, -1, 1, 1, -1], np.float32)
    with pytest.raises(UndoneError), filled.write() as tx:
        index.replace_vectors(tx, {7: Embedding("tiny", quantise(small).tobytes(), b"")})
        assert tx.backend.nearest(tx.connection, small, "tiny", EVERYTHING, LIMIT) == [7]
        vector = filled.embedder.encode_query(QUESTIONS[0]).sentence
        found = tx.backend.nearest(tx.connection, vector, filled.embedder.name, EVERYTHING, SIZE)
        assert len(found) == SIZE - 1 and 7 not in found
        raise UndoneError


@pytest.mark.parametrize("filters", FILTERS)
def test_words_fill_their_limit_under_any_filter_and_keep_the_rare_match(filled, filters):
    where = visible_passages(OWNER, filters)
    with filled.read() as tx:
        held = {row.id: row.terms.split() for row in passing(tx, where)}
        for passage_id in sorted(held)[:5]:
            # Its number is nearly its own; the other terms are in a tenth of the store.
            terms = [*held[passage_id][:4], held[passage_id][-1]]
            matching = {id_ for id_, own in held.items() if set(own) & set(terms)}
            found = tx.backend.match_words(tx.connection, terms, where, LIMIT)
            assert len(set(found)) == min(LIMIT, len(matching)) and set(found) <= matching
            assert passage_id in found[:3]


@settings(max_examples=30)
@given(st.text("'\\&|!:*()<->\"%_ab缓", min_size=1, max_size=6))
def test_a_term_is_never_read_as_query_syntax(filled, noise):
    term = f"{noise}zq{noise}"
    with pytest.raises(UndoneError), filled.write() as tx:
        tx.execute(passages.update().where(passages.c.id == 9).values(hints=term))
        assert tx.backend.match_words(tx.connection, [term], EVERYTHING, LIMIT) == [9]
        raise UndoneError


def test_missing_indexes_are_found_and_rebuilt(filled):
    with pytest.raises(UndoneError), filled.write() as tx:
        assert tx.backend.find_damage(tx.connection) == [] and tx.backend.word_index_agrees(tx.connection)
        tx.execute(text("DROP INDEX passages_by_word, memories_by_digest"))
        tx.execute(text("DELETE FROM vector_signs WHERE passage_id = 5"))
        assert len(tx.backend.find_damage(tx.connection)) == 2 and not tx.backend.word_index_agrees(tx.connection)
        tx.backend.rebuild_indexes(tx.connection)
        assert tx.backend.find_damage(tx.connection) == [] and tx.backend.word_index_agrees(tx.connection)
        raise UndoneError
