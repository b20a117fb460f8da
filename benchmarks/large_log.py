"""Load a 50 MB log into a running server while another client searches and writes.

Fails if the server needs 500 MB more than it did before, or if the log cannot be read and found by keyword at once.
"""

import argparse
import itertools
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import psutil

from benchmarks.support.scores import print_table
from benchmarks.support.server import Server
from benchmarks.support.site import scratch_site
from benchmarks.support.timing import Stopwatch

MB = 2**20
MOST_EXTRA_MB = 500
# One emoji makes Python keep the whole text at four bytes a character, and a secret forces a copy of it.
NEEDLE = "FATAL 🔥 the ledger overflowed, retry with password=hunter2!x9"
_NOTES = ["Deploys go out on Tuesdays.", "The billing service retries three times.", "We indent with spaces."]


def log_lines(seed: int) -> Iterator[str]:
    """As a web service writes them: every line has a time and an id that no other has."""
    chance = random.Random(seed)
    moment = datetime(2026, 3, 1, tzinfo=UTC)
    while True:
        moment += timedelta(milliseconds=chance.randrange(1, 400))
        service = chance.choice(["billing", "cart", "gateway", "search", "mailer"])
        start = f"{moment.isoformat(timespec='milliseconds')} [{service}] req={chance.getrandbits(48):012x}"
        if chance.random() < 0.01:
            yield f"{start} ERROR TimeoutError: upstream took too long\n    at call (src/{service}/client.py:88)\n"
        else:
            route = f"/api/{chance.choice(['orders', 'users', 'items'])}/{chance.randrange(50_000)}"
            yield f"{start} INFO {chance.choice(['GET', 'POST'])} {route} status=200 in {chance.randrange(900)} ms\n"


def write_log(path: Path, size: int) -> int:
    """Returns the number of the line that is sought, near the end."""
    lines = log_lines(0)
    with path.open("wb") as file:
        while file.tell() < size - 2000:
            file.write(next(lines).encode())
        file.write(f"{NEEDLE}\n{next(lines)}".encode())
    return path.read_bytes().partition(b"FATAL")[0].count(b"\n") + 1


def keep_working(server: Server, watch: Stopwatch, state: str, done: Callable[[int], bool]) -> None:
    for turn in itertools.count():
        if not watch.time(f"A search, {state}", server.ids, "when do we deploy?"):
            raise SystemExit("A search found nothing while the log was loading.")
        watch.time(f"A write, {state}", server.save, f"Job {state}-{turn} finished without errors.")
        if done(turn):
            return
        time.sleep(0.25)


def peak_memory(process: psutil.Process, stop: threading.Event) -> int:
    peak = 0
    while not stop.wait(0.005):
        peak = max(peak, process.memory_info().rss)
    return peak


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--megabytes", type=float, default=50)
    parser.add_argument("--as-text", action="store_true", help="send the log in the call, and not as a path")
    parser.add_argument("--db", help="the URL of an empty PostgreSQL database")


def run(options: argparse.Namespace) -> list[str]:
    watch = Stopwatch()
    with scratch_site(options.db) as site, ThreadPoolExecutor(2) as pool:
        line = write_log(path := site.folder / "service.log", int(options.megabytes * MB))
        server = site.serve(MEMORY_ALLOWED_DIRS=str(site.folder), MEMORY_BACKUPS="off")
        server.seconds = 3600
        for note in _NOTES:
            server.save(note)
        keep_working(server, watch, "idle", lambda turn: turn == 19)
        process, stop = psutil.Process(server.process.pid), threading.Event()
        memory_before = process.memory_info().rss
        source = {"text": path.read_bytes().decode()} if options.as_text else {"path": str(path)}
        peak = pool.submit(peak_memory, process, stop)
        try:
            loading = pool.submit(watch.time, "The load", server.call, "load_document", name=path.name, **source)
            keep_working(server, watch, "busy", lambda _: loading.done())
            loaded, read = loading.result(), partial(server.call, "read_document", name=path.name)
            search = partial(server.call, "search_memories")
            found = [
                watch.time("Then a keyword search", search, query="ledger overflowed", mode="keyword")["results"][:1],
                watch.time("One line", read, lines=str(line))["text"],
                watch.time("A pattern over all lines", read, pattern=r"(?i)ledger\s+over")["text"],
            ]
            notes = [hit["text"] for hit in search(query="how often does billing retry?")["results"]]
        finally:
            stop.set()
        extra = (peak.result() - memory_before) / MB
        on_disk = sum(file.stat().st_size for file in site.store.parent.glob("memory.db*")) / MB

    print(f"Loaded {loaded['size'] / MB:.1f} MB, {loaded['lines']:,} lines, {loaded['chunks']:,} chunks.")
    print(f"That took {extra:.0f} MB of extra memory at the peak, and {on_disk:.0f} MB of SQLite's files.")
    print_table("Milliseconds", {str(label): watch.summary(label) for label in watch.times}, digits=0)
    broken = {
        "The line was not found.": not all("ledger overflowed" in str(one) for one in found),
        "The log crowded out a note.": _NOTES[1] not in notes,
        f"The load took {MOST_EXTRA_MB} MB of memory or more.": extra >= MOST_EXTRA_MB,
    }
    return [failure for failure, is_so in broken.items() if is_so]
