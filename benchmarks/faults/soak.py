"""A long run of mixed calls on one server, and then what it costs to leave it idle."""

import argparse
import random
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

from agent_memory.agents.process import IDLE_SECONDS
from benchmarks.faults.notes import identifier, note, question
from benchmarks.support.server import Server, ToolError
from benchmarks.support.site import Site, scratch_site
from benchmarks.support.timing import wait_for
from tests.support.scripted_provider import ScriptedProvider

_CLIENTS = 4
# After the third of ten samples. The caches of a fixed size take about 25,000 calls to fill, so a short run fails.
_GROWTH_MB, _MORE_THREADS, _MORE_FILES, _LOG_MB, _IDLE_SHARE = 25, 8, 12, 32, 0.01
# What the server keeps in memory for each stored passage: its vector, the vector's signs and length, and an id.
_PASSAGE_BYTES = 384 + 48 + 4 + 8
_CALLS_PER_READING = 20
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
    # Resident memory: the median and the most since the last sample, the child that runs ADK, and the cached vectors.
    server_mb: float
    peak_mb: float
    child_mb: float
    vectors_mb: float
    threads: int
    open_files: int
    log_mb: float
    store_mb: float

    @property
    def other_mb(self) -> float:
        """What must not grow with the store."""
        return self.server_mb + self.child_mb - self.vectors_mb


@dataclass(frozen=True)
class Idle:
    share_of_a_core: float
    server_mb: float
    child_mb: float


def soak(
    site: Site,
    calls: int,
    samples: int,
    idle_seconds: float,
    api: str = "lmstudio",
    show: Callable[[Sample], None] = lambda _: None,
) -> tuple[list[Sample], Idle | None]:
    """Any unexpected error ends the run."""
    (inbox := site.folder / "inbox").mkdir()
    with ScriptedProvider() as provider, ThreadPoolExecutor(_CLIENTS) as pool:
        server = site.serve(**provider.environ(api), MEMORY_INBOX=str(inbox))
        process = psutil.Process(server.process.pid)
        ids = [server.call("ingest_memory", text=note(calls + number))["id"] for number in range(10)]
        _call(server, "load", 0, ids)
        kinds = random.Random(0).choices(list(_MIX), list(_MIX.values()), k=calls)

        def call(number: int) -> float | None:
            _call(server, kinds[number], number, ids)
            return None if number % _CALLS_PER_READING else _resident_mb(process)

        taken = []
        for part in range(samples):
            numbers = range(calls * part // samples, calls * (part + 1) // samples)
            readings = [*filter(None, pool.map(call, numbers)), _resident_mb(process)]
            taken.append(_sample(process, site.store, numbers.stop, readings))
            show(taken[-1])
            provider.requests.clear()
        return taken, _leave_idle(server, process, idle_seconds) if idle_seconds else None


def _leave_idle(server: Server, process: psutil.Process, seconds: float) -> Idle:
    # A long run leaves more summaries than can be made within one wait.
    while left := server.call("memory_stats")["pending"]:
        wait_for(lambda: server.call("memory_stats")["pending"] < left, pause=1)
    before = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    share = (sum(process.cpu_times()[:2]) - before) / seconds
    return Idle(share, _resident_mb(process), _resident_mb(*process.children(recursive=True)))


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


def _resident_mb(*processes: psutil.Process) -> float:
    return sum(process.memory_info().rss for process in processes) / 2**20


def _sample(process: psutil.Process, store: Path, calls: int, readings: list[float]) -> Sample:
    with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as connection:
        [(passages,)] = connection.execute("SELECT count(*) FROM vectors")
    return Sample(
        calls=calls,
        server_mb=median(readings),
        peak_mb=max(readings),
        child_mb=_resident_mb(*process.children(recursive=True)),
        vectors_mb=passages * _PASSAGE_BYTES / 2**20,
        threads=process.num_threads(),
        open_files=process.num_handles() if psutil.WINDOWS else process.num_fds(),
        log_mb=Path(f"{store}-wal").stat().st_size / 2**20,
        store_mb=store.stat().st_size / 2**20,
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--idle", type=float, default=IDLE_SECONDS + 20, help="seconds")


def run(options: argparse.Namespace) -> list[str]:
    def show(at: Sample) -> None:
        memory = f"{at.server_mb:.0f} | {at.peak_mb:.0f} | {at.vectors_mb:.0f} | {at.child_mb:.0f}"
        rest = f"{at.threads} | {at.open_files} | {at.log_mb:.1f} | {at.store_mb:.0f}"
        print(f"| {at.calls:,} | {memory} | {rest} |", flush=True)

    print("| Calls | Server MB | At most | Of which vectors | Child MB | Threads | Open files | WAL MB | Store MB |")
    print("|---" * 9 + "|")
    with scratch_site() as site:
        samples, idle = soak(site, options.calls, 10, options.idle, show=show)
    warm, last = samples[2], samples[-1]
    growth = last.other_mb - warm.other_mb
    print(f"Apart from the vectors, memory grew by {growth:.0f} MB after {warm.calls:,} calls.")
    if idle:
        print(
            f"Idle for {options.idle:g} s, the server used {idle.share_of_a_core:.2%} of a core. "
            f"It then held {idle.server_mb:.0f} MB, and its child {idle.child_mb:.0f} MB."
        )
    broken = {
        "memory grows": growth > _GROWTH_MB,
        "threads pile up": last.threads - warm.threads > _MORE_THREADS,
        "open files pile up": last.open_files - warm.open_files > _MORE_FILES,
        "the WAL grows": max(sample.log_mb for sample in samples) > _LOG_MB,
        "the idle server is busy": idle and idle.share_of_a_core >= _IDLE_SHARE,
    }
    return [name for name, is_so in broken.items() if is_so]
