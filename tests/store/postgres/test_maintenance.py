"""What a purge leaves in the database's own files."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_memory.memory.curate.forget import purge
from tests.support.postgres import run_sql
from tests.support.waiting import eventually

psycopg = pytest.importorskip("psycopg")

# Of tables, indexes, TOAST and the catalogue, with the planner's samples.
FILES_WITH = """
    SELECT relname FROM pg_class WHERE pg_relation_filepath(oid) IS NOT NULL AND NOT relisshared
    AND position(%s IN pg_read_binary_file(pg_relation_filepath(oid))) > 0
"""
RUNNING = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND query ~ %s"


def files_with(url, word):
    run_sql(url, "CHECKPOINT")
    return {name for (name,) in run_sql(url, FILES_WITH, [word.encode()])}


@pytest.fixture
def memory(open_api, postgres_url):
    memory = open_api(MEMORY_DB=postgres_url)
    for text in ("The vault's word is zanzibarqx.", "The cache is Redis.", "The queue is RabbitMQ."):
        memory.save(text)
    run_sql(postgres_url, "ANALYZE")
    assert files_with(postgres_url, "zanzibarqx") >= {"memories", "passages_by_word", "vocabulary", "pg_statistic"}
    return memory


def test_a_purged_text_is_in_no_file_even_if_another_database_is_written_meanwhile(
    memory, postgres_url, postgres_server
):
    with ThreadPoolExecutor(1) as pool, psycopg.connect(postgres_server) as other:
        with psycopg.connect(postgres_url) as reader:
            reader.execute("LOCK TABLE memories IN ACCESS SHARE MODE")
            purging = pool.submit(purge, memory.ctx, [1])
            eventually(lambda: run_sql(postgres_url, RUNNING, ["^VACUUM.*memories"]))
            other.execute("SELECT pg_current_xact_id()")
        eventually(lambda: purging.done() or run_sql(postgres_url, RUNNING, ["pg_snapshot_xmin"]))
    purging.result()

    assert files_with(postgres_url, "zanzibarqx") == set()
    assert "memories" in files_with(postgres_url, "RabbitMQ")


def test_purging_the_last_memory_leaves_no_sample_of_it_and_a_store_that_works(memory, postgres_url):
    purge(memory.ctx, [1, 2, 3])

    assert files_with(postgres_url, "zanzibarqx") == set()
    memory.save("The mail goes through Postfix.")
    assert memory.texts("Postfix", mode="keyword") == ["The mail goes through Postfix."]
