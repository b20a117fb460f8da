"""kill -9 at random moments. After each, every acknowledged write must be there and `verify` must be clean."""

import argparse
import itertools
import os
import random
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil
from sqlalchemy import Connection

from agent_memory.store.migrations import FORMAT_KEY, latest_version
from agent_memory.store.sqlite.backend import SqliteBackend
from benchmarks.faults.notes import note, write_notes
from benchmarks.support.server import CUT_OFF, Server
from benchmarks.support.site import Site, scratch_site
from benchmarks.support.timing import wait_for
from tests.support.damage import with_steps
from tests.support.scripted_provider import ScriptedProvider

_CLIENTS = 4
_LONGEST_RUN_SECONDS = 0.6


@dataclass
class Tally:
    kills: int = 0
    # Writes that were acknowledged, counted once for each kill after which they were looked for.
    checked: int = 0
    # Where the kills landed.
    landed: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)

    def count(self, site: Site, promised: dict[int, set[str]], landed: str) -> None:
        """`promised` holds, by id, the texts of which a memory must have one."""
        texts = dict(_rows(site, "SELECT id, text FROM memories"))
        self.kills += 1
        self.checked += len(promised)
        self.landed[landed] += 1
        self.failures += [f"Memory {id_} is lost" for id_, allowed in promised.items() if texts.get(id_) not in allowed]
        self.failures += site.problems()
        if _rows(site, "SELECT 1 FROM memories WHERE role = 'note' GROUP BY text HAVING count(*) > 1"):
            self.failures.append("a note is stored twice")


def under_writes(site: Site, kills: int, size: int, rng: random.Random) -> Tally:
    """Clients store notes and rewrite every third."""
    tally, numbers, promised = Tally(), itertools.count(), dict[int, set[str]]()

    def write(server: Server) -> None:
        number = next(numbers)
        memory_id = server.save(note(number))
        promised[memory_id] = {note(number)}
        if number % 3 == 0:
            rewritten = f"{note(number)} It was fixed."
            promised[memory_id].add(rewritten)
            server.call("update_memory", id=memory_id, text=rewritten)
            promised[memory_id] = {rewritten}

    for _ in range(kills):
        _kill_during(site.serve(), write, rng)
        tally.count(site, promised, "among writes")
    return tally


def under_consolidation(site: Site, kills: int, size: int, rng: random.Random) -> Tally:
    """Clients consolidate, while the server also writes the notes' summaries. Gemini's SDK loads quickest."""
    tally, promised = Tally(), _fill(site, size)
    with ScriptedProvider() as provider:
        for _ in _fresh_stores(site, tally, kills):
            insights: list[int] = []

            def consolidate(server: Server, insights: list[int] = insights) -> None:
                insights += server.call("consolidate_memories").get("insights", ())

            _kill_during(site.serve(**provider.environ("gemini"), **site.without_embedder()), consolidate, rng)
            tally.count(site, promised, "among consolidations")
            whole = _rows(site, "SELECT insight_id FROM insight_sources GROUP BY insight_id HAVING count(*) > 1")
            stored = _rows(site, "SELECT id FROM memories WHERE role = 'insight'")
            tally.checked += len(insights)
            if not {(id_,) for id_ in insights} <= set(stored) == set(whole):
                tally.failures.append("an insight is lost, or lacks its sources")
    return tally


def under_import(site: Site, kills: int, size: int, rng: random.Random) -> Tally:
    """The import is then run again, and must end with each line stored once."""
    tally, promised = Tally(), _fill(site, size)
    file = write_notes(site.folder / "more.jsonl", range(size, 3 * size))

    def start() -> BaseProcess:
        return site.command("import", file, **site.without_embedder())

    for _ in _killed_runs(site, tally, kills, start, rng):
        landed = {size: "before a batch", 3 * size: "after all batches"}.get(_notes(site), "between batches")
        tally.count(site, promised, landed)
        start().join()
        if _notes(site) != 3 * size:
            tally.failures.append(f"a second import left {_notes(site)} notes of {3 * size}")
    return tally


def under_migration(site: Site, kills: int, size: int, rng: random.Random) -> Tally:
    """The test step takes every text out of the store and puts it back."""
    tally, promised = Tally(), _fill(site, size)
    for _ in _killed_runs(site, tally, kills, lambda: site.start(_upgrade), rng):
        [(version,)] = _rows(site, f"SELECT value FROM meta WHERE key = '{FORMAT_KEY}'")
        upgraded, backups = version != str(latest_version()), list(site.store.parent.glob("backups/*-upgrade-*.db"))
        if upgraded != bool(_rows(site, "SELECT 1 FROM sqlite_master WHERE name = 'upgraded'")):
            tally.failures.append("a store is half upgraded")
        if upgraded and not backups:
            tally.failures.append("a store was upgraded without a backup")
        # The step changes nothing that this release reads, so it can verify the result.
        _rows(site, f"UPDATE meta SET value = '{latest_version()}' WHERE key = '{FORMAT_KEY}'")
        tally.count(site, promised, "after the commit" if upgraded else "in the step" if backups else "in the backup")
    return tally


def under_restore(site: Site, kills: int, size: int, rng: random.Random) -> Tally:
    """The store must be the old one or the backup, and the old one must not be gone."""
    tally, promised, backup = Tally(), _fill(site, size), site.folder / "backup.db"
    site.succeeds("backup", backup)
    site.succeeds("add", note(size), **site.without_embedder())
    for _ in _killed_runs(site, tally, kills, lambda: site.command("restore", backup, "--yes"), rng):
        restored, kept = _notes(site) == size, list(site.store.parent.glob("backups/*-replaced-*.db"))
        if restored and not kept:
            tally.failures.append("the replaced store was not kept")
        tally.count(site, promised, "after the swap" if restored else "before the swap")
    return tally


SCENARIOS = {
    "writes": under_writes,
    "consolidation": under_consolidation,
    "import": under_import,
    "migration": under_migration,
    "restore": under_restore,
}


def _kill_during(server: Server, work: Callable[[Server], None], rng: random.Random) -> None:
    done: list[None] = []

    def repeat() -> None:
        with suppress(*CUT_OFF):
            while True:
                done.append(work(server))

    with ThreadPoolExecutor(_CLIENTS) as pool:
        clients = [pool.submit(repeat) for _ in range(_CLIENTS)]
        try:
            wait_for(lambda: done or any(client.done() for client in clients))
            time.sleep(rng.uniform(0, _LONGEST_RUN_SECONDS))
            children = psutil.Process(server.process.pid).children()
        finally:
            server.kill()
    for client in clients:
        client.result()
    wait_for(lambda: all(map(_has_ended, children)))


def _has_ended(process: psutil.Process) -> bool:
    """In a container, nothing may collect an orphan."""
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def _fresh_stores(site: Site, tally: Tally, kills: int) -> Iterator[None]:
    """Puts the store back as it is now, before each turn, until there have been enough kills."""
    pristine = shutil.copytree(site.store.parent, site.folder / "pristine")
    while tally.kills < kills:
        shutil.rmtree(site.store.parent)
        shutil.copytree(pristine, site.store.parent)
        yield


def _killed_runs(
    site: Site, tally: Tally, kills: int, start: Callable[[], BaseProcess], rng: random.Random
) -> Iterator[None]:
    """A run that ends before its kill does not count, and says how long a run takes. The first is such a one."""
    duration = None
    for _ in _fresh_stores(site, tally, kills):
        process = start()
        # The log appears when the process first opens the store, or a draft when it starts a copy.
        wait_for(lambda process=process: _is_touched(site) or not process.is_alive(), pause=0.001)
        started = time.monotonic()
        process.join(duration and rng.uniform(0, duration))
        elapsed = time.monotonic() - started
        process.kill()
        process.join()
        if process.exitcode == 0:
            duration = elapsed
        elif process.exitcode == 1:
            raise RuntimeError(f"A run failed by itself: {site.log.read_text()[-1000:]}")
        else:
            yield


def _is_touched(site: Site) -> bool:
    return any(name.endswith(("-wal", ".part")) for name in os.listdir(site.store.parent))  # noqa: PTH208


def _fill(site: Site, size: int) -> dict[int, set[str]]:
    if not site.succeeds("import", write_notes(site.folder / "first.jsonl", range(size)), **site.without_embedder()):
        raise RuntimeError(site.log.read_text()[-1000:])
    return {memory_id: {text} for memory_id, text in _rows(site, "SELECT id, text FROM memories")}


def _notes(site: Site) -> int:
    return _rows(site, "SELECT count(*) FROM memories WHERE role = 'note'")[0][0]


def _rows(site: Site, query: str) -> list[tuple]:
    with closing(sqlite3.connect(site.store, isolation_level=None)) as db:
        return db.execute(query).fetchall()


def _upgrade() -> None:
    with with_steps(_step), closing(SqliteBackend(Path(os.environ["MEMORY_DB"]))) as backend:
        backend.check_health()


def _step(connection: Connection) -> None:
    connection.exec_driver_sql("CREATE TABLE upgraded (id INTEGER PRIMARY KEY, text)")
    connection.exec_driver_sql("INSERT INTO upgraded SELECT id, text FROM memories")
    # A cache this small spills to the log, as that of a large store would.
    connection.exec_driver_sql("PRAGMA cache_size=4")
    connection.exec_driver_sql("UPDATE memories SET text = ''")
    for memory_id, text in connection.exec_driver_sql("SELECT id, text FROM upgraded").all():
        connection.exec_driver_sql("UPDATE memories SET text = ? WHERE id = ?", (text, memory_id))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--under", action="append", choices=list(SCENARIOS), help="one scenario; may be repeated")
    parser.add_argument("--kills", type=int, default=50, help="for each scenario")
    parser.add_argument("--size", type=int, default=400, help="notes in the store at the start")
    parser.add_argument("--seed", type=int, default=0)


def run(options: argparse.Namespace) -> list[str]:
    print("| Under | Kills | Where they landed | Writes looked for | Failures |\n|---|---|---|---|---|")
    failures = []
    for name in options.under or SCENARIOS:
        with scratch_site() as site:
            tally = SCENARIOS[name](site, options.kills, options.size, random.Random(options.seed))
        landed = ", ".join(f"{count} {where}" for where, count in tally.landed.most_common())
        print(f"| {name} | {tally.kills} | {landed} | {tally.checked:,} | {len(tally.failures)} |", flush=True)
        failures += tally.failures
    return failures
