"""ADK runs in a child process, which is there only while it is of use."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from agent_memory import operations
from agent_memory.agents import ModelGateway, process
from agent_memory.app import App
from agent_memory.memory import allowance
from agent_memory.memory.write import enrich
from tests.support.jobs import let_time_pass
from tests.support.samples import NOTE, QUESTION
from tests.support.scripted_provider import HANG, SUMMARY, Raw
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("provider", "no_embedder")


class Unloaded:
    """Hides the child that the other tests share, until `restore`."""

    def __init__(self):
        self._shared, self._before = process._child, self._all()
        process._child = None

    def children(self):
        return self._all() - self._before

    def restore(self):
        process._child = self._shared

    @staticmethod
    def _all():
        return set(psutil.Process().children())


@pytest.fixture
def unloaded(provider):
    yield (hidden := Unloaded())
    hidden.restore()
    for child in hidden.children():
        with suppress(psutil.NoSuchProcess):
            child.kill()
    eventually(lambda: not hidden.children())


@pytest.mark.parametrize("name", ["lmstudio", "ollama", "gemini"])
def test_nothing_is_loaded_for_a_provider_that_is_not_running(open_api, provider, unloaded, name):
    provider.switch_off()
    api = open_api(MEMORY_PROVIDER=name)
    api.ctx.models.preload()
    assert provider.url.removeprefix("http://") in api.ingest_memory(NOTE).note
    assert api.query_memory(QUESTION).mode == "extractive" and not unloaded.children()


def test_nothing_is_loaded_for_another_program_on_the_default_port(open_api, environ, provider, unloaded):
    del environ["MEMORY_PROVIDER"], environ["MODEL"]
    provider.facts["/v1/models"] = {"hello": "world"}
    assert "no model is chosen" in open_api().ingest_memory(NOTE).note and not unloaded.children()


def test_callers_do_not_ask_a_provider_that_was_just_down_but_the_background_does(api, provider, monkeypatch):
    monkeypatch.setattr("agent_memory.agents.gateway._DOWN_SECONDS", 3600)
    provider.switch_off()
    first = api.ingest_memory(NOTE)
    provider.switch_on()
    second = api.ingest_memory("Backups run at night.")
    assert second.note == first.note and "not running" in api.query_memory(QUESTION).note and not provider.requests
    while enrich.enrich_pending(api.ctx) == 0:
        pass
    assert api.get(second.id).summary == SUMMARY and api.query_memory(QUESTION).mode == "model"


def test_a_session_start_loads_it_once_the_provider_runs(open_api, provider, unloaded, monkeypatch):
    provider.switch_off()
    preloads, preload = [], ModelGateway.preload
    monkeypatch.setattr(ModelGateway, "preload", lambda models: preloads.append(preload(models)))
    with App(open_api().ctx.settings) as app:
        app.start_background()
        eventually(lambda: preloads)
        provider.switch_on()
        operations.run(operations.RECALL_AT_START, app.context, {})
        assert eventually(unloaded.children)


def test_it_ends_when_it_has_been_idle_and_the_next_call_starts_another(unloaded, monkeypatch):
    async def give_up_on_a_call():
        call = asyncio.create_task(process.load("gemini"))
        await asyncio.sleep(0.05)
        [child] = unloaded.children()
        call.cancel()
        return child

    monkeypatch.setattr(process, "IDLE_SECONDS", 0.01)
    first = asyncio.run(give_up_on_a_call())
    eventually(lambda: not first.is_running())
    assert asyncio.run(give_up_on_a_call()) != first


def test_background_calls_that_all_fail_alike_leave_it_idle(api, provider):
    provider.models, provider.queue = ["second"], [Raw(404, {"error": "model not found"})]
    saved = api.save(NOTE)
    for provider.models, requests in ((["second"], 1), (["second"], 1), (["first"], 2)):
        with api.ctx.write() as tx:
            allowance.resume(tx)
        enrich.enrich_pending(api.ctx)
        assert len(provider.requests) == requests
    assert api.get(saved).summary == SUMMARY


def test_a_death_while_loading_is_reported_and_the_summary_follows(api, unloaded):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(api.ingest_memory, NOTE)
        eventually(unloaded.children).pop().kill()
    saved = call.result()
    assert "verbatim" in saved.note and "ended unexpectedly" in saved.note and api.get(saved.id).text == NOTE
    unloaded.restore()
    let_time_pass(api)
    enrich.enrich_pending(api.ctx)
    assert api.get(saved.id).summary == SUMMARY


def test_a_call_outlasts_a_death_in_its_middle(open_api, provider, unloaded):
    api, provider.queue = open_api(MEMORY_PROVIDER="gemini"), [HANG]
    with ThreadPoolExecutor() as pool:
        call = pool.submit(api.ingest_memory, NOTE)
        eventually(lambda: provider.requests)
        unloaded.children().pop().kill()
        unloaded.restore()
        provider.release()
    assert call.result().enriched and len(provider.requests) == 2
