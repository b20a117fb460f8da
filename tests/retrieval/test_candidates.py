"""What a programmer types, and the note that it must find first."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

TWINS = {
    "F#": "The pricing rules are in F#.",
    "C++": "The pricing engine is in C++.",
    "C": "The pricing driver is in C.",
    "--force": "Never push with --force to a release branch.",
    "--force-with-lease": "Always push with --force-with-lease to a feature branch.",
    "lib/net/v3/client.go": "Retries are missing from lib/net/v3/client.go.",
    "lib\\net\\v4\\client.go": "Timeouts are missing from lib/net/v4/client.go.",
    "why do I get TS2345 in the build?": "TS2345 comes from the generated types.",
    "why do I get TS2354 in the build?": "TS2354 comes from a missing tslib.",
    "2.31.0": "Requests 2.31.0 leaks a proxy header.",
    "2.32.0": "Requests 2.32.0 broke the Docker adapter.",
    "load order by ref": "loadOrderByRef skips the cache.",
    "max_open_files": "max_open_files must stay under the kernel's limit.",
    "test_split_refund": "tests/test_pay.py::test_split_refund needs a frozen clock.",
    "elasticsaerch": "Autocomplete is served by Elasticsearch.",
    "promethues": "Alerts are evaluated in Prometheus.",
    "idempotancey": "Each payment carries an idempotency key.",
    "SAO PAULO": "The second region is São Paulo.",
    "缓存": "部署前必须清空缓存",
    "索引": "每周日重建数据库的索引",
    "バックアップ": "バックアップは毎朝五時に始まる。",
}


@pytest.mark.both_backends
def test_identifiers_typos_and_other_scripts_find_their_own_note_first(api):
    ids = dict(zip(TWINS, api.save_batch(TWINS.values()), strict=True))
    for mode in ("hybrid", "keyword"):
        assert [query for query in ids if api.ids(query, mode=mode)[:1] != [ids[query]]] == [], mode
    assert not any(api.search_memories(query).weak for query in ids)


def test_a_long_memory_is_found_by_any_part_and_leaves_room_for_others(api):
    filler = [
        f"Batch {number} of the relay's mail queue was drained and its mail log rotated." for number in range(250)
    ]
    filler.insert(120, "\n\nThe plants in the lobby need water on Mondays.\n\n")
    long = api.save(" ".join(filler), occurred_at="2026-01-01")
    short = api.save("Mail that bounces goes back to the queue.", occurred_at="2026-01-01")
    hit = api.best("who looks after the office greenery?")
    assert (hit.id, hit.partial) == (long, True)
    assert "lobby" in hit.text
    assert len(hit.text) < 600
    assert api.ids("relay mail queue drained") == [long, short]


def test_each_mode_uses_only_its_own_evidence(api):
    car = api.save("The automobile needs new tyres.")
    assert api.ids("car wheels", mode="semantic") == [car]
    assert "holds any of these words" in api.search_memories("car wheels", mode="keyword").reason
    assert "words" in api.best("automobile", explain=True).signals
    assert "words" not in api.best("automobile", mode="semantic", explain=True).signals


def test_tags_find_a_note_that_lacks_the_word(api):
    tagged = api.save("It is renewed each March.", tags=["zanzibar"])
    api.save("It is cancelled each April.")
    assert api.ids("zanzibar")[0] == tagged


def test_any_jumble_is_a_query_in_every_mode(api):
    api.save_batch(["Ana: Why did 100% of get_user fail?", "Bo: 缓存 expired in May 2023."], session="s")
    pieces = [
        "%",
        "_",
        '"',
        "'",
        "\u0301",
        "\u200d",
        " ",
        "the",
        "why",
        "when ",
        "in May",
        "today",
        "缓",
        "Ana",
        "--",
        "9",
    ]

    @given(
        st.lists(st.sampled_from(pieces), max_size=5).map("".join), st.sampled_from(["hybrid", "keyword", "semantic"])
    )
    @example("%_", "hybrid")
    @example("_", "keyword")
    def answered(query, mode):
        reply = api.search_memories(query, mode=mode, explain=True)
        assert reply.results or reply.reason

    answered()
