"""Who gets in."""

import itertools
import json
import time
from pathlib import Path

import pytest

from tests.support.waiting import eventually

LIST_TOOLS = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()
pytestmark = pytest.mark.both_backends


def status(server, token=None, path="/mcp", **headers):
    sent = headers | ({"Authorization": f"Bearer {token}"} if token else {})
    return server.http(path, LIST_TOOLS if path == "/mcp" else None, sent)[0]


@pytest.fixture
def issue(cli):
    return lambda *words: cli("token", "create", *words).out.strip()


def test_the_first_token_closes_the_server_to_callers_without_one(server, issue):
    assert status(server) == 200
    token = issue("laptop")
    assert [status(server), status(server, "amem_wrong"), status(server, token)] == [401, 401, 200]
    assert server.http("/health") == (200, '{"status":"ok"}')


def test_revoking_takes_effect_at_once_and_opens_nothing(server, issue, cli):
    token = issue("laptop")
    assert status(server, token) == 200
    cli("token", "revoke", "laptop")
    assert [status(server, token), status(server)] == [401, 401]
    cli("token", "prune")
    assert [status(server, token), status(server)] == [401, 200]


def test_the_secret_is_neither_stored_nor_listed(issue, cli, db):
    secret = issue("ci", "--project", "Till,global", "--read-only").removeprefix("amem_")
    [listed] = cli("token", "list", "--json").json()["tokens"]
    assert (listed["name"], listed["projects"], listed["read_only"]) == ("ci", ["global", "till"], True)
    assert secret not in cli("token", "list").out + json.dumps(listed)
    if "://" not in db:
        assert not any(secret.encode() in path.read_bytes() for path in Path(db).parent.glob("memory.db*"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["create", "ci"], "exists"), (["create", "x", "--project", ""], "projects"), (["revoke", "nobody"], "nobody")],
)
def test_a_mistaken_token_command_is_refused(issue, cli, words, cause):
    issue("ci")
    refused = cli("token", *words, check=False)
    assert refused.code == 1 and cause in refused.err


def test_an_outside_address_is_refused_until_a_token_exists(cli):
    refused = cli("serve", "--host", "0.0.0.0", check=False)
    assert refused.code == 1 and "token create" in refused.err


def test_a_proxied_name_is_served_only_when_allowed_and_never_without_a_token(serve, issue):
    server = serve(MEMORY_ALLOWED_HOSTS="memory.team.example")
    assert status(server, Host="memory.team.example") == 401
    token = issue("laptop")
    assert status(server, token, Host="memory.team.example:443") == 200
    assert status(server, token, Host="other.example") == 421


def test_a_write_records_its_author(server, connect, issue):
    client = connect(server.url, token=issue("build-bot", "--project", "till"))
    memory = client.memory(client.save("Receipts print in 58 mm."))
    assert (memory["author"], memory["project"]) == ("build-bot", "till")


def test_metrics_need_a_token_for_every_project(server, issue):
    limited, whole = issue("a", "--project", "till"), issue("b", "--read-only")
    assert [status(server, token, "/metrics") for token in (None, limited, whole)] == [401, 403, 200]


def test_a_token_past_its_rate_is_told_to_wait_while_others_go_on(serve, issue, db, reserve_port):
    replicas = [serve(MEMORY_MCP_PORT=reserve_port()) for _ in range(2 if "://" in db else 1)]
    other, names = issue("other"), (f"slow-{number}" for number in itertools.count())

    def answers_within_one_minute():
        slow, minute = issue(next(names), "--rate", "4"), time.time() // 60
        answers = [status(replicas[turn % len(replicas)], slow) for turn in range(7)]
        return time.time() // 60 == minute and answers

    assert eventually(answers_within_one_minute) == [200] * 4 + [429] * 3
    assert status(replicas[0], other) == 200
