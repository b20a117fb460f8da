"""Failures to reach or use the database: each names its cause, and none shows the password."""

import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from urllib.parse import quote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select, tuple_

from agent_memory.config import load_settings
from agent_memory.errors import ConfigError, NoStoreError, StoreError
from agent_memory.store import Store
from agent_memory.store.postgres.connections import Address
from agent_memory.store.queries.meta import put
from agent_memory.store.tables import meta
from tests.support.pages import ROOT
from tests.support.postgres import run_sql, scratch_database

PASSWORD = "hunter2-s3cret"
LOCAL_POSTGRES = ROOT / "deploy" / "local-postgres"


def as_user(url, user, password):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{password}@{parts.hostname}:{parts.port}").geturl()


@pytest.fixture
def refusal(cli):
    def refused(url):
        finished = cli("add", "The cache is Redis.", MEMORY_DB=url, check=False)
        assert finished.code != 0 and finished.out == ""
        assert len(finished.err.strip().splitlines()) == 1
        assert PASSWORD not in finished.err and (urlsplit(url).password or PASSWORD) not in finished.err
        return finished.err

    return refused


@pytest.fixture
def plain_role(postgres_server):
    """A database that a role without special rights owns: its URL for that role, and for a superuser."""
    name = f"plain_{uuid.uuid4().hex}"
    run_sql(postgres_server, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    with scratch_database(postgres_server, f"OWNER {name}") as url:
        yield as_user(url, name, PASSWORD), url
    run_sql(postgres_server, f"DROP ROLE {name}")


def test_a_wrong_password_is_named_and_not_shown(postgres_server, refusal):
    assert "password authentication failed" in refusal(as_user(postgres_server, "memory", PASSWORD))


def test_an_unreachable_host_is_named(switched_off, refusal):
    place = urlsplit(switched_off).netloc
    for url in (f"postgresql://me:{PASSWORD}@{place}/team", f"postgres://me@{place}/team?password={PASSWORD}"):
        message = refusal(url)
        assert f"me@{place}/team" in message and "PostgreSQL is running" in message


def test_a_missing_database_is_named(postgres_server, refusal):
    assert "createdb" in refusal(urlsplit(postgres_server)._replace(path="/never_made").geturl())


def test_a_url_of_another_kind_is_not_taken_for_a_file(switched_off, refusal):
    assert "postgresql://" in refusal(f"mysql://me:{PASSWORD}@{urlsplit(switched_off).netloc}/team")


@given(st.text("@:/?#%&=, []x1", max_size=5))
def test_no_part_of_a_password_is_shown_however_it_is_written(middle):
    password = f"HEAD{middle}TAIL"
    assert Address(f"postgresql://me:{quote(password, safe='')}@db/team").shown == "postgresql://me@db/team"
    try:
        shown = Address(f"postgresql://me:{password}@db/team").shown
    except ConfigError as error:
        shown = str(error)
    assert "HEAD" not in shown and "TAIL" not in shown


def test_a_server_without_pgvector_says_so(postgres_url, refusal):
    run_sql(postgres_url, f"ALTER DATABASE {urlsplit(postgres_url).path[1:]} SET extension_control_path = '/nowhere'")
    assert "Install pgvector" in refusal(postgres_url)


def test_a_plain_role_needs_only_the_extension_from_a_superuser(plain_role, refusal, cli):
    url, as_superuser = plain_role
    assert "CREATE EXTENSION vector" in refusal(url)
    run_sql(as_superuser, "CREATE EXTENSION vector")
    cli("add", "The cache is Redis.", MEMORY_DB=url)
    cli("forget", "1", "--purge", "--yes", MEMORY_DB=url)
    assert run_sql(url, "SELECT count(*) FROM memories") == [(0,)]


def test_a_database_that_cannot_hold_every_text_is_refused(postgres_server, refusal):
    with scratch_database(postgres_server, "TEMPLATE template0 ENCODING LATIN1 LOCALE_PROVIDER libc LOCALE 'C'") as url:
        assert "LATIN1" in refusal(url)


def test_another_programs_database_is_left_untouched(postgres_url, refusal):
    run_sql(postgres_url, "CREATE TABLE invoices (id int)")
    assert "not an agent-memory store" in refusal(postgres_url)
    assert run_sql(postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("invoices",)]


def test_a_reader_neither_creates_a_store_nor_writes(postgres_url, environ, cli):
    run_sql(postgres_url, "CREATE EXTENSION pg_stat_statements")
    with closing(Store(load_settings(environ | {"MEMORY_DB": postgres_url}), read_only=True)) as store:
        with pytest.raises(NoStoreError), store.read():
            pass
        cli("add", "The cache is Redis.", MEMORY_DB=postgres_url)
        with store.read(), pytest.raises(StoreError, match="reading only"), store.write():
            pass


def test_a_database_that_takes_no_writes_is_not_healthy(postgres_url, postgres_server, cli, serve):
    cli("add", "The cache is Redis.", MEMORY_DB=postgres_url)
    run_sql(postgres_server, f"ALTER DATABASE {urlsplit(postgres_url).path[1:]} SET default_transaction_read_only = on")
    status, body = serve(MEMORY_DB=postgres_url).http("/health")
    assert status == 503 and "primary" in body


def test_without_the_extra_the_error_says_how_to_get_it(environ, switched_off):
    program = "import sys; sys.modules['psycopg'] = None; from agent_memory.__main__ import main; main()"
    url = f"postgresql://me:{PASSWORD}@{urlsplit(switched_off).netloc}/team"
    finished = subprocess.run(
        [sys.executable, "-c", program, "token", "list"],
        env=os.environ | environ | {"MEMORY_DB": url},
        capture_output=True,
        text=True,
    )
    assert finished.returncode != 0 and "--extra postgres" in finished.stderr and PASSWORD not in finished.stderr


@pytest.fixture
def own_server(postgres_server, cleanup):
    """own_server(action) runs deploy/local-postgres on a server that this test may stop."""
    folder = cleanup.enter_context(tempfile.TemporaryDirectory())

    def control(action):
        return subprocess.run([LOCAL_POSTGRES, action, folder], check=True, stdout=subprocess.PIPE, text=True).stdout

    cleanup.callback(control, "remove")
    return control


def test_the_server_recovers_by_itself_when_the_database_comes_back(own_server, serve, connect, caplog):
    url = own_server("start").strip()
    server = serve(MEMORY_DB=url)
    client = connect(server.url)
    before = client.save("The cache is Redis.")

    own_server("crash")
    said = [client.error("search_memories", query="cache"), client.error("ingest_memory", text="Not saved.")]
    status, body = server.http("/health")
    assert status == 503
    assert all("Cannot connect" in message for message in [*said, body])
    assert urlsplit(url).password not in " ".join([*said, body, caplog.text])

    own_server("start")
    assert client.ids("cache") == [before]
    assert client.save("The queue is RabbitMQ.") > before

    # With no call in between, the pool is full of dead connections.
    own_server("stop")
    own_server("start")
    assert client.stats()["total_memories"] == 2
    assert server.http("/health")[0] == 200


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
