from pathlib import Path

import pytest
from mcp.shared.exceptions import MCPError
from prometheus_client.parser import text_string_to_metric_families

from tests.support.damage import posix_only


def metrics(server):
    code, text = server.http("/metrics")
    assert code == 200
    return {
        (sample.name.removeprefix("agent_memory_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.mark.both_backends
def test_metrics_count_calls_fallbacks_abstentions_and_backlog(server, client):
    client.search("anything in an empty store")
    client.save("The ferry leaves at noon.", project="harbour")
    client.call("ingest_memory", text="The crane is yellow.")
    client.call("query_memory", question="When does the ferry leave?")
    client.error("get_memories", ids=[])
    with pytest.raises(MCPError):
        client.raw("a_name_of_the_callers_choosing")
    seen = metrics(server)
    assert seen["calls_total", "ok", "ingest_memory"] == seen["call_seconds_count", "ingest_memory"] == 2
    assert seen["calls_total", "refused", "get_memories"] == 1
    assert [seen["fallbacks_total", to] for to in ("verbatim", "extractive", "keyword")] == [1, 1, 0]
    assert seen["abstentions_total", "empty"] == 1
    assert seen["memories", "note"] == seen["jobs_pending", "enrich"] == 2
    assert seen["store_up",] == seen["embedder_ready",] == 1
    assert not any(word in str(seen) for word in ("harbour", "ferry", "choosing"))


@posix_only
def test_metrics_outlive_the_store(server, client, db):
    Path(db).unlink()
    client.error("memory_stats")
    assert metrics(server)["store_up",] == 0
