"""Latency, disk and memory on PostgreSQL, at several sizes of a synthetic store, through a real server.

Each size is a database `sizing_N` on the server that the URL names. A million memories take 5 GB and half an hour.
"""

import argparse
import random
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
from sqlalchemy import select

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.embedding.vectors import sentence_vectors
from agent_memory.memory.context import Context
from agent_memory.records import OWNER
from agent_memory.store.filters import Filters, visible_passages
from agent_memory.store.tables import vectors
from benchmarks.support.datasets import OWN_DATA
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import scratch_folder, settings_in
from benchmarks.support.server import Server, serving
from benchmarks.team import synthetic
from tests.support.postgres import run_sql

SEARCHES = {
    "Search": {},
    "Search, a project with 22%": {"project": "project-1"},
    "Search, a project with 2%": {"project": "project-10"},
    "Search, a tag on 0.1%": {"tags": [synthetic.RARE_TAG]},
    "Search by keyword": {"mode": "keyword"},
}
_WRITE = "Save, wait=false"
_NEAREST = 10
# About as many as a search for five hits asks the index for.
_CANDIDATES = 30
_MB = 1e6
_INDEX_BYTES = """
    SELECT sum(pg_relation_size(indexrelid))::bigint FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE relnamespace = current_schema()::regnamespace AND relname LIKE %s
"""


@contextmanager
def database(server_url: str, size: int, keep: bool) -> Iterator[str]:
    name = f"sizing_{size}"
    if not run_sql(server_url, "SELECT 1 FROM pg_database WHERE datname = %s", [name]):
        run_sql(server_url, f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        if not keep:
            run_sql(server_url, f"DROP DATABASE {name} WITH (FORCE)")


def nearest_found(ctx: Context, questions: Sequence[str]) -> float:
    """The share of each question's truly nearest vectors that are among the index's candidates."""
    asked = np.stack([ctx.embedder.encode_query(question).sentence for question in questions])
    ids, cosines = [], []
    with ctx.read() as tx:
        every = select(vectors.c.passage_id, vectors.c.sentence).execution_options(yield_per=10_000)
        for rows in tx.execute(every).partitions():
            ids += [row.passage_id for row in rows]
            cosines.append(asked @ sentence_vectors([row.sentence for row in rows]).T)
        exact = np.array(ids)[np.argpartition(-np.hstack(cosines), _NEAREST)[:, :_NEAREST]]
        where = visible_passages(OWNER, Filters())
        found = [tx.backend.nearest(tx.connection, vector, ctx.embedder.name, where, _CANDIDATES) for vector in asked]
    return float(np.mean([np.isin(truth, own) for truth, own in zip(exact, found, strict=True)]))


class Timer:
    """Wall time, and the CPU time of the server and of a database on this machine, which other load disturbs less."""

    def __init__(self, server: psutil.Process, url: str) -> None:
        self._server, self._url = server, url

    def measure(self, call: Callable[[str], object], arguments: Sequence[str]) -> tuple[str, str]:
        before, times = self._cpu(), []
        for argument in arguments:
            started = time.perf_counter()
            call(argument)
            times.append((time.perf_counter() - started) * 1000)
        used = {pid: (seconds - before.get(pid, 0)) * 1000 / len(times) for pid, seconds in self._cpu().items()}
        in_server = used.pop(self._server.pid)
        return "{:.0f} / {:.0f}".format(*np.percentile(times, [50, 95])), f"{in_server:.0f} + {sum(used.values()):.0f}"

    def _cpu(self) -> dict[int, float]:
        used = {self._server.pid: sum(self._server.cpu_times()[:2])}
        for (pid,) in run_sql(self._url, "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"):
            with suppress(psutil.Error):
                if (process := psutil.Process(pid)).name() == "postgres":
                    used[pid] = sum(process.cpu_times()[:2])
        return used


def measure(url: str, size: int, texts: Sequence[str], questions: Sequence[str]) -> list[dict[str, str]]:
    """One column each for the tables of latency, CPU time and footprint."""
    with scratch_folder() as folder:
        with App(load_settings(settings_in(folder) | {"MEMORY_DB": url})) as app:
            with app.context.read() as tx:
                empty = tx.execute(select(vectors.c.id).limit(1)).first() is None
            if empty:
                synthetic.fill(app.context, texts, size)
                run_sql(url, "VACUUM")
            app.context.can_embed()
            agreement = nearest_found(app.context, questions)
        with serving(folder, MEMORY_DB=url) as server:
            timings = _timings(server, url, questions)
            resident = psutil.Process(server.process.pid).memory_info().rss
    sizes = {
        "Database, MB": run_sql(url, "SELECT pg_database_size(current_database())")[0][0],
        "All its indexes, MB": run_sql(url, _INDEX_BYTES, ["%"])[0][0],
        "The vector index, MB": run_sql(url, _INDEX_BYTES, [r"vector\_signs\_%"])[0][0],
        "A replica's resident memory with no LLM, MB": resident,
    }
    footprint = {name: f"{amount / _MB:,.0f}" for name, amount in sizes.items()}
    footprint[f"Of the {_NEAREST} nearest vectors, found"] = f"{agreement:.2f}"
    return [*({name: pair[place] for name, pair in timings.items()} for place in (0, 1)), footprint]


def _timings(server: Server, url: str, questions: Sequence[str]) -> dict[str, tuple[str, str]]:
    timer, timings = Timer(psutil.Process(server.process.pid), url), {}
    warm_up, timed = questions[: len(questions) // 4], questions[len(questions) // 4 :]

    def search(filters: dict[str, object], question: str) -> None:
        if problem := server.call("search_memories", query=question, **filters).get("degraded"):
            raise SystemExit(problem)

    for name, filters in SEARCHES.items():
        for question in warm_up:
            search(filters, question)
        timings[name] = timer.measure(partial(search, filters), timed)
    timings[_WRITE] = timer.measure(server.save, [f"Asked in run {uuid.uuid4().hex[:8]}: {one}" for one in timed])
    return timings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", help="a scratch server, such as one from deploy/local-postgres")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--questions", type=int, default=100, help="a quarter of them warm the caches")
    parser.add_argument("--data", type=Path, nargs="+", default=[OWN_DATA], help="the notes and questions to draw on")
    parser.add_argument("--keep", action="store_true", help="leave the databases, for the next run to use")


def run(options: argparse.Namespace) -> None:
    texts, questions = synthetic.read_sets(options.data)
    questions = random.Random(0).sample(questions, min(options.questions, len(questions)))
    columns = {}
    for size in options.sizes:
        with database(options.url, size, options.keep) as url:
            columns[f"{size:,}"] = measure(url, size, texts, questions)
    for place, title in enumerate(("Median / 95th percentile, ms", "CPU ms a call: replica + database", "Footprint")):
        names = next(iter(columns.values()))[place]
        print_table(title, {name: {size: tables[place][name] for size, tables in columns.items()} for name in names})
