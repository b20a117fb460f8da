"""Kill one of two replicas while clients write through the proxy, and count what was lost or done twice.

Runs deploy/local-cluster with a scripted model. A trigger records each summary that is committed.
"""

import argparse
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from urllib.parse import urlsplit

from benchmarks.support.server import CUT_OFF, Server, ToolError
from benchmarks.support.timing import wait_for
from tests.support.postgres import run_sql
from tests.support.scripted_provider import Request, ScriptedProvider, sensible

DEPLOY = Path(__file__).parents[2] / "deploy"
AUDIT = """
    CREATE SCHEMA audit;
    CREATE TABLE audit.summaries (memory_id bigint);
    CREATE FUNCTION audit.note() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO audit.summaries VALUES (NEW.id); RETURN NEW; END';
    CREATE TRIGGER audit AFTER UPDATE OF summary ON memories FOR EACH ROW EXECUTE FUNCTION audit.note()
"""
COMMITS = "SELECT (SELECT count(*) FROM audit.summaries WHERE memory_id = id) FROM memories WHERE role = 'note'"
_until = partial(wait_for, pause=0.1, seconds=900)


@dataclass
class Outcome:
    # Text by id.
    acknowledged: dict[int, str] = field(default_factory=dict)
    acknowledged_before_kill: int = 0
    # Calls that failed, by cause. Each was sent again.
    failures: Counter[str] = field(default_factory=Counter)
    lost: int = 0
    stored: int = 0
    model_calls: int = 0
    # How many memories had their summary committed never, once, twice...
    commits: Counter[int] = field(default_factory=Counter)

    @property
    def passed(self) -> bool:
        return self.lost == 0 and self.stored == len(self.acknowledged) and set(self.commits) == {1}


@dataclass(frozen=True)
class Cluster:
    folder: Path

    def read(self, name: str) -> str:
        return (self.folder / name).read_text().strip()

    def proxy(self) -> Server:
        return Server(urlsplit(self.read("url")).port, token=self.read("token"))

    def sql(self, statement: str) -> list[tuple]:
        return run_sql(self.read("database/url"), statement)


@contextmanager
def local_cluster(environ: Mapping[str, str]) -> Iterator[Cluster]:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="cluster-") as folder:
        script = subprocess.Popen(
            [DEPLOY / "local-cluster", folder], env={**os.environ, **environ, "PATH": path}, stdout=subprocess.PIPE
        )
        try:
            if not script.stdout.readline():
                raise RuntimeError("The cluster did not start.")
            yield Cluster(Path(folder))
        finally:
            script.terminate()
            script.communicate()


def fail_over(clients: int, writes: int) -> Outcome:
    outcome, calls = Outcome(), itertools.count(1)
    answering = threading.Event()
    answering.set()

    def reply(request: Request) -> dict:
        answering.wait()
        # Each reply is another, but in letters: a summary with a number that its note lacks is refused.
        mark = "".join(ascii_lowercase[int(digit)] for digit in str(next(calls)))
        return sensible(request) | {"summary": f"Scripted summary {mark}"}

    def hold_replies() -> None:
        """So that the killed replica has jobs in progress."""
        answering.clear()
        threading.Timer(1, answering.set).start()
        time.sleep(0.5)

    # The killed replica's leases last a multiple of this wait.
    patience = {"MEMORY_MODEL_WAIT": "10"}
    with ScriptedProvider(reply) as provider, local_cluster(provider.environ("lmstudio") | patience) as cluster:
        cluster.sql(AUDIT)
        _until(lambda: _both_enrich(cluster, outcome))
        write_through_a_kill(cluster, clients, writes, outcome, hold_replies)
        _until(lambda: not cluster.sql("SELECT 1 FROM jobs WHERE due_at IS NOT NULL LIMIT 1"))
        outcome.model_calls = len(provider.requests)
        outcome.commits = Counter(count for (count,) in cluster.sql(COMMITS))
    return outcome


def write_through_a_kill(
    cluster: Cluster, clients: int, writes: int, outcome: Outcome, before_kill: Callable[[], None] = lambda: None
) -> None:
    """Kill a replica a third of the way through, and at the end read back every write that was acknowledged."""
    already = len(outcome.acknowledged)
    with ThreadPoolExecutor(clients) as pool:
        working = [pool.submit(_write, cluster, client, writes, outcome) for client in range(clients)]
        _until(lambda: len(outcome.acknowledged) - already >= clients * writes // 3)
        before_kill()
        outcome.acknowledged_before_kill = len(outcome.acknowledged)
        os.kill(int(cluster.read("replica-1.pid")), signal.SIGKILL)
        for client in working:
            client.result()
    _read_back(cluster, outcome)


def _both_enrich(cluster: Cluster, outcome: Outcome) -> bool:
    """The proxy takes the replicas in turn, and each loads its agents after it starts."""
    texts = [f"Warm-up note {len(outcome.acknowledged) + number}" for number in range(2)]
    replies = [cluster.proxy().call("ingest_memory", text=text) for text in texts]
    outcome.acknowledged |= {reply["id"]: text for reply, text in zip(replies, texts, strict=True)}
    return all(reply["enriched"] for reply in replies)


def _write(cluster: Cluster, client: int, writes: int, outcome: Outcome) -> None:
    def is_acknowledged(text: str) -> bool:
        try:
            outcome.acknowledged[cluster.proxy().call("ingest_memory", text=text, wait=client % 2 == 0)["id"]] = text
        except (ToolError, *CUT_OFF) as error:
            outcome.failures.update([str(error).partition(":")[0]])
            return False
        return True

    for number in range(writes):
        _until(partial(is_acknowledged, f"Client {client} measured {client * 1000 + number} ms on run {number}."))


def _read_back(cluster: Cluster, outcome: Outcome) -> None:
    for memory_id, text in outcome.acknowledged.items():
        try:
            outcome.lost += cluster.proxy().call("get_memories", ids=[memory_id])["memories"][0]["text"] != text
        except (ToolError, *CUT_OFF):
            outcome.lost += 1
    outcome.stored = len(cluster.sql("SELECT id FROM memories WHERE role = 'note'"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--writes", type=int, default=30, help="by each client")


def run(options: argparse.Namespace) -> list[str]:
    outcome = fail_over(options.clients, options.writes)
    print(f"Acknowledged writes: {len(outcome.acknowledged)}, {outcome.acknowledged_before_kill} before the kill")
    print(f"Lost: {outcome.lost}; stored: {outcome.stored}")
    print(f"Calls that failed and were sent again: {dict(outcome.failures)}")
    print(f"Model calls: {outcome.model_calls}; memories by commits of their summary: {dict(outcome.commits)}")
    return [] if outcome.passed else ["A write was lost, or a summary was not committed exactly once."]
