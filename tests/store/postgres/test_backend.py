"""Several servers on one database."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from sqlalchemy.exc import DBAPIError

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.errors import StoreError
from agent_memory.records import OWNER
from agent_memory.store import Tx
from agent_memory.store.postgres.backend import PostgresBackend
from agent_memory.store.queries import jobs, meta
from benchmarks.team import failover
from tests.support.damage import with_steps
from tests.support.postgres import run_sql
from tests.support.scripted_provider import ScriptedProvider, sensible
from tests.support.waiting import eventually


@pytest.fixture
def db(postgres_url):
    return postgres_url


@pytest.fixture
def replica(db, cleanup, tmp_path):
    return lambda **options: cleanup.enter_context(closing(PostgresBackend(db, tmp_path / "backups", **options)))


def touch(backend):
    with backend.transaction("read"):
        pass


def at_once(backends, work):
    ready = threading.Barrier(len(backends))
    with ThreadPoolExecutor(len(backends)) as pool:
        list(pool.map(lambda backend: (ready.wait(), work(backend)), backends))


def test_replicas_that_start_together_create_and_upgrade_the_store_once(replica, db):
    old = [replica() for _ in range(3)]
    at_once(old, touch)

    def step(connection):
        connection.exec_driver_sql("INSERT INTO meta VALUES ('step ' || gen_random_uuid(), pg_sleep(0.2)::text)")

    with with_steps(step):
        at_once([replica() for _ in range(3)], touch)
    assert run_sql(db, "SELECT count(*) FROM meta WHERE key LIKE 'step %'") == [(1,)]
    with pytest.raises(StoreError, match="newer than this release"):
        touch(old[0])


def test_an_upgrade_that_fails_changes_nothing(replica, db):
    touch(replica())
    steps = [lambda connection, sql=sql: connection.exec_driver_sql(sql) for sql in ("DROP TABLE tags", "SELECT 1/0")]
    with pytest.raises(StoreError, match="division by zero"), with_steps(*steps):
        touch(replica())
    touch(replica())
    assert run_sql(db, "SELECT count(*) FROM tags") == [(0,)]


def test_writers_on_different_replicas_take_turns(replica, db):
    def count_up(backend):
        for _ in range(15):
            with backend.transaction("write") as connection:
                tx = Tx(connection, backend, OWNER)
                meta.put(tx, "count", str(int(meta.get(tx, "count") or 0) + 1))

    at_once([replica() for _ in range(3)], count_up)
    assert run_sql(db, "SELECT value FROM meta WHERE key = 'count'") == [("45",)]


def test_a_replica_that_hangs_in_a_write_does_not_block_the_others(replica, db):
    hung, other = replica(), replica(stalled_seconds=0.5)
    with pytest.raises(StoreError, match="may or may not"), hung.transaction("write") as stuck:
        meta.put(Tx(stuck, hung, OWNER), "written by hung", "")
        with other.transaction("write") as connection:
            meta.put(Tx(connection, other, OWNER), "written by other", "")
    assert run_sql(db, "SELECT key FROM meta WHERE key LIKE 'written%'") == [("written by other",)]


def test_a_write_whose_statement_failed_is_never_reported_as_saved(replica):
    backend = replica()
    with (
        pytest.raises(StoreError, match="nothing was written"),
        backend.transaction("write") as connection,
        suppress(DBAPIError),
    ):
        connection.exec_driver_sql("SELECT 1/0")


def test_claims_skip_each_others_jobs_and_wait_for_no_writer(ctx, cli, environ, cleanup):
    for number in range(4):
        cli("add", f"Queue {number} holds invoices.")
    other = cleanup.enter_context(App(load_settings(environ))).context
    run_sql(environ["MEMORY_DB"], "DELETE FROM jobs")
    run_sql(
        environ["MEMORY_DB"],
        "INSERT INTO jobs (kind, memory_id, revision, attempts, due_at) SELECT 'enrich', id, 1, 0, 0 FROM memories",
    )
    with ctx.write(), ctx.store.claim() as first, other.store.claim() as second:
        taken = [[job.memory_id for job in jobs.claim(tx, "enrich", timedelta(minutes=1), 3)] for tx in (first, second)]
    assert [len(ids) for ids in taken] == [3, 1]
    assert sorted(taken[0] + taken[1]) == [1, 2, 3, 4]


def test_a_job_that_two_replicas_both_ran_is_committed_once(serve, connect, db, cleanup, reserve_port):
    both_asked = threading.Barrier(2, timeout=200)

    def reply(request):
        both_asked.wait()
        return sensible(request)

    provider = cleanup.enter_context(ScriptedProvider(reply))
    first, _ = (serve(MEMORY_MCP_PORT=reserve_port(), **provider.environ()) for _ in range(2))
    run_sql(db, failover.AUDIT)
    with ThreadPoolExecutor() as pool:
        saving = pool.submit(connect(first.url).call, "ingest_memory", text="The cache is Redis.")
        eventually(lambda: provider.requests, 200)
        # As if the first had been frozen for longer than its lease.
        run_sql(db, "UPDATE jobs SET due_at = 0")
        assert saving.result()["enriched"] is False
    eventually(lambda: not run_sql(db, "SELECT id FROM jobs"))
    assert len(provider.requests) == 2 and run_sql(db, failover.COMMITS) == [(1,)]


def test_a_schedule_runs_on_one_replica_and_passes_on_when_that_one_dies(replica, db):
    first, second = replica(), replica()

    def second_gets(task):
        with second.try_lock(task) as had:
            return had

    with first.try_lock("upkeep") as had:
        assert had and not second_gets("upkeep") and second_gets("consolidate")
        run_sql(
            db,
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
            "WHERE locktype = 'advisory' AND datname = current_database()",
        )
        eventually(lambda: second_gets("upkeep"))
    with first.try_lock("upkeep") as had:
        assert had


def test_a_store_that_vanishes_is_an_error_and_is_not_made_again(replica, db):
    backend = replica()
    touch(backend)
    run_sql(db, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    with pytest.raises(StoreError, match="restore"):
        touch(backend)
    assert run_sql(db, "SELECT to_regclass('meta')") == [(None,)]


def test_the_model_chosen_on_one_machine_is_used_on_all(environ, cli, cleanup, tmp_path):
    def machine(name, **options):
        settings = load_settings(environ | {"MEMORY_CONFIG": str(tmp_path / name / "memory-config.json")})
        return cleanup.enter_context(App(settings, **options)).context

    def in_use():
        choice = server.models.choice()
        return choice.provider, choice.model

    server, dashboard = machine("server"), machine("dashboard", read_only=True)
    assert in_use() == ("none", "")
    dashboard.chooser.choose("ollama", "qwen3 8b")
    assert in_use() == ("ollama", "qwen3 8b")
    assert not list(tmp_path.rglob("memory-config.json"))

    server.chooser.file.path.parent.mkdir()
    server.chooser.file.path.write_text(json.dumps({"provider": "lmstudio", "model": "local"}))
    assert in_use() == ("ollama", "qwen3 8b") and "not applied" in server.chooser.current().problem
    cli("model", "none")
    assert in_use() == ("none", "")
    dashboard.chooser.reset()
    assert in_use() == ("lmstudio", "local")
