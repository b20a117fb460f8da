"""Queries that SQLite once planned badly, held to a number of steps of its virtual machine."""

import numpy as np

from agent_memory.embedding import Encoded
from agent_memory.records import Edge, Memory, Span, now
from agent_memory.store.queries import graph, index, listing, memories

MODEL, SIZE = "made-up", 1000


def fill(tx):
    moment, vector = now(), np.ones(8, np.float32)
    blank = Memory(id=0, text="x", occurred_at=moment, created_at=moment, updated_at=moment)
    passage = index.NewPassage(Span(0, 1), "", ("word",), Encoded(vector, vector[None], (), ()).stored(MODEL))
    index.add_many(tx, [index.Entry(one, [passage]) for one in memories.insert_many(tx, [blank] * SIZE)])
    graph.put_edges(tx, [Edge(source_id=1, target_id=2, kind="semantic", origin="text", weight=1, touched_at=moment)])


def with_steps(tx, read):
    steps, connection = [], tx.connection.connection.driver_connection
    connection.set_progress_handler(lambda: steps.append(1), 1)
    try:
        return read(), len(steps)
    finally:
        connection.set_progress_handler(None, 1)


def test_a_few_vectors_are_read_without_a_walk_past_the_others(ctx):
    with ctx.write() as tx:
        fill(tx)
        found, steps = with_steps(tx, lambda: index.embeddings(tx, range(1, 14), MODEL))
    assert len(found) == 13
    assert steps < SIZE


def test_a_projects_edges_are_counted_without_a_walk_past_its_memories(ctx):
    with ctx.write() as tx:
        fill(tx)
        counted, steps = with_steps(tx, lambda: listing.count_edges(tx, "shop"))
    assert counted == {"semantic": 1}
    assert steps < SIZE
