"""query, consolidate and model on the command line, the agents in `adk web`, and the real-model script."""

import json
import sys
from pathlib import Path

import pytest
from google.adk.cli.fast_api import get_fast_api_app
from starlette.testclient import TestClient

from agent_memory.memory.write import enrich
from agent_memory.store.queries.jobs import MAX_ATTEMPTS
from benchmarks import real_model
from tests.agents.calls import NOTE, QUESTION, let_time_pass, save, stats
from tests.support.scripted_provider import SUMMARY

OTHER = "Blurry thumbnails were traced to Imgproxy's quality setting."


@pytest.fixture
def exported(environ, monkeypatch):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)


def test_query_prints_the_answer_or_the_tools_result(cli, ctx):
    saved = save(ctx)
    assert cli("query", QUESTION).out == f"{NOTE} [Memory {saved}]\n"
    assert cli("query", QUESTION, "--json", MEMORY_PROVIDER="none").json()["mode"] == "extractive"


def test_consolidate_takes_every_batch_with_all_and_fails_aloud(cli, ctx):
    for project in "abc":
        save(ctx, NOTE, project=project)
        save(ctx, OTHER, project=project)
    failed = cli("consolidate", check=False, MEMORY_PROVIDER="none")
    assert (failed.code, failed.out) == (1, "") and "No model is chosen" in failed.err
    assert "4 more" in cli("consolidate").out
    done = cli("consolidate", "--all", "--json").json()
    assert (done["consolidated"], len(done["insights"])) == (4, 2) and "remaining" not in done
    assert "Nothing to consolidate" in cli("consolidate").out


def test_model_shows_chooses_lists_and_resets(cli, environ):
    config = Path(environ["MEMORY_CONFIG"])
    assert cli("model", "--json").json() == {"provider": "lmstudio", "model": "first", "origin": "environment"}
    assert cli("model", "gemini", "--list").out.split() == ["first", "second"] and not config.exists()
    assert "ollama pull third" in cli("model", "Ollama", "third").out
    assert json.loads(config.read_text()) == {"provider": "ollama", "model": "third"}
    assert cli("model", "--reset").out.startswith("lmstudio first") and json.loads(config.read_text()) == {}


@pytest.mark.parametrize("words", [["openai"], ["none", "first"], ["ollama", "--reset"], ["ollama", "first", "--list"]])
def test_a_mistaken_choice_is_refused_and_changes_nothing(cli, environ, words):
    assert cli("model", *words, check=False).code == 1 and not Path(environ["MEMORY_CONFIG"]).exists()


def test_model_retry_queues_what_was_set_aside(cli, ctx, provider):
    provider.reply = "No."
    save(ctx)
    for _ in range(MAX_ATTEMPTS):
        let_time_pass(ctx)
        enrich.enrich_pending(ctx)
    assert cli("model", "--retry", "--json").json()["retried"] == 1
    assert (stats(ctx).pending, stats(ctx).parked) == (1, None)


def test_adk_web_runs_all_three_agents_and_stores_nothing(ctx, exported, provider, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("ADK_DISABLE_LOAD_DOTENV", "1")
    saved, before = save(ctx), stats(ctx)
    app = get_fast_api_app(agents_dir=str(Path(__file__).parents[2] / "agents"), web=False, use_local_storage=False)
    web = TestClient(app, base_url="http://127.0.0.1")

    def say(agent, text):
        session = web.post(f"/apps/{agent}/users/me/sessions").json()["id"]
        message = {"role": "user", "parts": [{"text": text}]}
        sent = {"appName": agent, "userId": "me", "sessionId": session, "newMessage": message}
        return web.post("/run", json=sent).json()[-1]["content"]["parts"][0]["text"].rpartition("would keep")[2]

    assert web.get("/list-apps").json() == ["memory_consolidate", "memory_ingest", "memory_query"]
    assert SUMMARY in say("memory_ingest", NOTE)
    assert f"12 hours. [Memory {saved}]" in say("memory_query", QUESTION)
    assert "Together" in say("memory_consolidate", f"{NOTE}\n{OTHER}")
    provider.switch_off()
    assert "not running" in say("memory_ingest", NOTE) and stats(ctx) == before


def test_the_real_model_script_counts_what_the_provider_saw(exported, provider, capsys):
    provider.queue = ["No.", 500]
    assert real_model.main(["--notes", "4", "--questions", "2", "--batches", "1"]) == 0
    report = capsys.readouterr().out
    assert "4 of 4 notes kept" in report and "| ingest_memory | 4 | 3 | 1.25 |" in report
