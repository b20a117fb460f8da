"""How long a search waits behind `learn` and the embedding of what it read."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles

from agent_memory.checkout.commits import commit_ids, read_commits
from agent_memory.checkout.git import Git
from benchmarks.support import serving
from benchmarks.support.scores import print_table
from benchmarks.support.scratch import settings_in

_IDLE_SEARCHES = 300
# A hook's searches come one at a time.
_PAUSE_SECONDS = 0.05


def run(repository: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _behind_learning(repository.resolve(), Path(folder))


def _behind_learning(root: Path, scratch: Path) -> None:
    git = Git(str(root), 600)
    questions = cycle(commit.message.partition("\n")[0] for commit in read_commits(git, commit_ids(git, "HEAD", 300)))
    environ = os.environ | settings_in(scratch) | {"XDG_STATE_HOME": str(scratch)}
    with serving.ours(scratch, XDG_STATE_HOME=str(scratch)) as server:
        command = [sys.executable, "-m", "agent_memory", "learn", "--no-sessions"]
        with subprocess.Popen(command, cwd=root, env=environ, stdout=subprocess.DEVNULL) as learning:
            times = {"During learn": _searches(server, questions, lambda *_: learning.poll() is None)}
        times["While the rest is embedded"] = _searches(server, questions, lambda _, degraded: degraded)
        times["Idle afterwards"] = _searches(server, questions, lambda done, _: done < _IDLE_SEARCHES)
    rows = {
        name: {"searches": len(own), "median": median(own), "95%": quantiles(own, n=20)[-1]}
        for name, own in times.items()
        if len(own) > 1
    }
    print_table("A search, milliseconds", rows, digits=0)


def _searches(server: serving.Served, questions: Iterator[str], goes_on: Callable[[int, bool], bool]) -> list[float]:
    times: list[float] = []
    while True:
        started = time.perf_counter()
        reply = server.call("search_memories", query=next(questions))["structuredContent"]
        times.append((time.perf_counter() - started) * 1000)
        if not goes_on(len(times), "degraded" in reply):
            return times
        time.sleep(_PAUSE_SECONDS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    run(parser.parse_args().repository)
