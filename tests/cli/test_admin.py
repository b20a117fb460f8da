"""query, consolidate and model on the command line, the agents in `adk web`, and the real-model script."""

import json
from pathlib import Path

import pytest

from agent_memory.memory.write import enrich
from agent_memory.store.queries.jobs import MAX_ATTEMPTS
from tests.support.jobs import let_time_pass
from tests.support.samples import NOTE

pytestmark = pytest.mark.usefixtures("provider")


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


def test_model_retry_queues_what_was_set_aside(cli, api, provider):
    provider.reply = "No."
    api.save(NOTE)
    for _ in range(MAX_ATTEMPTS):
        let_time_pass(api)
        enrich.enrich_pending(api.ctx)
    assert cli("model", "--retry", "--json").json()["retried"] == 1
    assert (api.memory_stats().pending, api.memory_stats().parked) == (1, None)
