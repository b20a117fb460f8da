"""IN means the same when its list travels as an array."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select, tuple_

from agent_memory.store.queries.meta import put
from agent_memory.store.tables import meta

KEYS = ["", "NULL", "a,b", '{"}', "\\", "it's", " 缓存 "]


@pytest.mark.both_backends
def test_in_and_not_in_select_what_python_would(ctx):
    with ctx.write() as tx:
        for key in KEYS:
            put(tx, key, "listed")

        def keys(condition):
            return set(tx.execute(select(meta.c.key).where(meta.c.value == "listed", condition)).scalars())

        @given(st.sets(st.sampled_from(KEYS)))
        def agrees(some):
            pairs = [(key, "listed") for key in some]
            assert keys(meta.c.key.in_(some)) == keys(tuple_(meta.c.key, meta.c.value).in_(pairs)) == some
            assert keys(meta.c.key.not_in(some)) == keys(~meta.c.key.in_(list(some))) == set(KEYS) - some

        agrees()
