"""Many clients on two servers, and the command line, all writing to one store."""

import argparse
import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.faults.notes import identifier, note
from benchmarks.support.server import Server, ToolError
from benchmarks.support.site import Site, scratch_site

# Every client also sends this one text, which must be stored once.
_SHARED = "The night shift hands over at six."


@dataclass
class Outcome:
    writes: int = 0
    commands: int = 0
    backups: int = 0
    seconds: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def contend(site: Site, clients: int, writes: int) -> Outcome:
    """Each write goes to one server, and is at once searched for on the other."""
    outcome, finished = Outcome(writes), threading.Event()
    servers = [site.serve(), site.serve()]

    def write_here_and_find_there(number: int) -> None:
        here, there = servers[number % 2], servers[1 - number % 2]
        try:
            if number < clients:
                here.save(_SHARED)
            started = time.perf_counter()
            memory_id = here.save(note(number))
            outcome.seconds.append(time.perf_counter() - started)
            if there.ids(identifier(number), limit=1) != [memory_id]:
                outcome.failures.append(f"Memory {memory_id} was not seen at once")
        except ToolError as error:
            outcome.failures.append(str(error))

    with ThreadPoolExecutor(1) as shell, ThreadPoolExecutor(clients) as pool:
        commands = shell.submit(_use_the_command_line, site, servers[0], outcome, finished)
        try:
            list(pool.map(write_here_and_find_there, range(writes)))
        finally:
            finished.set()
        commands.result()
    expected = writes + outcome.commands + 1
    if (total := servers[1].call("memory_stats")["total_memories"]) != expected:
        outcome.failures.append(f"the store holds {total} memories, and not {expected}")
    outcome.failures += site.problems()
    return outcome


def _use_the_command_line(site: Site, server: Server, outcome: Outcome, finished: threading.Event) -> None:
    on_sqlite = site.environ["MEMORY_DB"] == str(site.store)
    for number in itertools.count(outcome.writes):
        outcome.commands += 1
        if not (site.succeeds("add", note(number)) and server.ids(identifier(number), mode="keyword")):
            outcome.failures.append("a note from the command line was refused, or not seen at once")
        if on_sqlite:
            outcome.backups += 1
            backup = site.folder / "backup.db"
            if not (site.succeeds("backup", backup) and site.succeeds("verify", backup)):
                outcome.failures.append("a backup that was taken during writes fails `verify`")
        if finished.is_set():
            return


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--writes", type=int, default=3200)
    parser.add_argument("--db", help="the URL of an empty PostgreSQL database")


def run(options: argparse.Namespace) -> list[str]:
    with scratch_site(options.db) as site:
        outcome = contend(site, options.clients, options.writes)
    cuts = statistics.quantiles(outcome.seconds, n=100)
    print(
        f"{outcome.writes:,} writes by {options.clients} clients, {outcome.commands} by the command line and "
        f"{outcome.backups} backups: {len(outcome.failures)} failures. A write took {cuts[49] * 1000:.0f} ms at the "
        f"median, {cuts[98] * 1000:.0f} ms at p99 and {max(outcome.seconds) * 1000:.0f} ms at most."
    )
    return outcome.failures
