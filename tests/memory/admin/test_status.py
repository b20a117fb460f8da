"""`status` and /metrics."""

from tests.support.damage import tamper


def test_status_has_the_stats_and_says_whether_a_server_runs(cli, server, client, tmp_path):
    client.save("The ferry leaves at noon.")
    status = cli("status", "--json").json()
    assert status.items() >= client.stats().items()
    assert (status["server"], status["unembedded"], status["warnings"]) == (server.url, 0, [])
    assert f"on {status['store']}" in cli("status", MEMORY_DB=tmp_path / "other.db").out
    server.stop()
    assert "not running" in cli("status").out


def test_a_job_that_was_set_aside_is_shown_until_it_is_retried(cli, db):
    cli("add", "The ferry leaves at noon.")
    tamper(db, "UPDATE jobs SET due_at = NULL, attempts = 5, error = 'The reply was not JSON.'")
    assert "retr" not in cli("status").out, "with no model, there is nothing to retry it with"
    shown = cli("status", MEMORY_PROVIDER="ollama").out
    assert "enrich of Memory 1: The reply was not JSON." in shown and "verify --repair" in shown
    assert "tried again" in cli("verify", "--repair").out
    assert cli("status", "--json").json()["parked_jobs"] == []
