"""A provider that misbehaves costs bounded time and a bounded number of requests."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_memory.agents import ModelError
from tests.support.samples import NOTE, QUESTION
from tests.support.scripted_provider import DRIP, FLOOD, HANG, RESET, SUMMARY
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("provider")


def cause_of(call, *arguments, **options):
    with pytest.raises(ModelError) as caught:
        call(*arguments, **options)
    return caught.value.cause


@pytest.mark.parametrize("name", ["lmstudio", "ollama", "gemini"])
@pytest.mark.parametrize("fault", [HANG, DRIP])
def test_a_provider_that_never_finishes_is_given_up(gateway, provider, name, fault):
    provider.reply = fault
    assert cause_of(gateway(name, MEMORY_MODEL_WAIT=0.4).enrich, NOTE) == "timeout"
    assert len(provider.requests) <= 1


@pytest.mark.parametrize("name", ["lmstudio", "ollama", "gemini"])
def test_no_library_adds_retries_of_its_own(gateway, provider, name):
    models, seen = gateway(name), []
    for provider.reply in (RESET, 429, 500, FLOOD):
        provider.requests.clear()
        seen.append((cause_of(models.enrich, NOTE), len(provider.requests)))
    assert seen == [("reset", 3), ("rate_limited", 3), ("server_error", 3), ("oversized", 1)]


def test_a_passing_fault_is_outlasted(gateway, provider):
    provider.queue = [RESET, 503]
    assert gateway().enrich(NOTE).summary == SUMMARY


def test_after_a_timeout_callers_do_not_wait_out_the_deadline_and_recovery_is_noticed(gateway, provider):
    models, working = gateway(MEMORY_MODEL_WAIT=1), provider.reply
    provider.reply = HANG
    assert [cause_of(models.enrich, NOTE) for _ in range(3)] == ["timeout", "unavailable", "unavailable"]
    provider.reply = working
    provider.release()

    def answers():
        try:
            return models.enrich(NOTE)
        except ModelError:
            return None

    assert eventually(answers).summary == SUMMARY


def test_background_work_gives_a_local_model_up_to_a_caller(gateway, provider, monkeypatch):
    monkeypatch.setattr("agent_memory.agents.scheduling._GRACE_SECONDS", 0.01)
    models = gateway()
    provider.queue = [HANG, HANG]
    with ThreadPoolExecutor() as pool:
        background = pool.submit(cause_of, models.enrich, NOTE, background=True)
        eventually(lambda: provider.requests)
        caller = pool.submit(models.enrich, NOTE)
        assert background.result() == "interrupted"
        eventually(lambda: len(provider.requests) == 2)
        provider.release()
        assert caller.result().summary == SUMMARY


def test_closing_ends_a_call_that_hangs(gateway, provider):
    models = gateway()
    provider.reply = HANG
    with ThreadPoolExecutor() as pool:
        call = pool.submit(cause_of, models.enrich, NOTE)
        eventually(lambda: provider.requests)
        models.close()
        assert call.result() == cause_of(models.enrich, NOTE) == "interrupted"


def test_a_hung_model_holds_up_no_other_call_and_a_switch_lets_it_finish(server, client, provider, cli):
    provider.queue = [HANG]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.call, "ingest_memory", text=NOTE)
        eventually(lambda: provider.requests)
        assert client.ids(QUESTION) and client.stats()["total_memories"] == 1 and server.http("/health")[0] == 200
        cli("model", "ollama", "second")
        assert client.call("query_memory", question=QUESTION)["mode"] == "model" and not waiting.done()
        provider.release()
        assert waiting.result()["enriched"]
    assert [(request.api, request.model) for request in provider.requests] == [
        ("lmstudio", "first"),
        ("ollama", "second"),
    ]
