"""A client's own model: what it is sent, and how often. A script stands in for the CLI."""

import json
from datetime import timedelta

import psutil
import pytest

from agent_memory.memory.write import enrich
from agent_memory.records import now
from tests.support.homes import stand_in
from tests.support.rules import NO_DOCSTRINGS, SAID, captured, preference, teach
from tests.support.samples import NOTE
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("adk_loaded", "no_embedder", "claude")


class StandIn:
    def __init__(self, folder, monkeypatch):
        self._folder = folder
        script = '[ "$1" = auth ] && exit; cat >> "$0.sent"; . "$0.does"'
        self.arguments = stand_in(folder, "claude", monkeypatch, script)
        (folder / "claude.sent").touch()
        self.replies({"notes": []})

    def does(self, script):
        (self._folder / "claude.does").write_text(script)

    def replies(self, reply, **more):
        self.does(f"cat <<'END'\n{json.dumps({'type': 'result', 'result': json.dumps(reply)} | more)}\nEND")

    @property
    def sent(self):
        return (self._folder / "claude.sent").read_text()

    @property
    def calls(self):
        return self.arguments.read_text().count("--print")


@pytest.fixture
def claude(tmp_path, monkeypatch, environ):
    environ["MEMORY_PROVIDER"] = "claude"
    return StandIn(tmp_path / "bin", monkeypatch)


@pytest.fixture
def after(monkeypatch):
    """after(**span) moves the clock of the queue and the budget."""

    def move(**span):
        for module in ("memory.write.enrich", "memory.allowance", "store.queries.jobs"):
            monkeypatch.setattr(f"agent_memory.{module}.now", lambda: now() + timedelta(**span))

    return move


def drain(api):
    while enrich.enrich_pending(api.ctx) == 0:
        pass


@pytest.mark.both_backends
def test_no_save_or_question_waits_for_it_and_notes_share_a_call_but_not_a_failure(api, claude, after, cli):
    saved = [api.ingest_memory(text) for text in (NOTE, "Invoices are numbered without gaps.", "Backups run at night.")]
    said = api.query_memory("When do backups run?")
    drain(api)
    assert "verbatim" in saved[0].note and said.mode == "extractive" and not claude.calls
    claude.replies(
        {"notes": [{"id": 3, "summary": "Backups run nightly."}, {"id": 2, "summary": "Backups use Restic."}]}
    )
    after(minutes=31)
    drain(api)
    assert [api.get(one.id).summary for one in saved] == [None, None, "Backups run nightly."]
    assert claude.calls == 1 and cli("model", "--retry", "--json").json()["retried"] == 2
    assert "Invoices" in claude.sent and "Invoices" not in claude.arguments.read_text()


def test_summaries_leave_most_of_the_days_budget_to_the_rules(open_api, claude, after):
    api = open_api(MEMORY_DISTIL_CALLS=3)
    for number in range(21):
        api.save(f"Shard {number} lives on host db{number}.")
    after(minutes=31)
    drain(api)
    assert claude.calls == 1 and claude.sent.count("<note>") == 20
    for project in "abc":
        captured(api, SAID, project=project, client="claude")
    read = [api.consolidate_memories(project=project).consolidated for project in "abc"]
    assert read == [1, 1, 0] and claude.calls == 3
    after(days=1)
    drain(api)
    assert claude.calls == 4


@pytest.mark.both_backends
def test_it_is_sent_only_its_own_clients_turns_and_rules_and_the_caller_gets_the_rest(open_api, api, claude):
    teach(api, preference(captured(api, SAID, client="codex", session="old")))
    theirs = captured(api, "Rename the ledger table.", client="codex", session="theirs")
    unknown = captured(api, "Rename the voucher table.", session="unknown")
    captured(api.limited_to("shop"), "Rename the guests table.", client="claude", session="teammate")
    captured(api, "Rename the orders table.", client="claude", session="own")
    assert api.consolidate_memories().consolidated == 1 and "orders" in claude.sent
    assert not [word for word in ("ledger", "voucher", "guests", NO_DOCSTRINGS) if word in claude.sent]
    captured(api, "Rename the refund table.", client="codex", session="last", hours=1)
    assert {theirs, unknown} <= {turn.id for turn in api.consolidate_memories().turns} and claude.calls == 1
    captured(api, "Rename the coupon table.", client="codex", session="new", hours=0)
    open_api(MEMORY_SEND_SESSIONS="on").consolidate_memories()
    assert "coupon" in claude.sent and NO_DOCSTRINGS in claude.sent


def test_a_captured_turn_keeps_its_client_through_an_export(session, cli, open_api, claude, tmp_path):
    session.turn(SAID, "Removed the docstring.")
    cli("export", tmp_path / "all.jsonl", "--all-projects")
    cli("import", tmp_path / "all.jsonl", MEMORY_DB=tmp_path / "other.db")
    assert open_api(MEMORY_DB=tmp_path / "other.db").consolidate_memories().consolidated and SAID in claude.sent


def test_a_hang_ends_the_program_with_its_children_and_pauses_it(open_api, claude, cli, tmp_path):
    api = open_api(MEMORY_MODEL_WAIT=0.2)
    captured(api, SAID, client="claude")
    claude.does('tail -f "$0.sent" & wait')
    assert "did not answer" in api.consolidate_memories().note
    eventually(lambda: not any(str(tmp_path) in str(one.info["cmdline"]) for one in psutil.process_iter(["cmdline"])))
    assert "did not answer" in cli("doctor", check=False).out


def test_a_usage_limit_costs_no_call_and_ends_with_time_or_a_retry(api, claude, cli, after):
    saved = api.save(NOTE)
    claude.replies("", is_error=True, api_error_status=429)
    after(minutes=31)
    drain(api)
    assert "usage limit" in cli("status").out and claude.calls == 1
    after(minutes=92)
    drain(api)
    assert claude.calls == 2
    claude.replies({"summary": "Thumbnails are cached."})
    assert "Queued 1 summary" in cli("model", "--retry").out
    drain(api)
    assert api.get(saved).summary and "1 of today's 20 calls" in cli("doctor", check=False).out


@pytest.mark.parametrize(("script", "why"), [("exit 2", "status 2"), ("echo '[1]'; echo '{'", "no reply")])
def test_a_release_that_fails_in_another_way_is_named(api, claude, script, why):
    captured(api, SAID, client="claude")
    claude.does(script)
    assert why in api.consolidate_memories().note


def test_a_missing_program_is_named(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no `codex` on the PATH" in cli("model", "codex").out
