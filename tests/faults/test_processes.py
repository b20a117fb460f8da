"""Faults that need real processes. benchmarks/faults runs the long versions."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchmarks.faults import contention, kills, soak
from benchmarks.support.server import ToolError
from tests.support.damage import posix_only
from tests.support.scripted_provider import HANG, Raw, ScriptedProvider
from tests.support.servers import run_impatiently
from tests.support.waiting import eventually

# A fork server takes seconds to start, so the tests that need one stay on one worker.
pytestmark = pytest.mark.xdist_group("fork-server")


@pytest.mark.parametrize("scenario", kills.SCENARIOS)
def test_a_kill_loses_no_acknowledged_write(site, scenario):
    tally = kills.SCENARIOS[scenario](site, 1, 30, random.Random(1))
    assert tally.checked and tally.failures == []


def test_32_clients_two_servers_and_the_command_line_share_a_store(site):
    assert contention.contend(site, clients=32, writes=32).failures == []


def test_mixed_calls_leave_no_threads_or_files_behind(site):
    (warm, last), _ = soak.soak(site, calls=60, samples=2, idle_seconds=0, api="gemini")
    assert last.threads <= warm.threads + 8 and last.open_files <= warm.open_files + 12


@posix_only
def test_sigterm_answers_a_call_that_waits_for_a_hanging_model(site):
    with ScriptedProvider(HANG) as provider, ThreadPoolExecutor(1) as pool:
        server = site.serve(**provider.environ("gemini") | {"MEMORY_MODEL_WAIT": "3600"}, **site.without_embedder())
        call = pool.submit(server.call, "ingest_memory", text="Written just before the stop.")
        eventually(lambda: provider.requests)
        server.process.terminate()
        assert "verbatim" in call.result(60)["note"]
        eventually(lambda: not server.process.is_alive())
    assert not site.store.with_name("memory.db-wal").exists(), "the store was not closed"
    assert site.problems() == []


@posix_only
def test_sigterm_does_not_wait_for_a_call_that_is_stuck(site, monkeypatch):
    monkeypatch.setattr("benchmarks.support.site.run", run_impatiently)
    server = site.serve(**site.without_embedder())
    with site.open() as app, app.context.write(), ThreadPoolExecutor(1) as pool:
        call = pool.submit(server.save, "Waits for a writer that never ends.")
        eventually(lambda: waits_to_write(server.process.pid))
        server.process.terminate()
        # The call itself would wait for two minutes.
        eventually(lambda: not server.process.is_alive(), 60)
        assert call.exception()
    assert site.problems() == []


def waits_to_write(pid):
    return any(file.path.endswith(".write.lock") for file in psutil.Process(pid).open_files())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can change another process's limits")
def test_a_full_disk_is_an_error_and_passes_by_itself(site):
    server = site.serve(**site.without_embedder())
    kept = server.save("Written while there was room.")
    process, unlimited = psutil.Process(server.process.pid), psutil.RLIM_INFINITY
    process.rlimit(psutil.RLIMIT_FSIZE, (site.store.with_name("memory.db-wal").stat().st_size + 10_000, unlimited))
    with pytest.raises(ToolError, match="disk is full"):
        server.save("The overflow. " * 2000)
    assert server.http("/health")[0] == 503
    assert server.ids("room") == [kept]
    process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
    assert server.http("/health")[0] == 200
    assert server.ids("overflow") == []
    assert server.save("The overflow, once more.") in server.ids("overflow")
    assert site.problems() == []


def test_the_log_holds_no_memory_text_even_at_debug(site):
    secret = "marzipan"
    with ScriptedProvider(Raw(400, {"error": {"message": f"Cannot process: {secret}"}})) as provider:
        server = site.serve(**provider.environ("gemini"), **site.without_embedder(), MEMORY_LOG_LEVEL="debug")
        provider.queue = [f"Not JSON, but {secret}."]
        for text in (f"The {secret} is in the attic.", f"The {secret} keeps for a year."):
            server.call("ingest_memory", text=text, tags=[secret])
        server.call("query_memory", question=f"Where is the {secret}?")
        server.call("consolidate_memories")
        for body in (
            f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {{"name": ["{secret}"]}}}}',
            f'{{"jsonrpc": "2.0", "method": "notifications/progress", "params": {{"progress": "{secret}"}}}}',
            f'{{"jsonrpc": "2.0", "id": 1, "method": "{secret}"}}',
            f'{{"{secret}": ',
        ):
            server.http("/mcp", body.encode())
    logged = site.log.read_text()
    assert "ingest_memory: ok" in logged
    assert secret not in logged and "Traceback" not in logged
