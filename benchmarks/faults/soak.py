"""A long run of mixed calls on one server, and then what it costs to leave it idle."""

import argparse
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.faults.notes import identifier, note, question
from benchmarks.support.server import Server, ToolError
from benchmarks.support.site import Site, scratch_site
from benchmarks.support.timing import wait_for
from tests.support.scripted_provider import ScriptedProvider

_CLIENTS = 4
# After the first fifth of a soak. Memory may grow with the store, whose vectors and pages are cached.
_GROWTH_MB, _MORE_THREADS, _MORE_FILES, _LOG_MB, _IDLE_SHARE = 50, 8, 12, 32, 0.01
# Calls in a hundred.
_MIX = {
    "search": 38,
    "save": 18,
    "get": 14,
    "update": 5,
    "query": 4,
    "related": 4,
    "stats": 4,
    "refused": 4,
    "forget": 3,
    "read": 3,
    "metrics": 1,
    "load": 1,
    "consolidate": 1,
}


@dataclass(frozen=True)
class Sample:
    calls: int
    resident_mb: float
    threads: int
    open_files: int
    log_mb: float
    store_mb: float


def soak(
    site: Site,
    calls: int,
    samples: int,
    idle_seconds: float,
    api: str = "lmstudio",
    show: Callable[[Sample], None] = lambda _: None,
) -> tuple[list[Sample], float]:
    """The samples, and the share of a core that the idle server then uses. Any unexpected error ends the run."""
    (inbox := site.folder / "inbox").mkdir()
    with ScriptedProvider() as provider, ThreadPoolExecutor(_CLIENTS) as pool:
        server = site.serve(**provider.environ(api), MEMORY_INBOX=str(inbox))
        process = psutil.Process(server.process.pid)
        ids = [server.save(note(calls + number)) for number in range(10)]
        _call(server, "load", 0, ids)
        kinds = random.Random(0).choices(list(_MIX), list(_MIX.values()), k=calls)
        taken = []
        for part in range(samples):
            numbers = range(calls * part // samples, calls * (part + 1) // samples)
            list(pool.map(lambda number: _call(server, kinds[number], number, ids), numbers))
            taken.append(_sample(process, site.store, numbers.stop))
            show(taken[-1])
            provider.requests.clear()
        if not idle_seconds:
            return taken, 0
        # A long run leaves more summaries than can be made within one wait.
        while left := server.call("memory_stats")["pending"]:
            wait_for(lambda: server.call("memory_stats")["pending"] < left, pause=1)
        before = sum(process.cpu_times()[:2])
        time.sleep(idle_seconds)
        return taken, (sum(process.cpu_times()[:2]) - before) / idle_seconds


def _call(server: Server, kind: str, number: int, ids: list[int]) -> None:
    rng = random.Random(number)
    some = rng.choice(ids)
    match kind:
        case "search":
            server.ids(question(rng) if number % 2 else identifier(rng.randrange(number + 1)))
        case "save":
            ids.append(server.call("ingest_memory", text=note(number), wait=number % 4 == 0)["id"])
        case "get":
            server.call("get_memories", ids=[some], history=True)
        case "update":
            server.call("update_memory", id=some, text=note(number))
        case "query":
            server.call("query_memory", question=question(rng))
        case "related":
            server.call("related_memories", id=some)
        case "stats":
            server.call("memory_stats")
        case "refused":
            with suppress(ToolError):
                server.call("search_memories", query="anything", limit=0)
        case "forget":
            passing = server.save(note(number))
            server.call("forget_memory", id=passing)
        case "read":
            server.call("read_document", name="journal", pattern="Osaka")
        case "metrics":
            server.http("/metrics")
        case "load":
            server.call("load_document", name="journal", text="\n\n".join(map(note, range(number, number + 40))))
        case "consolidate":
            server.call("consolidate_memories")


def _sample(process: psutil.Process, store: Path, calls: int) -> Sample:
    open_files = process.num_handles() if psutil.WINDOWS else process.num_fds()
    sizes = (process.memory_info().rss, Path(f"{store}-wal").stat().st_size, store.stat().st_size)
    resident, log, main = (size / 2**20 for size in sizes)
    return Sample(calls, resident, process.num_threads(), open_files, log, main)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--calls", type=int, default=20_000)
    parser.add_argument("--idle", type=float, default=60, help="seconds")


def run(options: argparse.Namespace) -> list[str]:
    def show(at: Sample) -> None:
        cells = f"{at.resident_mb:.0f} | {at.threads} | {at.open_files} | {at.log_mb:.1f} | {at.store_mb:.0f}"
        print(f"| {at.calls:,} | {cells} |", flush=True)

    print("| Calls | Resident MB | Threads | Open files | WAL MB | Store MB |\n|---|---|---|---|---|---|")
    with scratch_site() as site:
        samples, idle = soak(site, options.calls, 10, options.idle, show=show)
    print(f"Idle for {options.idle:g} s, the server used {idle:.2%} of a core.")
    warm, last = samples[1], samples[-1]
    broken = {
        "memory grows": last.resident_mb - warm.resident_mb > _GROWTH_MB,
        "threads pile up": last.threads - warm.threads > _MORE_THREADS,
        "open files pile up": last.open_files - warm.open_files > _MORE_FILES,
        "the WAL grows": max(sample.log_mb for sample in samples) > _LOG_MB,
        "the idle server is busy": idle >= _IDLE_SHARE,
    }
    return [name for name, is_so in broken.items() if is_so]
