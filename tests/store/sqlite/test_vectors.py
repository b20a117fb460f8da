"""The approximate stages, on a store large enough for their shortcuts to matter."""

import numpy as np
import pytest

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.embedding import Encoded
from agent_memory.records import Memory, Span, now
from agent_memory.store.filters import Filters
from agent_memory.store.queries import candidates, index, memories

MODEL, WIDTH, SIZE = "made-up", 100, 6000


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def put(tx, vectors, terms=("word",), project=""):
    moment = now()
    blank = Memory(id=0, text="x", project=project, occurred_at=moment, created_at=moment, updated_at=moment)
    stored = [Encoded(vector, vector[None], (), ()).stored(MODEL) for vector in vectors]
    pairs = zip(memories.insert_many(tx, [blank] * len(stored)), stored, strict=True)
    return index.add_many(
        tx, [index.Entry(one, [index.NewPassage(Span(0, 1), "", terms, item)]) for one, item in pairs]
    )


def nearest(tx, vector, limit=1, **filters):
    scope = Filters(**filters)
    return tx.backend.nearest(tx.connection, vector, MODEL, candidates.visible(tx.access, scope), limit, scope)


@pytest.fixture
def vectors():
    """In clusters, as texts are."""
    random = np.random.default_rng(0)
    return unit(random.standard_normal((SIZE, WIDTH)) + np.tile(random.standard_normal((60, WIDTH)), (SIZE // 60, 1)))


def test_the_shortlist_agrees_with_an_exact_search_and_a_narrow_filter_is_filled(ctx, vectors):
    many = tuple(f"t{number}" for number in range(20))
    with ctx.write() as tx:
        few = put(tx, vectors[:12], many, project="small")
        ids = np.array(few + put(tx, vectors[12:], many, project="large"))
        for vector in vectors[::600]:
            exact = ids[np.argsort(-vectors @ vector)[:10]]
            assert len(set(nearest(tx, vector, 10)) & set(exact)) >= 9
        assert nearest(tx, vectors[-1], 5, project="small") == ids[np.argsort(-vectors[:12] @ vectors[-1])[:5]].tolist()
        # Of such common terms only the newest passages are read at first, and the project's are the oldest.
        where = candidates.visible(tx.access, Filters(project="small"))
        assert sorted(tx.backend.match_words(tx.connection, many, where, 20)) == few


def test_a_rare_word_beats_many_common_ones(ctx, vectors):
    with ctx.write() as tx:
        [rare] = put(tx, vectors[:1], ("rare",))
        put(tx, vectors[1:200], ("common", "usual"))
        where = candidates.visible(tx.access, Filters())
        assert tx.backend.match_words(tx.connection, ["common", "usual", "rare", '"', "a b"], where, 1) == [rare]


def test_vectors_of_a_failed_write_are_forgotten_and_those_of_another_process_are_seen(ctx, environ, vectors):
    with pytest.raises(ZeroDivisionError), ctx.write() as tx:
        assert put(tx, vectors[:2])[:1] == nearest(tx, vectors[0])
        raise ZeroDivisionError
    with App(load_settings(environ)) as other, other.context.write() as tx:
        ids = put(tx, vectors[[1, 0]])
    with ctx.read() as tx:
        assert nearest(tx, vectors[0]) == ids[1:]


def test_a_project_is_searched_whole_after_a_failed_write_of_another(ctx, vectors):
    with pytest.raises(ZeroDivisionError), ctx.write() as tx:
        assert put(tx, vectors[:1], project="lost") == nearest(tx, vectors[0], project="lost")
        raise ZeroDivisionError
    with ctx.write() as tx:
        assert put(tx, vectors[:1], project="kept") == nearest(tx, vectors[0], project="kept")


def test_a_memory_that_another_process_moves_to_a_project_or_a_role_is_found_there(api, open_api, cli):
    api.save("The logo is teal.", project="new")
    api.save("Prompt: tidy the imports", project="new", kind="episode")
    moved = api.save("The queue is RabbitMQ.", project="old")
    turn = api.save("The cache is Redis.", project="new", kind="episode")
    assert moved not in api.ids("RabbitMQ", project="new")
    cli("project", "merge", "old", "new")
    assert api.ids("RabbitMQ", project="new") == [moved]
    open_api().update_memory(turn, kind="fact")
    assert api.ids("Redis", project="new") == [turn]
